//! Saving a plan beside its units, so that a merge needs none of the study's inputs.
//!
//! The serde names of [`Plan`] and of all that it holds are part of the results format.

use std::path::Path;

use data::Label;
use results::store::{Identity, Store};
use results::{Folder, FolderProblem, migrate};

use super::{Grids, Plan, identify};
use crate::Error;
use crate::settings::Search;

pub(super) fn save(plan: &Plan, folder: &Folder) -> Result<(), Error> {
    // Control labels and raw values can be most of a plan, and after the fits only `assignments.csv` needs them.
    let is_whole = plan.settings.output.assignments;
    let labels = plan.tasks.iter().map(|task| {
        let sets = task.label_sets.iter().take(if is_whole { usize::MAX } else { 1 });
        (sets.map(|set| &set.labels).collect::<Vec<_>>(), if is_whole { &task.table[..] } else { &[] })
    });
    let arrays = Vec::from_iter(plan.values().map(analysis::Values::unserialised));
    folder.store.save_plan(&(&folder.identity, plan, labels.collect::<Vec<_>>()), &arrays)?;
    Ok(())
}

/// The identity under which the folder at `path` has this very plan, whichever release saved it; or else `identity`.
pub(super) fn as_recorded(plan: &Plan, identity: Identity, path: &Path, overwrite: bool) -> Result<Identity, Error> {
    if Store::of(path, &identity).path.exists() {
        return Ok(identity);
    }
    for store in Store::all(path).unwrap_or_default().into_iter().filter(Store::has_units) {
        let Ok((saved, recorded)) = load(&store) else { continue };
        let fingerprint = |plan| identify(plan, &recorded.backend, &recorded.kernels).fingerprint;
        if fingerprint(&saved) != fingerprint(plan) {
            continue;
        }
        if recorded.backend == identity.backend && recorded.kernels == identity.kernels {
            return Ok(recorded);
        }
        if !overwrite {
            let problem = FolderProblem::OtherBackend { backend: recorded.backend, kernels: recorded.kernels };
            return Err(problem.at(path).into());
        }
    }
    Ok(identity)
}

/// Whether two stores have units of one study, whichever releases saved them.
pub(crate) fn are_of_one_study(first: &Store, second: &Store) -> bool {
    let fingerprint = |store| {
        let (plan, recorded) = load(store).ok()?;
        Some(identify(&plan, &recorded.backend, &recorded.kernels).fingerprint)
    };
    first.is_same_study(second) || fingerprint(first).is_some_and(|found| Some(found) == fingerprint(second))
}

/// A task's label sets, and the table of values that they point into.
type SavedLabels = (Vec<Vec<Label>>, Vec<f64>);

pub(crate) fn load(store: &Store) -> Result<(Plan, Identity), Error> {
    let ((identity, mut plan, labels), arrays) = store.load_plan::<(Identity, Plan, Vec<SavedLabels>)>()?;
    plan.values_mut().fold(0, |start, values| values.restore(&arrays, start));
    for (task, (sets, table)) in plan.tasks.iter_mut().zip(labels) {
        for (set, labels) in task.label_sets.iter_mut().zip(sets) {
            set.labels = labels;
        }
        task.table = table;
    }
    plan.extraction = plan.extraction.map(data::without_local_path);
    for probe in &mut plan.settings.probe {
        probe.search.get_or_insert(Search::All);
    }
    plan.grids = plan.settings.probe.iter().map(Grids::of).collect();
    Ok((plan, migrate::identity(identity)))
}
