//! The scores of few-shot episodes.

use analysis::Metric;
use results::Results;
use results::tables::{FewShotRow, SummaryRow};
use serde::Serialize;

use crate::figure::{Chart, Plot, Style};
use crate::grid::{Line, Table};
use crate::numbers::{Notation, Shown, counted};
use crate::sweep::LayerSweep;

#[derive(Serialize)]
pub(crate) struct FewShot<'a> {
    episodes: usize,
    chart: Option<Chart>,
    /// It has a row for each layer and baseline, and a column for each number of shots.
    table: Table,
    notes: Vec<&'a str>,
}

impl<'a> FewShot<'a> {
    /// `None` unless the task and probe of `sweep` have episodes.
    pub fn new(results: &'a Results, sweep: LayerSweep<'a>) -> Option<Self> {
        let rows: Vec<&FewShotRow> = results.few_shot.of_probe(&sweep.rows[0]).collect();
        let episodes = rows.first()?.episodes;
        let mut all_shots: Vec<usize> = rows.iter().map(|row| row.shots).collect();
        all_shots.sort_unstable();
        all_shots.dedup();
        let accuracy = |summary: &SummaryRow, shots: usize| {
            rows.iter().find(|row| row.layer == summary.layer && row.shots == shots)?.metrics.get(Metric::Accuracy)
        };

        let series = all_shots.iter().enumerate().map(|(place, &shots)| {
            sweep.series(counted(shots, "shot"), Style::nth(place), |summary| accuracy(summary, shots))
        });
        let plot = Plot::new("Few-shot accuracy by depth".into(), "Test accuracy", Notation::Percent, series.collect());

        let line = |summary: &SummaryRow| {
            let few = all_shots.iter().map(|&shots| accuracy(summary, shots));
            let cells = few.chain([summary.test()]).map(|score| Shown::new(Notation::Percent, score));
            let mut line = Line::new(&summary.layer, cells);
            line.is_selected = summary.selected;
            line
        };
        let columns = all_shots.iter().map(|&shots| counted(shots, "shot"));
        let header = ["Layer".into()].into_iter().chain(columns).chain(["All rows".into()]).collect();
        let scored = sweep.rows.iter().filter(|summary| rows.iter().any(|row| row.layer == summary.layer));

        let mut notes: Vec<&str> = rows.iter().map(|row| row.note.as_str()).filter(|note| !note.is_empty()).collect();
        notes.sort_unstable();
        notes.dedup();
        Some(Self {
            episodes,
            chart: sweep.draw(plot),
            table: Table { header, rows: scored.map(line).collect() },
            notes,
        })
    }
}
