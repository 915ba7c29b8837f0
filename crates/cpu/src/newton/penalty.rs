//! The elastic net.

/// `l1 · ‖W‖₁ + l2 / 2 · ‖W‖²`. Intercepts are free.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the formula names them")]
pub struct Penalty {
    pub l1: f64,
    pub l2: f64,
}

impl Penalty {
    #[inline(always)]
    pub(super) fn of(self, weight: f64) -> f64 {
        self.l1 * weight.abs() + 0.5 * self.l2 * weight * weight
    }

    /// The weight that minimises the penalty plus a parabola with this `slope` and `curvature` at `weight`.
    #[inline(always)]
    pub(super) fn minimum(self, weight: f64, slope: f64, curvature: f64) -> f64 {
        let pull = curvature * weight - slope;
        if pull.abs() <= self.l1 { 0.0 } else { (pull - self.l1.copysign(pull)) / (curvature + self.l2) }
    }

    /// The square of what a slope exceeds `l1` by.
    pub(super) fn excess(self, slope: f64) -> f64 {
        let excess = (slope.abs() - self.l1).max(0.0);
        excess * excess
    }
}
