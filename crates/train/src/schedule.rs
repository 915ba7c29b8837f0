//! Minibatch sizes, when to look at the validation rows, and when to slow down and stop.

use kernels::Status;
use rand::RngExt;
use rand::seq::SliceRandom;

use crate::pacing::{Check, Pacing};
use crate::{Job, Streams, Tokens};

/// Few rows need small batches, to get several steps from an epoch. Above the largest, products are no faster.
const BATCH_ROWS: (usize, usize) = (32, 512);
const BATCHES_PER_EPOCH: usize = 32;
/// On many rows a probe can be done within an epoch or two, so checks do not wait for its end.
const MOST_STEPS_UNCHECKED: u32 = 250;
/// Steps without progress before the learning rate is halved, and the halving in a row at which training ends.
const PATIENCE: u32 = 50;
const HALVINGS: u32 = 4;
/// Progress is a fall by this share of the loss, plus a tenth as much of the initial loss, so that it ends near 0.
const PROGRESS: f32 = 1e-3;
/// A network can sit at its initial loss for many epochs before it finds a feature such as a parity. While its loss has
/// been no lower than the first share of that, and is no higher than the second, it keeps its rate.
const PLATEAU: (f32, f32) = (0.9, 1.5);
/// A network on a plateau waits for at most this many epochs, and at most `PLATEAU_STEPS` steps.
const PLATEAU_EPOCHS: u32 = 100;
const PLATEAU_STEPS: u32 = 4000;
/// Overfitting does not raise a loss by this factor.
const EXPLOSION: f32 = 100.0;

/// A minibatch of sequences has about so many tokens at most, unless that leaves fewer sequences than the second.
const BATCH_TOKENS: (usize, usize) = (16_384, 8);

/// Probes of tokens keep a running mean of their outputs, in which the latest minibatch has this share.
pub(crate) const CENTRE_MOMENTUM: f32 = 0.25;

/// How long a probe may go without progress.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Patience {
    steps: u32,
    halvings: u32,
    /// The step until which a plateau at the initial loss is waited out.
    pub plateau: u32,
    /// The step from which a probe on that plateau counts as stuck.
    stuck: u32,
}

/// A step on sequences sees many tokens, so their probes overfit within a few epochs and need not wait as long.
const TOKEN_PATIENCE: Patience = Patience { steps: 15, halvings: 3, plateau: 600, stuck: 60 };
/// A probe of tokens that is stuck learns its training sequences by heart, until no error is left to point to the telling
/// token. So its weights decay this many times faster, up to the second value.
const STUCK_DECAY: (f32, f32) = (10.0, 1.0);

#[derive(Clone, Copy)]
pub(crate) struct Schedule {
    pub batch: usize,
    /// Steps in an epoch. The rows left over sit that epoch out, so that every step has one shape.
    pub epoch: u32,
    pub patience: Patience,
}

impl Schedule {
    pub fn new(rows: usize) -> Self {
        let batch = (1 << (rows / BATCHES_PER_EPOCH).max(1).ilog2()).clamp(BATCH_ROWS.0, BATCH_ROWS.1).min(rows);
        let epoch = (rows / batch) as u32;
        let plateau = (PLATEAU_EPOCHS * epoch).min(PLATEAU_STEPS);
        Self { batch, epoch, patience: Patience { steps: PATIENCE, halvings: HALVINGS, plateau, stuck: u32::MAX } }
    }

    /// Makes the schedule for this many sequences, which have this many tokens together.
    pub fn of_sequences(sequences: usize, tokens: usize) -> Self {
        let batch = Self::new(sequences).batch.min((BATCH_TOKENS.0 * sequences / tokens).max(BATCH_TOKENS.1));
        let epoch = (sequences / batch) as u32;
        let plateau = (PLATEAU_EPOCHS * epoch).min(TOKEN_PATIENCE.plateau);
        Self { batch, epoch, patience: Patience { plateau, ..TOKEN_PATIENCE } }
    }

    /// Makes the schedule for the training rows of `job`.
    pub fn of(job: Job, reads_tokens: bool) -> Self {
        let lengths = job.train.iter().map(|&row| Tokens::of(job.sources[0]).span(row).len());
        if reads_tokens { Self::of_sequences(job.train.len(), lengths.sum()) } else { Self::new(job.train.len()) }
    }

    /// The places of the rows of `step`. Steps must come in order, since each epoch shuffles `order` again.
    pub fn rows_of<'a>(&self, step: u32, order: &'a mut [usize], streams: Streams) -> &'a [usize] {
        let epoch = step / self.epoch;
        let within = (step % self.epoch) as usize;
        if within == 0 {
            order.shuffle(&mut streams("minibatches", epoch.into()));
        }
        &order[within * self.batch..][..self.batch]
    }

    /// Few rows can be overfitted within a few steps, so early checks are close. Later ones would cost more than the
    /// steps between them.
    pub fn check_after(&self, step: u32) -> u32 {
        step + self.epoch.max(step / 4).min(self.epoch.clamp(self.patience.steps, MOST_STEPS_UNCHECKED))
    }
}

/// The uniform numbers that decide which units of the hidden layer at `depth`, from 1, are dropped at a `step`.
///
/// All probes share them. They are drawn on the host, because Burn's own seed is the whole process's.
pub(crate) fn dropout_noise(streams: Streams, step: u32, depth: u32, len: usize) -> Vec<f32> {
    let mut random = streams("dropout", u64::from(depth) << 32 | u64::from(step));
    (0..len).map(|_| random.random()).collect()
}

/// The most tokens of a minibatch, given the `lengths` of the training sequences and of the validation sequences.
pub fn batch_tokens(train: &[usize], val: &[usize]) -> usize {
    let mut lengths = [train, val].concat();
    lengths.sort_unstable();
    lengths.iter().rev().take(Schedule::of_sequences(train.len(), train.iter().sum()).batch).sum()
}

/// What one probe's validation losses have been.
#[derive(Clone, Debug)]
pub(crate) struct Watch {
    initial: f32,
    pub best: f32,
    patience: Patience,
    /// The loss at the last progress, and the step of that or of the last halving.
    mark: f32,
    waiting_since: u32,
    idle_halvings: u32,
    halvings: i32,
    pub steps: u32,
    /// Why the probe's training ended, or `None` while it goes on.
    pub verdict: Option<Status>,
    /// Every check so far, and how many there were at the best loss.
    checks: Vec<Check>,
    best_checks: usize,
    /// An earlier fit's pacing, if that is followed in place of the losses.
    followed: Option<Pacing>,
}

impl Watch {
    pub fn new(patience: Patience) -> Self {
        Self {
            initial: 0.0,
            best: 0.0,
            patience,
            mark: 0.0,
            waiting_since: 0,
            idle_halvings: 0,
            halvings: 0,
            steps: 0,
            verdict: None,
            checks: Vec::new(),
            best_checks: 0,
            followed: None,
        }
    }

    /// A watch that trains as an earlier fit was trained, for as many steps, and takes the last weights for the best.
    pub fn following(self, pacing: Option<&Pacing>) -> Self {
        Self { followed: pacing.cloned(), ..self }
    }

    /// The course of its training up to the best loss.
    pub fn pacing(&self) -> Pacing {
        self.followed.clone().unwrap_or_else(|| Pacing(self.checks[..self.best_checks].into()))
    }

    /// What the initial learning rate is multiplied by.
    pub fn pace(&self) -> f32 {
        if self.verdict.is_some() { 0.0 } else { 0.5f32.powi(self.halvings) }
    }

    /// The weight decay for now, given the `usual` one.
    pub fn decay(&self, usual: f32) -> f32 {
        let is_stuck = self.checks.last().is_some_and(|check| check.is_stuck);
        if is_stuck { usual.max((STUCK_DECAY.0 * usual).min(STUCK_DECAY.1)) } else { usual }
    }

    fn is_on_plateau(&self) -> bool {
        self.steps < self.patience.plateau && self.best > PLATEAU.0 * self.initial
    }

    /// Takes note of the loss after `step` steps, and says whether it is the best so far.
    pub fn observe(&mut self, step: u32, loss: f32, max_steps: u32) -> bool {
        if step == 0 {
            (self.initial, self.best, self.mark) = (loss, loss, loss);
        }
        if let Some(pacing) = &self.followed {
            self.follow(Check { step, ..pacing.at(step) }, loss, pacing.steps());
            return step > 0;
        }
        let is_best = loss < self.best;
        self.best = self.best.min(loss);
        self.steps = step;
        if loss < self.mark - PROGRESS * (self.mark + 0.1 * self.initial) {
            (self.mark, self.waiting_since, self.idle_halvings) = (loss, step, 0);
        } else if self.is_on_plateau() && loss < PLATEAU.1 * self.initial {
            self.waiting_since = step;
        } else if step - self.waiting_since >= self.patience.steps {
            (self.waiting_since, self.idle_halvings, self.halvings) = (step, self.idle_halvings + 1, self.halvings + 1);
        }
        self.verdict = if self.has_exploded(loss) {
            Some(Status::Diverged)
        } else if self.idle_halvings >= self.patience.halvings {
            Some(Status::EarlyStopped)
        } else {
            (step >= max_steps).then_some(Status::MaxIterations)
        };
        let is_stuck = step >= self.patience.stuck && self.is_on_plateau();
        self.checks.push(Check { step, halvings: self.halvings, is_stuck });
        if is_best {
            self.best_checks = self.checks.len();
        }
        is_best
    }

    fn follow(&mut self, check: Check, loss: f32, last_step: u32) {
        self.best = loss;
        self.steps = check.step;
        self.halvings = check.halvings;
        self.checks.push(check);
        let is_over = check.step >= last_step;
        self.verdict =
            if self.has_exploded(loss) { Some(Status::Diverged) } else { is_over.then_some(Status::EarlyStopped) };
    }

    fn has_exploded(&self, loss: f32) -> bool {
        !loss.is_finite() || loss > EXPLOSION * self.initial.max(1.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn batches_and_checks_follow_the_rows() {
        let of = |rows| Schedule::new(rows);
        assert_eq!(
            [1, 20, 500, 5000, 500_000].map(|rows| (of(rows).batch, of(rows).epoch)),
            [(1, 1), (20, 1), (32, 15), (128, 39), (512, 976)]
        );
        assert_eq!([0, 100, 1000].map(|step| of(20).check_after(step)), [1, 125, 1050]);
        assert_eq!(of(500_000).check_after(0), 250);
    }

    #[test]
    fn a_probe_of_tokens_waits_out_its_first_plateau_under_a_stronger_decay() {
        let mut watch = Watch::new(Schedule::of_sequences(600, 60_000).patience);
        let seen = [(0, 1.0), (30, 1.1), (60, 1.2), (500, 1.2), (520, 0.8)].map(|(step, loss)| {
            watch.observe(step, loss, 1000);
            (watch.pace(), watch.decay(0.1))
        });
        assert_eq!(seen, [(1.0, 0.1), (1.0, 0.1), (1.0, 1.0), (1.0, 1.0), (1.0, 0.1)]);
    }

    #[test]
    fn a_watch_that_follows_a_pacing_halves_and_ends_where_the_earlier_one_did_best() {
        let patience = Patience { plateau: 0, ..Schedule::new(1).patience };
        let mut earlier = Watch::new(patience);
        for (step, loss) in (0..).step_by(50).zip([1.0, 0.5, 0.6, 0.4, 0.5, 0.5]) {
            earlier.observe(step, loss, 1000);
        }
        let mut watch = Watch::new(patience).following(Some(&earlier.pacing()));
        let seen = [(0, 1.0), (60, 2.0), (120, 0.1), (150, 3.0)];
        let seen = seen.map(|(step, loss)| (watch.observe(step, loss, 150), watch.pace()));
        assert_eq!(seen, [(false, 1.0), (true, 1.0), (true, 0.5), (true, 0.0)]);
        assert_eq!(watch.verdict, Some(Status::EarlyStopped));
    }

    #[test]
    fn progress_resets_the_wait_and_four_idle_halvings_end_it() {
        let mut watch = Watch::new(Patience { plateau: 0, ..Schedule::new(1).patience });
        let seen = [1.0, 0.5, 0.6, 0.4, 0.3999, 0.5, 0.5, 0.5]
            .iter()
            .zip((0..).step_by(50))
            .map(|(&loss, step)| (watch.observe(step, loss, 1000), watch.pace()));
        let expected = [
            (false, 1.0),
            (true, 1.0),
            (false, 0.5),
            (true, 0.5),
            (true, 0.25),
            (false, 0.125),
            (false, 0.0625),
            (false, 0.0),
        ];
        assert_eq!(seen.collect::<Vec<_>>(), expected);
        assert_eq!(watch.verdict, Some(Status::EarlyStopped));
    }
}
