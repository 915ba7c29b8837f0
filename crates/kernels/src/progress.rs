//! How far the fits of a device have come, for a front end to show. No result depends on it.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::{Problem, rules};

/// A fit whose forward product has fewer multiplications than this ends too soon to be worth following.
const LEAST_FOLLOWED: usize = 1 << 24;
/// A fit's gap says nothing of the certificate that follows it.
const MOST_SHARE: f64 = 0.95;

/// About how many iterations a logistic fit takes at a penalty. Each tenth of it takes twice as many.
pub fn rough_iterations(l2: f64) -> f64 {
    3.0 * libm::pow(l2.clamp(1e-6, 1.0), -0.3)
}

/// Work, in thousands of multiplications of the fits' forward products.
#[derive(Debug, Default)]
pub struct Progress {
    planned: AtomicU64,
    ended: AtomicU64,
    /// The part that is done of the fits that have not ended.
    begun: AtomicU64,
}

impl Progress {
    /// Adds fits that are to come.
    pub fn plan(&self, work: u64) {
        self.planned.fetch_add(work, Ordering::Relaxed);
    }

    /// Adds a fit that has ended.
    pub fn end(&self, work: u64) {
        self.ended.fetch_add(work, Ordering::Relaxed);
    }

    /// Starts to count the work of fits that have not ended.
    pub fn begin(&self) -> Begun<'_> {
        Begun { progress: self, counted: AtomicU64::new(0) }
    }

    /// All the work that was planned.
    pub fn planned(&self) -> u64 {
        self.planned.load(Ordering::Relaxed)
    }

    /// The work that is done. It is an estimate, which can fall or pass what was planned.
    pub fn done(&self) -> u64 {
        self.ended.load(Ordering::Relaxed) + self.begun.load(Ordering::Relaxed)
    }
}

/// The work that is done of some running fits. It stops counting when it is dropped, as they end.
pub struct Begun<'a> {
    progress: &'a Progress,
    counted: AtomicU64,
}

impl Begun<'_> {
    /// Adds `work` to what is done.
    pub fn add(&self, work: u64) {
        self.counted.fetch_add(work, Ordering::Relaxed);
        self.progress.begun.fetch_add(work, Ordering::Relaxed);
    }

    /// Says how much is done in all.
    pub fn set(&self, done: u64) {
        // The sums wrap, so one addition serves a fall too.
        self.add(done.wrapping_sub(self.counted.load(Ordering::Relaxed)));
    }
}

impl Drop for Begun<'_> {
    fn drop(&mut self) {
        self.set(0);
    }
}

/// Where one lane of a stack stands.
pub(crate) struct Standing<'a> {
    pub lane: usize,
    pub problem: &'a Problem,
    pub state: &'a [f32],
}

/// One stack's part in a meter's [`Progress`], which ends with it.
pub(crate) struct Headway<'a> {
    begun: Begun<'a>,
    /// The multiplications of one output's forward product.
    output_work: usize,
    /// For each lane and penalty, the logarithm of the first gap that was seen, in tolerances.
    first_distances: HashMap<[usize; 2], f64>,
}

impl<'a> Headway<'a> {
    pub fn new(progress: &'a Progress, [rows, width]: [usize; 2]) -> Self {
        Self { begun: progress.begin(), output_work: rows * width, first_distances: HashMap::new() }
    }

    /// Takes each running fit to have come as far as its gap has towards the tolerance, on a logarithmic scale.
    pub fn report<'s>(&mut self, lanes: impl IntoIterator<Item = Standing<'s>>) {
        let mut done = 0.0;
        for Standing { lane, problem, state } in lanes {
            let work = problem.start.shape()[0] * self.output_work;
            let stage = state[rules::STAGE] as usize;
            let Some(&l2) = problem.penalties.get(stage).filter(|_| work >= LEAST_FOLLOWED) else { continue };
            let Some(distance) = rules::gap_in_tolerances(state) else { continue };
            let distance = libm::log(f64::from(distance).max(1.0));
            let first = *self.first_distances.entry([lane, stage]).or_insert(distance);
            let share = if distance < first { 1.0 - distance / first } else { 0.0 };
            let share = share.max(rules::share_of_iterations(state).into()).min(MOST_SHARE);
            done += share * rough_iterations(l2.into()) * work as f64 / 1e3;
        }
        self.begun.set(done as u64);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Matrix;

    #[test]
    fn a_fit_counts_as_its_gap_closes_and_no_longer_once_its_stack_has_ended() {
        let problem = Problem {
            labels: Vec::new(),
            row_weights: Vec::new(),
            classes: 100,
            start: Matrix::zeros(100, 1),
            prior_loss: 5.0,
            penalties: vec![1.0],
            tolerance: 1e-4,
            max_iterations: 1000,
        };
        let progress = Progress::default();
        let mut headway = Headway::new(&progress, [10_000, 100]);
        let mut state = rules::initial_state(&problem);
        state[rules::LOSS] = 1.0;
        let shares = [1.0, 1e-1, 1e-2, 1e-3].map(|gap: f32| {
            rules::judge(&mut state, 0.0, -2.0 * gap, 0.0);
            headway.report([Standing { lane: 0, problem: &problem, state: &state }]);
            (100.0 * progress.done() as f64 / (rough_iterations(1.0) * 1e5)).round()
        });
        assert_eq!(shares, [0.0, 25.0, 50.0, 75.0]);
        drop(headway);
        assert_eq!(progress.done(), 0);
    }
}
