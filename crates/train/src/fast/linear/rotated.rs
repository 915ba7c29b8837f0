//! A layer's training rows, rotated for the linear solvers on the CPU.
//!
//! Rotation leaves the objective as it is and makes the features orthogonal, so that a diagonal preconditioner serves
//! every probe and penalty. With fewer rows than features it also shrinks the problem. Rows are read a tile at a
//! time, so a layer need not fit in memory.

use kernels::{Features, Matrix, Operator, Precision, Rows};
use rayon::prelude::*;

use crate::fitted::probe::Dense;
use crate::input::axes::{Axes, Method, ROUNDING_VARIANCE, TILE_ROWS, is_signal};
use crate::{Source, TrainError, Workspace};

/// Training rows, ready for a linear solver.
pub(crate) struct Rotated {
    /// `[rows, 1 + rank]`: a column of ones, then the centred coordinates on each axis.
    pub(crate) features: Features,
    means: Vec<f32>,
    /// Sparse features keep their own axes, as a rotation would fill them.
    axes: Option<Operator>,
}

impl Rotated {
    /// Decomposes at least one row. A closed form needs it `exact`.
    pub fn new(workspace: Workspace, source: &dyn Source, rows: &[usize], exact: bool) -> Result<Self, TrainError> {
        if source.is_sparse()
            && let Rows::Sparse(mut sparse) = source.read(rows)?
        {
            let means = sparse.centre();
            let variances = sparse.variances().into_iter().map(|variance| variance.max(ROUNDING_VARIANCE) as f32);
            let mean_squares = [1.0].into_iter().chain(variances).collect();
            let values = Operator::new(&Rows::Sparse(sparse).with_ones());
            return Ok(Self { features: Features { values, basis: None, mean_squares }, means, axes: None });
        }

        let method = Method::new([rows.len(), source.width()], true);
        let axes = Axes::find(source, rows, exact, &workspace.device.stop)?;
        workspace.device.meter.count_flops(method.flops([rows.len(), source.width()]), true);
        let rank = axes.vectors.shape()[0];
        let mut values = workspace.blank([rows.len(), 1 + rank], Precision::Full)?;
        let mut spreads = vec![0.0; rank];
        for (index, tile) in rows.chunks(TILE_ROWS).enumerate() {
            workspace.device.stop.check()?;
            let mut centred = source.read(tile)?.dense()?;
            centred.subtract(&axes.means);
            let rotated = axes.vectors.outputs(&centred);
            let squares = rotated.column_means(|value| f64::from(value).powi(2));
            spreads
                .iter_mut()
                .zip(squares)
                .for_each(|(sum, mean)| *sum += mean * tile.len() as f64 / rows.len() as f64);
            values.fill(index * TILE_ROWS, &Rows::Dense(rotated).with_ones().dense()?);
        }

        let pairs = spreads.par_iter().zip(axes.mixed_variances());
        let signals: Vec<bool> = pairs.map(|(&spread, mixed)| is_signal(spread, mixed)).collect();
        // An empty column never has a gradient, so its weight stays 0 whatever its mean square is taken to be.
        (0..rank).filter(|&axis| !signals[axis]).for_each(|axis| values.clear_column(1 + axis));
        let squares =
            spreads.iter().zip(signals).map(|(&spread, is_signal)| if is_signal { spread as f32 } else { 1.0 });
        let features = Features { values, basis: None, mean_squares: [1.0].into_iter().chain(squares).collect() };
        Ok(Self { features, means: axes.means, axes: Some(axes.vectors) })
    }

    /// Dense rows on their own axes. That spares a decomposition, and leaves the preconditioner blind to correlation.
    pub fn plain(source: &dyn Source, rows: &[usize]) -> Result<Self, TrainError> {
        let mut values = source.read(rows)?.dense()?;
        let means = values.centre();
        let variances = values.column_means(|value| f64::from(value).powi(2));
        let mean_squares =
            [1.0].into_iter().chain(variances.iter().map(|variance| variance.max(ROUNDING_VARIANCE) as f32));
        let features = Features {
            values: Operator::new(&Rows::Dense(values).with_ones()),
            basis: None,
            mean_squares: mean_squares.collect(),
        };
        Ok(Self { features, means, axes: None })
    }

    /// Other dense `rows` of its source, as its own are laid out.
    pub(crate) fn coordinates(&self, source: &dyn Source, rows: &[usize]) -> Result<Matrix, TrainError> {
        let mut centred = source.read(rows)?.dense()?;
        centred.subtract(&self.means);
        let rotated = self.axes.as_ref().map(|axes| axes.outputs(&centred));
        Ok(Rows::Dense(rotated.unwrap_or(centred)).with_ones().dense()?)
    }

    /// Whether the columns are orthogonal.
    pub(crate) fn is_exact(&self) -> bool {
        self.axes.is_some()
    }

    pub(crate) fn width(&self) -> usize {
        self.means.len()
    }

    /// The layer that gives on the features what each of `outputs`, at least one, gives on the design.
    pub(crate) fn restore(&self, outputs: &[&[f32]]) -> Dense {
        let to_features = |coordinates| match &self.axes {
            Some(axes) => axes.gradients(&coordinates),
            None => coordinates,
        };
        Dense::of_solutions(outputs, to_features, &self.means)
    }
}
