//! Which rows of the large tables a report shows. The others are never held, so its memory does not follow them.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use crate::codec::read_table;
use crate::error::ReadError;
use crate::tables::{AngleRow, InterventionRow, SimilarityRow, SummaryRow};

/// A matrix of all pairs is drawn with at most this many names on a side.
pub const MOST_DRAWN: usize = 64;

/// All of `names`, or evenly spaced ones if there are more than [`MOST_DRAWN`].
pub fn drawn<'a>(names: impl ExactSizeIterator<Item = &'a str>) -> HashSet<&'a str> {
    let step = names.len().div_ceil(MOST_DRAWN).max(1);
    names.step_by(step).collect()
}

/// The selected one of a probe's `layers`; or where the folds differ on that, the best on all their validation rows.
pub fn focus(layers: &[SummaryRow]) -> Option<&SummaryRow> {
    let loss = |row: &SummaryRow| if row.selected { f64::MIN } else { row.val_loss.unwrap_or(f64::MAX) };
    layers.iter().min_by(|a, b| loss(a).total_cmp(&loss(b)))
}

/// The task and the layer of each row of the summary that is audited or shown in detail. A study has `layers` layers.
pub(crate) fn in_detail<'a>(
    summary: &'a [SummaryRow],
    layers: usize,
    interventions: &'a [InterventionRow],
) -> HashSet<[&'a str; 2]> {
    let by_probe = summary.chunk_by(|a, b| a.task == b.task && a.probe == b.probe);
    let focused = by_probe.filter_map(|rows| focus(&rows[..layers.clamp(1, rows.len())]));
    let chosen = focused.chain(summary.iter().filter(|row| row.selected));
    let edited = interventions.iter().map(|row| [row.task.as_str(), row.layer.as_str()]);
    chosen.map(|row| [row.task.as_str(), row.layer.as_str()]).chain(edited).collect()
}

/// A row for each task and pair of the `layers`, with the mean of their angles under the task's first method.
pub(crate) fn mean_angles(folder: &Path, layers: &HashSet<&str>) -> Result<Vec<AngleRow>, ReadError> {
    let mut means: Vec<AngleRow> = Vec::new();
    read_table(folder, |row: &AngleRow| {
        let is_drawn =
            row.layer != row.other_layer && layers.contains(&*row.layer) && layers.contains(&*row.other_layer);
        match means.last_mut().filter(|last| last.task == row.task) {
            _ if !is_drawn => {}
            Some(last) if last.method != row.method => {}
            Some(last) if row.index > 0 => {
                let updated = |(mean, angle): (f64, f64)| mean + (angle - mean) / (row.index + 1) as f64;
                last.degrees = last.degrees.zip(row.degrees).map(updated);
            }
            _ => means.push(row.clone()),
        }
        false
    })?;
    Ok(means)
}

/// What a report draws of `similarity.csv`.
#[derive(Default)]
pub struct Similarities {
    /// The pairs of the layers that are drawn.
    pub rows: Vec<SimilarityRow>,
    /// Whether there are too many layers to draw them all.
    pub is_thinned: bool,
}

impl Similarities {
    pub(crate) fn read(folder: &Path) -> Result<Self, ReadError> {
        let mut places = [HashMap::<String, usize>::new(), HashMap::new()];
        read_table(folder, |row: &SimilarityRow| {
            for (places, layer) in places.iter_mut().zip([&row.layer_a, &row.layer_b]) {
                let next = places.len();
                places.entry(layer.clone()).or_insert(next);
            }
            false
        })?;
        let [of_a, of_b] = places.each_ref().map(|places| {
            let mut names: Vec<&str> = places.keys().map(String::as_str).collect();
            names.sort_by_key(|&name| places[name]);
            drawn(names.into_iter())
        });
        Ok(Self {
            rows: read_table(folder, |row: &SimilarityRow| {
                of_a.contains(&*row.layer_a) && of_b.contains(&*row.layer_b)
            })?,
            is_thinned: places.iter().any(|places| places.len() > MOST_DRAWN),
        })
    }
}
