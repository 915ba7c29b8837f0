//! A regression's outputs that are given as an array. They are standardised into a scratch file, and stay out of memory.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use analysis::{Outputs, Values};
use data::{Fault, InputError, Label, LayerEntry, Part, Table, spool_floats};
use rayon::prelude::*;
use train::Scaling;

use super::{Fold, RawLayer};
use crate::settings;
use crate::{Error, Study};

/// About so many values are standardised between two writes.
const WRITTEN_VALUES: usize = 1 << 20;

/// The rows that an array of outputs must have.
#[derive(Clone, Copy)]
pub(super) struct Examples<'a> {
    pub table: &'a Table,
    /// The layers that the table is lined up with.
    pub layer: &'a LayerEntry,
    /// The column that they were joined on, if they were.
    pub id: Option<&'a str>,
}

/// An array whose values have been checked.
pub(super) struct OutputArray {
    entry: LayerEntry,
    /// The array's row for each row that the table keeps.
    rows: Vec<usize>,
    /// Equal rows have one label, and a row with a NaN has none.
    pub labels: Vec<Label>,
    pub digest: String,
}

impl OutputArray {
    /// Reads the array that `task` names from the file at `path`.
    pub fn read(
        study: &Study,
        task: &settings::Task,
        path: &Path,
        examples: Examples,
        notices: &mut Vec<String>,
    ) -> Result<Self, Error> {
        if let Some(id) = examples.id {
            let cause = format!(
                "meet the activations by order, but the table was joined to them on {id:?}; put the table and the array \
                 in their order, and set id = \"\""
            );
            return Err(study.error("task.outputs", cause));
        }
        let entry = study.in_memory.activations(path)?.outputs(&task.label[0])?;
        let [found, width] = entry.shape;
        let expected = examples.layer.shape[0];
        if found != expected {
            return Err(entry.error(Fault::OutputRows { found, expected }).into());
        }

        let rows = examples.table.input_rows().to_vec();
        let surveyed = survey(&entry, &rows)?;
        let partial = surveyed.iter().filter(|row| (1..width).contains(&row.missing)).count();
        notices.extend(
            (partial > 0).then(|| {
                format!("{}: rows in which only some outputs are NaN were left out: {partial}", path.display())
            }),
        );
        let mut digest = blake3::Hasher::new();
        let mut codes = HashMap::new();
        let mut labels = Vec::new();
        for row in &surveyed {
            let next = codes.len() as u32;
            digest.update(row.digest.as_bytes());
            labels.push((row.missing == 0).then(|| *codes.entry(row.digest).or_insert(next)));
        }
        if codes.is_empty() {
            return Err(entry.error(Fault::NoWholeRow).into());
        }
        Ok(Self { entry, rows, labels, digest: digest.finalize().to_string() })
    }

    /// The number of outputs.
    pub fn width(&self) -> usize {
        self.entry.shape[1]
    }

    /// Whether it is one of these `layers` too, which would then decode it perfectly.
    pub fn is_among(&self, layers: &[LayerEntry]) -> bool {
        layers.iter().any(|layer| layer.path() == self.entry.path() && layer.name == self.entry.name)
    }

    /// Each row's label and what it stands for, standardised by the training rows of the first of `folds`.
    pub fn fitted(self, folds: &[Fold]) -> Result<(Vec<Label>, Values), InputError> {
        let train = Vec::from_iter(folds[0].train.iter().copied().filter(|&row| self.labels[row].is_some()));
        if train.is_empty() {
            return Err(self.entry.error(Fault::NoWholeRow));
        }
        let Scaling { mean, scale, factor, .. } = Scaling::fit(&RawLayer(self.entry.open(&self.rows)?), &train, true)?;
        let mut constant = (0..factor.len()).filter(|&output| factor[output] == 0.0);
        if let Some(first) = constant.next() {
            return Err(self.entry.error(Fault::ConstantOutputs { first, count: 1 + constant.count() }));
        }
        self.standardised(mean, scale, |row| folds.iter().any(|fold| fold.split.parts[row] == Part::Test))
    }

    /// Each row's label and what it stands for, standardised as these `values` were.
    pub fn transferred(self, values: &Values) -> Result<(Vec<Label>, Values), InputError> {
        let expected = values.scales.len();
        if self.width() != expected {
            return Err(self.entry.error(Fault::OutputCount { found: self.width(), expected }));
        }
        self.standardised(values.means.clone(), values.scales.clone(), |_| true)
    }

    /// The labels of held-out rows come first, since a saved plan needs no others.
    fn standardised(
        self,
        means: Vec<f64>,
        scales: Vec<f64>,
        is_held_out: impl Fn(usize) -> bool,
    ) -> Result<(Vec<Label>, Values), InputError> {
        let mut renumbered: Vec<Label> = vec![None; self.labels.len()];
        let mut firsts = Vec::new();
        let mut held_out = 0;
        for wants_held_out in [true, false] {
            for row in (0..self.labels.len()).filter(|&row| is_held_out(row) == wants_held_out) {
                let Some(label) = self.labels[row] else { continue };
                renumbered[label as usize].get_or_insert_with(|| {
                    firsts.push(row);
                    held_out += usize::from(wants_held_out);
                    firsts.len() as u32 - 1
                });
            }
        }

        let width = self.width();
        let layer = self.entry.open(&self.rows)?;
        let factors = Vec::from_iter(scales.iter().map(|scale| scale.recip()));
        let standardise = |rows: &[usize]| {
            let mut standardised = vec![0.0; rows.len() * width];
            standardised.par_chunks_mut(width).zip(rows).for_each_init(
                || vec![0.0; width],
                |values, (out, &row)| {
                    layer.read_row(row, values);
                    kernels::standardize::scale(values, &means, &factors, out);
                },
            );
            standardised
        };
        let pieces = firsts.chunks(WRITTEN_VALUES.div_ceil(width)).map(standardise);
        let spooled = spool_floats(pieces).map_err(|fault| self.entry.error(fault))?;
        self.entry.check_unchanged()?;
        let labels = self.labels.iter().map(|label| label.and_then(|label| renumbered[label as usize])).collect();
        Ok((labels, Values::mapped(Outputs::of_parts(vec![Arc::new(spooled)]), means, scales, held_out)))
    }
}

/// What one row holds.
struct Surveyed {
    digest: blake3::Hash,
    /// So many of its values are NaN.
    missing: usize,
}

/// Digests these `rows`, and refuses the first infinite value in them.
fn survey(entry: &LayerEntry, rows: &[usize]) -> Result<Vec<Surveyed>, InputError> {
    let layer = entry.open(rows)?;
    let of_row = |values: &mut Vec<f64>, row: usize| {
        layer.read_row(row, values);
        let missing = values.iter().filter(|value| !value.is_finite()).count();
        if let Some(output) = values.iter().take_while(|_| missing > 0).position(|value| value.is_infinite()) {
            return Err(entry.error(Fault::InfiniteOutput { row: rows[row], output }));
        }
        Ok(Surveyed { digest: blake3::hash(bytemuck::cast_slice(values)), missing })
    };
    // Collected whole first, so that the error is the first row's whichever thread is quicker.
    let surveyed: Vec<_> = (0..rows.len()).into_par_iter().map_init(|| vec![0.0; layer.width()], of_row).collect();
    surveyed.into_iter().collect()
}

/// One digest for a table and for the `arrays` that stand beside it. Without any, it is the table's.
pub(super) fn labels_digest<'a>(table: &Table, arrays: impl IntoIterator<Item = &'a String>) -> String {
    arrays.into_iter().fold(table.digest(), |digest, array| blake3::hash((digest + array).as_bytes()).to_string())
}
