//! The labels that probes are fitted to.

use analysis::LabelSpace;

use crate::Grid;

/// One label set, and the settings to fit it at.
#[derive(Clone, Copy, Debug)]
pub struct Target<'a> {
    /// The label of every row of the sources, or `None` to leave the row out.
    pub labels: &'a [Option<u32>],
    /// What they stand for.
    pub space: &'a LabelSpace,
    /// The target is fitted at each of these settings.
    pub grid: &'a Grid,
}

impl Target<'_> {
    /// The labels of `rows`.
    pub(crate) fn on(self, rows: &[usize]) -> impl Iterator<Item = Option<u32>> + Clone {
        rows.iter().map(move |&row| self.labels[row])
    }
}

/// What a solver does at a multilabel target or at trees, which it is never given.
pub(crate) fn never_routed() -> ! {
    unreachable!("a multilabel target reaches the solvers as two classes for each tag, and trees have their own")
}

/// The weight of every row of the sources, above 0, if they are not all the same.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RowWeights<'a>(pub Option<&'a [f32]>);

impl RowWeights<'_> {
    pub fn of(self, row: usize) -> f32 {
        self.0.map_or(1.0, |weights| weights[row])
    }
}

/// One label set, to be fitted at each penalty in turn.
pub(crate) struct Path<'a> {
    pub target: Target<'a>,
    pub weights: RowWeights<'a>,
    /// There is at least one penalty, and the strongest comes first.
    pub l2: Vec<f64>,
}

impl Path<'_> {
    /// Whether it is a ridge regression.
    pub fn has_values(&self) -> bool {
        matches!(self.target.space, LabelSpace::Values(_))
    }

    /// The weight of each of `rows`, or 0 where it has no label.
    pub fn weights_on(&self, rows: &[usize]) -> impl Iterator<Item = f32> + Clone {
        rows.iter().map(|&row| self.target.labels[row].map_or(0.0, |_| self.weights.of(row)))
    }

    /// How many rows each of `rows` counts as. That is its weight, but together they are never fewer than they are.
    pub fn repeats_on(&self, rows: &[usize]) -> Vec<f64> {
        let weights = self.weights_on(rows).map(f64::from);
        let labelled = self.target.on(rows).flatten().count() as f64;
        let factor = (labelled / weights.clone().sum::<f64>()).max(1.0);
        weights.map(|weight| weight * factor).collect()
    }
}
