//! Suiting each k-NN probe's k to the training rows.

use super::{Grids, Plan};
use crate::settings::Kind;
use crate::{Error, Study};

/// Takes out of the default k what the smallest task has too few rows for, and refuses such a k of the user's.
pub(super) fn settle_k(study: &Study, plan: &mut Plan) -> Result<(), Error> {
    if !plan.settings.has_knn() {
        return Ok(());
    }
    let counts = plan.tasks.iter().flat_map(|task| plan.folds.iter().map(|fold| task.labelled(&fold.train).count()));
    let fewest = counts.min().unwrap_or(0).max(1);
    for (place, probe) in plan.settings.probe.iter_mut().enumerate().filter(|(_, probe)| probe.kind == Kind::Knn) {
        let checked = probe.keep_k_within(fewest, !study.gives_k(place));
        checked.map_err(|(key, cause)| study.error(format!("{key} of probe {:?}", probe.name), cause))?;
    }
    plan.grids = plan.settings.probe.iter().map(Grids::of).collect();
    Ok(())
}
