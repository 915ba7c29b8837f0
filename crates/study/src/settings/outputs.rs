//! The check of the keys for a regression of many outputs.

use super::rules::{InvalidKey, require};
use super::{Settings, TargetKind};

pub(super) fn check(settings: &Settings) -> Result<(), InvalidKey> {
    let mut arrays = settings.task.iter().filter(|task| task.outputs.is_some()).peekable();
    let has_arrays = arrays.peek().is_some();
    for task in arrays {
        require(
            task.target == TargetKind::Values,
            "task.outputs",
            "are values to regress on; set target = \"values\"",
        )?;
        require(task.label.len() == 1, "task.label", "must be one name beside `outputs`: that of the array")?;
    }
    let cause = "would have a column for each of an array's outputs; apply the saved probe to the rows that you need";
    require(!(has_arrays && settings.output.predictions), "output.predictions", cause)?;
    let has_stray = !has_arrays && settings.transfer.iter().any(|set| set.outputs.is_some());
    require(!has_stray, "transfer.outputs", "are for a task that has `outputs`, and the study has none")?;

    let other = settings.task.iter().find(|task| task.target != TargetKind::Values);
    let Some((probe, task)) = settings.probe.iter().find(|probe| probe.l2_per_output).zip(other) else { return Ok(()) };
    let cause = format!("applies to regression, and the task of {:?} does not have target = \"values\"", task.label[0]);
    Err((format!("l2_per_output of probe {:?}", probe.name), cause))
}
