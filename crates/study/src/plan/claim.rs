//! Taking a results folder for a plan, with all the units that it has for it.

use std::path::Path;

use results::store::{Identity, UnitKey};
use results::{Claim, Folder};

use super::Plan;
use super::growth::Growth;
use super::saved::{as_recorded, save};
use crate::Error;

/// Takes the folder at `path` and saves the plan in it, with the units of a study that it has grown from.
///
/// Those are copied, so that the earlier study stays whole until the new results are ready.
pub(crate) fn claim_folder(plan: &Plan, identity: Identity, path: &Path, overwrite: bool) -> Result<Folder, Error> {
    let identity = &as_recorded(plan, identity, path, overwrite)?;
    let growth = Growth::find(plan, identity, path);
    let claim = Claim { identity, inputs: &plan.settings.input_paths(), kin: &growth.kin, overwrite };
    let folder = Folder::claim(path, &claim)?;
    save(plan, &folder)?;
    for unit in plan.keys().filter(|&key| !folder.store.is_saved(key)).filter_map(|key| growth.unit(key)) {
        folder.store.save(&unit)?;
    }
    Ok(folder)
}

/// The units that the folder would lack after [`claim_folder`]. It refuses what that does, and changes nothing.
pub(crate) fn lacking_units(
    plan: &Plan,
    identity: Identity,
    path: &Path,
    overwrite: bool,
) -> Result<Vec<UnitKey>, Error> {
    let identity = &as_recorded(plan, identity, path, overwrite)?;
    let growth = Growth::find(plan, identity, path);
    let claim = Claim { identity, inputs: &plan.settings.input_paths(), kin: &growth.kin, overwrite };
    let mut keys = Folder::check(path, &claim)?.missing(plan.keys());
    keys.retain(|&key| growth.unit(key).is_none());
    Ok(keys)
}
