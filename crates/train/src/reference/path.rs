//! The loop that takes a stack of convex problems along their penalties, whichever method makes the steps.
//!
//! A probe goes on to its next penalty as soon as it has converged, from the weights that it has, and leaves the stack
//! after its last.

use burn::tensor::Tensor;
use kernels::newton::{Limits, Penalty};
use kernels::{Device, Matrix, Status};

use crate::TrainError;

/// A fit has stalled when this many iterations in a row lowered neither its objective nor its gap.
const PATIENCE: u32 = 30;
/// Rounding in the gradient can hide a gap of this size. It ends the fits that gain nothing over the intercepts.
const GAP_FLOOR: f32 = 1e-12;

/// A way to minimise a stack's objectives.
pub(super) trait Method {
    /// How near each probe is to its optimum under its penalty, at which the next iteration then aims.
    fn assess(&mut self, penalties: &[Penalty]) -> Result<Vec<Assessment>, TrainError>;

    fn iterate(&mut self) -> Result<(), TrainError>;

    /// The `[probes, outputs, 1 + width]` intercepts and weights that have been reached.
    fn point(&self) -> Tensor<3>;

    /// Keeps only the probes at the places `kept`.
    fn retain(&mut self, kept: &[usize]);
}

pub(super) struct Assessment {
    pub objective: f32,
    /// How far the objective may be above its optimum.
    pub gap: f32,
    /// What the tolerance is relative to.
    pub scale: f32,
}

/// The penalties of one probe, in the order in which it takes them.
pub(super) struct Course {
    pub penalties: Vec<Penalty>,
    pub limits: Limits,
}

/// A fit that has ended.
pub(super) struct Solved {
    /// The place of its course.
    pub course: usize,
    /// The place of its penalty in that course.
    pub stage: usize,
    pub penalty: Penalty,
    /// `[outputs, 1 + width]`
    pub point: Matrix,
    pub iterations: u32,
    pub status: Status,
}

/// One probe's progress at its current penalty.
struct Lane {
    course: usize,
    stage: usize,
    iterations: u32,
    lowest_objective: f32,
    lowest_gap: f32,
    /// The iteration at which either of those last fell.
    last_progress: u32,
}

impl Lane {
    fn new(course: usize, stage: usize) -> Self {
        Self { course, stage, iterations: 0, lowest_objective: f32::MAX, lowest_gap: f32::MAX, last_progress: 0 }
    }

    /// Why the fit ends here, or `None` if it goes on.
    fn judge(&mut self, Assessment { objective, gap, scale }: Assessment, limits: Limits) -> Option<Status> {
        if objective < self.lowest_objective || gap < self.lowest_gap {
            self.last_progress = self.iterations;
        }
        self.lowest_objective = self.lowest_objective.min(objective);
        self.lowest_gap = self.lowest_gap.min(gap);
        if !(objective + gap).is_finite() {
            Some(Status::Diverged)
        } else if gap <= (limits.tolerance as f32 * scale).max(GAP_FLOOR) {
            Some(Status::Converged)
        } else if self.iterations - self.last_progress >= PATIENCE {
            Some(Status::Stalled)
        } else {
            (self.iterations >= limits.max_iterations).then_some(Status::MaxIterations)
        }
    }
}

/// Takes each probe of `method` along its course. `on_end` is given fits as they end, and lists the courses to cut short.
pub(super) fn follow(
    device: &Device,
    mut method: impl Method,
    courses: &[Course],
    mut on_end: impl FnMut(Vec<Solved>) -> Vec<usize>,
) -> Result<(), TrainError> {
    let mut lanes: Vec<Lane> = (0..courses.len()).map(|course| Lane::new(course, 0)).collect();
    loop {
        device.stop.check()?;
        let penalties: Vec<Penalty> = lanes.iter().map(|lane| courses[lane.course].penalties[lane.stage]).collect();
        let mut ended = Vec::new();
        for (place, (lane, assessment)) in lanes.iter_mut().zip(method.assess(&penalties)?).enumerate() {
            ended.extend(lane.judge(assessment, courses[lane.course].limits).map(|status| (place, status)));
        }
        if ended.is_empty() {
            method.iterate()?;
            lanes.iter_mut().for_each(|lane| lane.iterations += 1);
            continue;
        }

        let places: Vec<usize> = ended.iter().map(|&(place, _)| place).collect();
        let [_, outputs, columns] = method.point().dims();
        let points = device.download(method.point().select(0, device.indices(&places)))?;
        let mut solved = Vec::new();
        for ((place, status), point) in ended.into_iter().zip(points.chunks(outputs * columns)) {
            let Lane { course, stage, iterations, .. } = lanes[place];
            let point = Matrix::new(outputs, columns, point.to_vec());
            solved.push(Solved { course, stage, penalty: penalties[place], point, iterations, status });
            lanes[place] = Lane::new(course, stage + 1);
        }
        let cut_short = on_end(solved);

        let goes_on =
            |lane: &Lane| lane.stage < courses[lane.course].penalties.len() && !cut_short.contains(&lane.course);
        let kept: Vec<usize> = (0..lanes.len()).filter(|&place| goes_on(&lanes[place])).collect();
        if kept.is_empty() {
            return Ok(());
        }
        if kept.len() < lanes.len() {
            method.retain(&kept);
            lanes.retain(goes_on);
        }
    }
}
