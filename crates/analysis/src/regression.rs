//! The metrics of values, under any row weights.

use crate::lanes::Lanes;
use crate::ranking::Ranking;
use crate::{Predictions, Values};

/// Below this share of its mean square, a variance is rounding error.
const ROUNDING: f64 = 1e-12;

struct Column {
    scale: f64,
    /// Each row's label and squared error, standardised.
    rows: Vec<(f32, f64)>,
    by_label: Ranking,
    by_output: Ranking,
}

pub(crate) struct Regression(Vec<Column>);

impl Regression {
    pub fn new(values: &Values, predictions: &Predictions) -> Self {
        let column = |(column, &scale): (usize, &f64)| {
            let pairs = || predictions.rows().map(move |(label, outputs)| (values.of(label)[column], outputs[column]));
            Column {
                scale,
                rows: pairs().map(|(label, output)| (label, (f64::from(output) - f64::from(label)).powi(2))).collect(),
                by_label: Ranking::new(pairs().map(|(label, _)| label)),
                by_output: Ranking::new(pairs().map(|(_, output)| output)),
            }
        };
        Self(values.scales.iter().enumerate().map(column).collect())
    }

    /// Each column as a regression of its own.
    pub fn into_columns(self) -> impl Iterator<Item = Self> {
        self.0.into_iter().map(|column| Self(vec![column]))
    }

    /// In the order of [`crate::Metric::OF_VALUES`], each averaged evenly over the columns.
    pub fn measure<const N: usize>(&self, weights: &[Lanes<N>]) -> Vec<Lanes<N>> {
        let total: Lanes<N> = weights.iter().copied().sum();
        let columns: Vec<_> = self.0.iter().map(|column| column.measure(weights, total)).collect();
        (0..3)
            .map(|metric| columns.iter().map(|column| column[metric]).sum::<Lanes<N>>() / columns.len() as f64)
            .collect()
    }
}

impl Column {
    fn measure<const N: usize>(&self, weights: &[Lanes<N>], total: Lanes<N>) -> [Lanes<N>; 3] {
        let [mut sum, mut squares, mut errors] = [Lanes::ZERO; 3];
        for (&weight, &(label, error)) in weights.iter().zip(&self.rows) {
            sum += weight * f64::from(label);
            squares += weight * f64::from(label).powi(2);
            errors += weight * error;
        }
        let spread = (squares - sum * sum / total)
            .zip(squares, |spread, squares| if spread > ROUNDING * squares { spread } else { f64::NAN });

        let [labels, outputs] = [&self.by_label, &self.by_output].map(|ranking| ranking.centred_ranks(weights, total));
        let overlap = |a: &[Lanes<N>], b: &[Lanes<N>]| {
            (0..weights.len()).map(|row| weights[row] * a[row] * b[row]).sum::<Lanes<N>>()
        };
        let spearman =
            overlap(&labels, &outputs) / (overlap(&labels, &labels) * overlap(&outputs, &outputs)).map(f64::sqrt);
        [(spread - errors) / spread, (errors / total).map(f64::sqrt) * self.scale, spearman]
    }
}
