//! The means of few-shot episodes, as a table for the terminal.

use std::path::Path;

use analysis::Metric;
use results::tables::FewShotRow;
use results::{ReadError, Table, read_table};

use crate::scores;
use crate::terminal::columns;

/// A longer table has only the selected layers, or else is left to its file.
const MAX_LINES: usize = 40;

/// A line for each task, probe and layer, with a column for each number of shots.
pub(crate) fn render(folder: &Path) -> Result<String, ReadError> {
    let rows: Vec<FewShotRow> = read_table(folder, |_| true)?;
    let mut lines: Vec<&[FewShotRow]> =
        rows.chunk_by(|a, b| a.task == b.task && a.probe == b.probe && a.layer == b.layer).collect();
    if lines.len() > MAX_LINES {
        lines.retain(|line| line[0].selected);
    }
    let Some(first) = lines.first().filter(|_| lines.len() <= MAX_LINES) else {
        return Ok(format!("Few shots: see {}", FewShotRow::FILE));
    };
    let shots: Vec<String> = first.iter().map(|row| format!("{}-shot", row.shots)).collect();
    let header: Vec<&str> = ["task", "probe", "layer"].into_iter().chain(shots.iter().map(String::as_str)).collect();
    let accuracy =
        |row: &FewShotRow| row.metrics.get(Metric::Accuracy).map(|mean| scores::show(Metric::Accuracy, mean));
    let cells = |line: &&[FewShotRow]| {
        let FewShotRow { task, probe, layer, selected, .. } = &line[0];
        let names = [task.clone(), probe.clone(), format!("{layer}{}", if *selected { " *" } else { "" })];
        names.into_iter().chain(line.iter().map(|row| accuracy(row).unwrap_or_default())).collect()
    };
    let episodes = first[0].episodes;
    let plural = if episodes == 1 { "" } else { "s" };
    Ok(format!(
        "Few shots: mean test accuracy of {episodes} episode{plural}\n{}",
        columns(&header, lines.iter().map(cells))
    ))
}
