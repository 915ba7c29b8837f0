//! The objective, with the massive rows apart from the others.

use kernels::algebra::Mat;

use super::loss::Loss;
use crate::{TrainError, Workspace};

/// The loss on all training rows, plus `l2/2 · ‖W‖²`.
pub(super) struct Objective<'a> {
    /// There is one for each tile of the ordinary rows.
    pub ordinary: Vec<Loss<'a>>,
    pub massive: Loss<'a>,
    pub l2: f64,
}

impl Objective<'_> {
    pub fn penalty_gradient(&self, point: &Mat) -> Mat {
        Mat::from_fn(
            point.nrows(),
            point.ncols(),
            |at, output| if at == 0 { 0.0 } else { self.l2 * point[(at, output)] },
        )
    }

    pub fn penalty(&self, point: &Mat) -> f64 {
        0.5 * point.dot(&self.penalty_gradient(point))
    }

    pub fn value(&self, workspace: Workspace, point: &Mat) -> Result<f64, TrainError> {
        let of_part = |loss: &Loss| loss.value(&loss.logs(loss.outputs(point)));
        Ok(self.ordinary_sum(workspace, of_part)? + of_part(&self.massive) + self.penalty(point))
    }

    /// Adds up the `term` of each tile of the ordinary rows.
    pub fn ordinary_sum(&self, workspace: Workspace, term: impl Fn(&Loss) -> f64) -> Result<f64, TrainError> {
        let mut sum = 0.0;
        for tile in &self.ordinary {
            workspace.device.stop.check()?;
            sum += term(tile);
        }
        Ok(sum)
    }
}

/// The ordinary rows' predictions at a point. Those that there is no room to keep are made again, with the same bits.
pub(super) struct Predicted<'a> {
    tiles: &'a [Loss<'a>],
    point: Mat,
    kept: Vec<Mat>,
}

impl<'a> Predicted<'a> {
    pub fn new(workspace: Workspace, tiles: &'a [Loss<'a>], point: &Mat) -> Result<Self, TrainError> {
        let tile_bytes = size_of::<f64>() * tiles[0].classes * tiles[0].labels.len();
        let mut kept = Vec::new();
        for tile in tiles.iter().take((workspace.stack_bytes / 4 / tile_bytes).max(1)) {
            workspace.device.stop.check()?;
            kept.push(tile.predictions_at(point));
        }
        Ok(Self { tiles, point: point.clone(), kept })
    }

    /// The gradient by a point, given the `derivatives` that follow from each tile's predictions.
    pub fn gradient(&self, workspace: Workspace, derivatives: impl Fn(&Loss, &Mat) -> Mat) -> Result<Mat, TrainError> {
        let mut gradient = Mat::zeros(self.point.nrows(), self.point.ncols());
        for (index, tile) in self.tiles.iter().enumerate() {
            workspace.device.stop.check()?;
            gradient += tile.gradient(&match self.kept.get(index) {
                Some(predictions) => derivatives(tile, predictions),
                None => derivatives(tile, &tile.predictions_at(&self.point)),
            });
        }
        Ok(gradient)
    }
}
