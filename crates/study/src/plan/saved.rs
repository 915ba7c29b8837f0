//! Saving a plan beside its units, so that a merge needs none of the study's inputs.
//!
//! The serde names of [`Plan`] and of all that it holds are part of the results format.

use std::path::Path;

use data::Label;
use results::Folder;
use results::store::{Identity, Store};

use super::Plan;
use crate::Error;
use crate::settings::Probe;

/// Takes the folder at `path` and saves the plan in it.
pub(crate) fn claim_folder(plan: &Plan, identity: Identity, path: &Path, overwrite: bool) -> Result<Folder, Error> {
    let folder = Folder::claim(path, identity, &plan.settings.input_paths(), overwrite)?;
    // Control labels and raw values can be most of a plan, and after the fits only `assignments.csv` needs them.
    let is_whole = plan.settings.output.assignments;
    let labels = plan.tasks.iter().map(|task| {
        let sets = task.label_sets.iter().take(if is_whole { usize::MAX } else { 1 });
        (sets.map(|set| &set.labels).collect::<Vec<_>>(), if is_whole { &task.table[..] } else { &[] })
    });
    folder.store.save_plan(&(&folder.identity, plan, labels.collect::<Vec<_>>()))?;
    Ok(folder)
}

/// A task's label sets, and the table of values that they point into.
type SavedLabels = (Vec<Vec<Label>>, Vec<f64>);

pub(crate) fn load(store: &Store) -> Result<(Plan, Identity), Error> {
    let (identity, mut plan, labels): (Identity, Plan, Vec<SavedLabels>) = store.load_plan()?;
    for (task, (sets, table)) in plan.tasks.iter_mut().zip(labels) {
        for (set, labels) in task.label_sets.iter_mut().zip(sets) {
            set.labels = labels;
        }
        task.table = table;
    }
    plan.grids = plan.settings.probe.iter().map(Probe::choices).collect();
    plan.fitted_grids = plan.settings.probe.iter().map(Probe::grid).collect();
    Ok((plan, identity))
}
