//! The objective, with the massive rows apart from the others.

use kernels::algebra::Mat;

use super::loss::Loss;

/// The loss on all training rows, plus `l2/2 · ‖W‖²`.
pub(super) struct Objective<'a> {
    pub ordinary: Loss<'a>,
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

    pub fn value(&self, point: &Mat) -> f64 {
        let of_part = |loss: &Loss| loss.value(&loss.logs(loss.outputs(point)));
        of_part(&self.ordinary) + of_part(&self.massive) + self.penalty(point)
    }
}
