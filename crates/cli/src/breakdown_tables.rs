//! The selected layers' scores on transfer sets and on each output, as tables for the terminal.

use std::path::Path;

use analysis::Metric;
use results::tables::{FewShotRow, Metrics, OutputRow, TEST_DATASET, TransferRow};
use results::{Manifest, ReadError, Table, read_table};

use crate::terminal::columns;

/// A longer table is left to its file.
const MAX_ROWS: usize = 40;
const EACH_OUTPUT: &str = "Each output, on test rows";
const SHOWN: [(Metric, &str); 10] = [
    (Metric::Accuracy, "accuracy"),
    (Metric::Auroc, "AUROC"),
    (Metric::AuprcMicro, "micro AUPRC"),
    (Metric::F1Micro, "micro F1"),
    (Metric::R2, "R²"),
    (Metric::Uuas, "UUAS"),
    (Metric::ChainUuas, "chain"),
    (Metric::RootAccuracy, "root accuracy"),
    (Metric::Spearman, "Spearman"),
    (Metric::Pearson, "Pearson"),
];

pub(crate) fn render(folder: &Path, manifest: &Manifest) -> Result<Vec<String>, ReadError> {
    let has = |name: &str| manifest.files.iter().any(|file| file == name);
    let mut tables = Vec::new();
    if has(TransferRow::FILE) {
        let rows = read_table(folder, |row: &TransferRow| row.selected)?.into_iter();
        let rows = rows.map(|row| ([row.task, row.probe, row.layer, row.dataset], row.metrics));
        tables.push(table("Transfer", "dataset", TransferRow::FILE, rows.collect()));
    }
    // So many outputs would not be shown, and their table can be large.
    if has(OutputRow::FILE) && manifest.tasks.values().any(|task| task.columns.len() > MAX_ROWS) {
        tables.push(Some(format!("{EACH_OUTPUT}: see {}", OutputRow::FILE)));
    } else if has(OutputRow::FILE) {
        let rows = read_table(folder, |row: &OutputRow| row.selected && row.dataset == TEST_DATASET)?.into_iter();
        let rows = rows.map(|row| ([row.task, row.probe, row.layer, row.output], row.metrics));
        tables.push(table(EACH_OUTPUT, "output", OutputRow::FILE, rows.collect()));
    }
    if has(FewShotRow::FILE) {
        tables.push(Some(crate::few_shot_table::render(folder)?));
    }
    Ok(tables.into_iter().flatten().collect())
}

/// Each row has its task, probe, layer and `part`.
fn table(title: &str, part: &str, file: &str, rows: Vec<([String; 4], Metrics)>) -> Option<String> {
    if rows.len() > MAX_ROWS {
        return Some(format!("{title}: see {file}"));
    }
    let shown = Vec::from_iter(SHOWN.iter().filter(|(metric, _)| rows.iter().any(|row| row.1.get(*metric).is_some())));
    let header =
        Vec::from_iter(["task", "probe", "layer", part].into_iter().chain(shown.iter().map(|(_, name)| *name)));
    let line = |(names, metrics): &([String; 4], Metrics)| {
        let scores =
            shown.iter().map(|&&(metric, _)| metrics.get(metric).map(|score| crate::scores::show(metric, score)));
        names.iter().cloned().chain(scores.map(Option::unwrap_or_default)).collect()
    };
    (!rows.is_empty()).then(|| format!("{title}\n{}", columns(&header, rows.iter().map(line))))
}
