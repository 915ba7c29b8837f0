//! The metrics of values, under any row weights.

use std::ops::Range;

use crate::lanes::Lanes;
use crate::ranking::Ranking;
use crate::{Metric, Predictions, Values};

/// Below this share of its mean square, a variance is rounding error.
const ROUNDING: f64 = 1e-12;
/// A regression of more outputs than this is measured by blocks, of which a thread takes one at a time.
pub(crate) const MOST_AT_ONCE: usize = 4 * BLOCK;
pub(crate) const BLOCK: usize = 64;

/// The most of so many outputs that have their rankings in memory.
pub(crate) fn held_outputs(outputs: usize) -> usize {
    outputs.min(MOST_AT_ONCE.max(BLOCK * rayon::current_num_threads()))
}

struct Column {
    scale: f64,
    /// Each row's label and output, standardised.
    rows: Vec<(f32, f32)>,
    by_label: Ranking,
    by_output: Ranking,
}

pub(crate) struct Regression(Vec<Column>);

impl Regression {
    pub fn new(values: &Values, predictions: &Predictions) -> Self {
        Self::of_columns(values, predictions, 0..values.scales.len())
    }

    pub fn of_columns(values: &Values, predictions: &Predictions, columns: Range<usize>) -> Self {
        let pairs = Vec::from_iter(predictions.rows().map(|(label, outputs)| (values.of(label), outputs)));
        let column = |column: usize| {
            let rows = Vec::from_iter(pairs.iter().map(|(labels, outputs)| (labels[column], outputs[column])));
            Column {
                scale: values.scales[column],
                by_label: Ranking::new(rows.iter().map(|&(label, _)| label)),
                by_output: Ranking::new(rows.iter().map(|&(_, output)| output)),
                rows,
            }
        };
        Self(columns.map(column).collect())
    }

    /// Each column as a regression of its own.
    pub fn into_columns(self) -> impl Iterator<Item = Self> {
        self.0.into_iter().map(|column| Self(vec![column]))
    }

    /// Each metric is averaged evenly over the columns.
    pub fn measure<const N: usize>(&self, weights: &[Lanes<N>]) -> Vec<(Metric, Lanes<N>)> {
        let total: Lanes<N> = weights.iter().copied().sum();
        let columns: Vec<_> = self.0.iter().map(|column| column.measure(weights, total)).collect();
        let mean = |place: usize| columns.iter().map(|column| column[place]).sum::<Lanes<N>>() / columns.len() as f64;
        Metric::OF_VALUES.into_iter().zip((0..).map(mean)).collect()
    }
}

impl Column {
    /// The metrics are in the order of [`Metric::OF_VALUES`].
    fn measure<const N: usize>(&self, weights: &[Lanes<N>], total: Lanes<N>) -> [Lanes<N>; 4] {
        let [mut sum, mut squares, mut errors, mut output_sum, mut output_squares, mut products] = [Lanes::ZERO; 6];
        // A strong penalty leaves outputs that differ only in their last digits, which their squares would lose.
        let origin = f64::from(self.rows[0].1);
        for (&weight, &(label, output)) in weights.iter().zip(&self.rows) {
            let label = f64::from(label);
            let offset = f64::from(output) - origin;
            sum += weight * label;
            squares += weight * label.powi(2);
            errors += weight * (f64::from(output) - label).powi(2);
            output_sum += weight * offset;
            output_squares += weight * offset.powi(2);
            products += weight * (label * offset);
        }
        let spread_of = |sum: Lanes<N>, squares: Lanes<N>| {
            (squares - sum * sum / total)
                .zip(squares, |spread, squares| if spread > ROUNDING * squares { spread } else { f64::NAN })
        };
        let spread = spread_of(sum, squares);
        let pearson =
            (products - sum * output_sum / total) / (spread * spread_of(output_sum, output_squares)).map(f64::sqrt);
        let pearson = pearson.map(|correlation| correlation.clamp(-1.0, 1.0));

        let [labels, outputs] = [&self.by_label, &self.by_output].map(|ranking| ranking.centred_ranks(weights, total));
        let overlap = |a: &[Lanes<N>], b: &[Lanes<N>]| {
            (0..weights.len()).map(|row| weights[row] * a[row] * b[row]).sum::<Lanes<N>>()
        };
        let spearman =
            overlap(&labels, &outputs) / (overlap(&labels, &labels) * overlap(&outputs, &outputs)).map(f64::sqrt);
        [(spread - errors) / spread, (errors / total).map(f64::sqrt) * self.scale, spearman, pearson]
    }
}
