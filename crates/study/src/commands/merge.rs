//! Making one results folder of the units in several, without the study's inputs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use data::listed;
use results::store::{Store, UnitKey};
use results::{Manifest, Shard};

use crate::output::Provenance;
use crate::output::warnings;
use crate::plan::{self, Plan};
use crate::running::budget::Budget;
use crate::running::finish::finish;
use crate::running::schedule;
use crate::running::stopwatch::Stopwatch;
use crate::{Error, Finished, with_threads};

/// Joins the shards in `folders` into the results that one run would have given, and writes them to `out`.
///
/// With `overwrite`, they replace another study's results there.
pub fn merge(folders: &[impl AsRef<Path>], out: impl AsRef<Path>, overwrite: bool) -> Result<Finished, Error> {
    let (out, folders): (_, Vec<PathBuf>) =
        (out.as_ref(), folders.iter().map(|folder| folder.as_ref().into()).collect());
    with_threads(None, || merge_folders(&folders, out, overwrite))
}

fn merge_folders(folders: &[PathBuf], out: &Path, overwrite: bool) -> Result<Finished, Error> {
    let manifests = folders.iter().map(|folder| Manifest::read_if_any(folder)).collect::<Result<Vec<_>, _>>()?;
    let stores = stores(folders, out)?;
    let (plan, identity) = plan::load(&stores[0])?;

    let holders: Vec<(UnitKey, Option<&Store>)> =
        plan.keys().map(|key| (key, stores.iter().find(|store| store.load(key).is_some()))).collect();
    if holders.iter().any(|(_, holder)| holder.is_none()) {
        let shards: Vec<Shard> = manifests.iter().flatten().filter_map(|manifest| manifest.shard).collect();
        return Err(Error::unsuitable(out, describe_missing(&plan, &holders, &shards)));
    }

    let budget = Budget::for_statistics(&plan);
    let folder = plan::claim_folder(&plan, identity, out, overwrite)?;
    let locations = locations(folders, &manifests, &stores);
    let provenance =
        Provenance { shards: manifests.into_iter().flatten().collect(), locations, ..Provenance::default() };
    for (key, holder) in holders.into_iter().filter(|&(key, _)| folder.store.load(key).is_none()) {
        if let Some(unit) = holder.and_then(|holder| holder.load(key)) {
            folder.store.save(&unit)?;
        }
    }
    finish(&plan, &folder, &budget, (&provenance, &Stopwatch::default()), warnings::about_inputs(&plan))
}

/// Where the inputs lie, by the first of the `folders` that says so of the study in its one of the `stores`.
fn locations(folders: &[PathBuf], manifests: &[Option<Manifest>], stores: &[Store]) -> BTreeMap<String, PathBuf> {
    let mut found = BTreeMap::new();
    for ((folder, manifest), store) in folders.iter().zip(manifests).zip(stores) {
        let recorded = manifest.iter().filter(|manifest| store.is_of(&manifest.fingerprint));
        for (key, location) in recorded.flat_map(|manifest| &manifest.locations) {
            found.entry(key.clone()).or_insert_with(|| folder.join(location));
        }
    }
    found
}

/// Each folder's store of the study that most of them have. Shards of a growth also have the smaller study's.
fn stores(folders: &[PathBuf], out: &Path) -> Result<Vec<Store>, Error> {
    let list = |folder: &PathBuf| match Store::all(folder) {
        Ok(stores) if !stores.is_empty() => Ok(stores),
        Ok(_) => Err(Error::unsuitable(folder, "has no units to merge; it is not the results folder of a run")),
        Err(cause) => Err(Error::unsuitable(folder, format!("cannot be read: {cause}"))),
    };
    let found: Vec<Vec<Store>> = folders.iter().map(list).collect::<Result<_, _>>()?;
    let votes = |store: &&Store| found.iter().flatten().filter(|other| other.is_same_study(store)).count();
    let has_choice = found.iter().any(|stores| stores.len() > 1);
    let size = |store: &Store| has_choice.then(|| plan::load(store).map_or(0, |(plan, _)| plan.inputs.len()));
    let common = found.iter().flatten().rev().max_by_key(|store| (votes(store), size(store)));
    let common = common.ok_or_else(|| Error::unsuitable(out, "there are no folders to merge into it"))?;
    let of_common_study = |(folder, stores): (&PathBuf, &Vec<Store>)| {
        stores.iter().find(|store| plan::are_of_one_study(store, common)).cloned().ok_or_else(|| {
            let other = common.path.parent().unwrap_or(out).display();
            let edition = |store: &Store| plan::load(store).ok().map(|(plan, _)| plan.edition);
            let advice = match stores.iter().all(|store| edition(store) == edition(common)) {
                true => "",
                false => ", or has another release's defaults; run the missing shards in a copy of the older folder",
            };
            Error::unsuitable(folder, format!("is of another study, input or backend than {other}{advice}"))
        })
    };
    folders.iter().zip(&found).map(of_common_study).collect()
}

fn describe_missing(plan: &Plan, holders: &[(UnitKey, Option<&Store>)], shards: &[Shard]) -> String {
    let name = |&(key, _): &(UnitKey, _)| plan.unit_name(key);
    let units = listed(&holders.iter().filter(|(_, holder)| holder.is_none()).map(name).collect::<Vec<_>>());
    let advice =
        shards.first().filter(|first| shards.iter().all(|shard| shard.count() == first.count())).map(|first| {
            let count = first.count();
            let owners = schedule::owners(plan, count).into_iter().zip(holders);
            let lacking: BTreeSet<usize> =
                owners.filter(|(_, (_, holder))| holder.is_none()).map(|(owner, _)| owner).collect();
            let lacking: Vec<String> = lacking.into_iter().map(|index| format!("{index}/{count}")).collect();
            format!("; add or finish shard {}", lacking.join(", "))
        });
    format!("cannot be made, because the units of {units} are missing or damaged{}", advice.unwrap_or_default())
}
