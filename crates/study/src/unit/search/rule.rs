//! When a label set goes on along a path of penalties. It reads only that set's own validation scores.

use std::ops::Range;

use analysis::LabelSpace;
use results::store::ValidationScore;

/// A change is clear if the validation rows' log-likelihood moves by this many nats, times the root of the outputs.
/// A few strong components move it by less by chance, long before any penalty lets the weak ones be read.
const CLEAR_NATS: f64 = 2.0;
/// A gain below this share of a clear one may be rounding.
const NEGLIGIBLE_SHARE: f64 = 1e-4;
/// A squared error below this share of the values' variance is as good as none.
const PERFECT_SHARE: f64 = 1e-4;

/// The scores of neighbouring penalties, the strongest first. A fit that diverged has none.
pub(super) type Scores<'a> = &'a [Option<ValidationScore>];

/// What makes a change of the validation loss clear, for one task.
#[derive(Clone, Copy)]
pub(super) struct Margin<'a> {
    pub space: &'a LabelSpace,
    /// The validation rows that have a label.
    pub rows: usize,
}

impl Margin<'_> {
    /// What going from the loss `from` to the loss `to` gains, where 1 is the least clear gain.
    fn gain(self, from: f64, to: f64) -> f64 {
        let outputs = self.space.outputs() as f64;
        let per_row = match self.space {
            LabelSpace::Classes { .. } | LabelSpace::Trees(_) => from - to,
            // The loss is the mean over the tags.
            LabelSpace::Tags(_) => outputs * (from - to),
            // This is the likelihood of normal errors.
            LabelSpace::Values(values) => {
                let floor = PERFECT_SHARE * values.scales.iter().map(|scale| 0.5 * scale * scale).sum::<f64>();
                0.5 * outputs * libm::log((from + floor) / (to + floor))
            }
        };
        per_row * self.rows as f64 / (CLEAR_NATS * outputs.sqrt())
    }

    /// Whether the loss at `end` is clearly above the lowest of the `others`.
    fn has_risen(self, end: ValidationScore, others: Scores) -> bool {
        others.iter().flatten().any(|other| self.gain(end.loss, other.loss) > 1.0)
    }

    /// Whether the last step gained clearly, or else far more than the step before it.
    fn gains(self, scores: Scores) -> bool {
        let mut inwards = scores.iter().rev().copied();
        let mut next_loss = || Some(inwards.next()??.loss);
        let (Some(end), Some(second)) = (next_loss(), next_loss()) else { return false };
        let gain = self.gain(second, end);
        let has_grown = next_loss().is_some_and(|third| gain > 2.0 * self.gain(third, second).abs());
        gain > 1.0 || (has_grown && gain > NEGLIGIBLE_SHARE)
    }
}

/// One path of penalties. Its settings are numbered as in the whole grid.
pub(super) struct Rule<'a> {
    pub all: Range<usize>,
    /// The settings that the study lists. A search begins at the first.
    pub listed: Range<usize>,
    pub margin: Margin<'a>,
}

impl Rule<'_> {
    /// Whether a search that has these `scores` from the setting `first` on tries a weaker penalty.
    pub fn goes_weaker(&self, first: usize, scores: Scores) -> bool {
        let next = first + scores.len();
        let Some((&last, earlier)) = scores.split_last() else { return true };
        let has_got_worse = match last {
            None => earlier.iter().any(Option::is_some),
            Some(last) => {
                self.margin.has_risen(last, earlier) && earlier.iter().flatten().any(|other| other.cost <= last.cost)
            }
        };
        let may_go_on = next < self.listed.end || (next < self.all.end && self.margin.gains(scores));
        may_go_on && !has_got_worse
    }

    /// Whether it tries a stronger one. Those lead to the intercepts alone, so none is needed once the loss is theirs.
    ///
    /// `plain_loss` gives that loss, unless the strongest fit has learnt too much to be near them.
    pub fn goes_stronger(&self, first: usize, scores: Scores, plain_loss: impl FnOnce() -> Option<f64>) -> bool {
        let Some(&Some(end)) = scores.first() else { return false };
        first > self.all.start
            && !self.margin.has_risen(end, scores)
            && plain_loss().is_none_or(|loss| self.margin.gain(end.loss, loss).abs() > 1.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SPACE: LabelSpace = LabelSpace::Classes { count: 2, balance: false };

    /// With 200 rows, a change of 0.01 in the loss is just clear.
    fn rule() -> Rule<'static> {
        Rule { all: 0..8, listed: 2..6, margin: Margin { space: &SPACE, rows: 200 } }
    }

    fn scores(losses: &[f64]) -> Vec<Option<ValidationScore>> {
        losses
            .iter()
            .map(|&loss| loss.is_finite().then_some(ValidationScore { loss, primary: None, cost: loss }))
            .collect()
    }

    #[test]
    fn the_weak_end_goes_on_past_a_bump_and_while_it_gains() {
        for (losses, expected) in [
            (&[0.6, 0.605][..], true),
            (&[0.6, 0.606, 0.612], false),
            (&[0.6, f64::NAN], false),
            (&[f64::NAN, 0.6], true),
            (&[0.6, 0.5, 0.4, 0.38], true),
            (&[0.6, 0.5, 0.4, 0.395], false),
            (&[0.6, 0.6001, 0.6, 0.599], true),
            (&[0.6, 0.6, 0.6, 0.5999999], false),
            (&[0.6, 0.5, 0.4, 0.3, 0.2, 0.1], false),
        ] {
            assert_eq!(rule().goes_weaker(2, &scores(losses)), expected, "{losses:?}");
        }
    }

    #[test]
    fn the_strong_end_goes_on_until_it_is_worse_or_as_good_as_the_intercepts() {
        for (first, losses, expected) in [
            (2, &[0.8, 0.9][..], true),
            (2, &[0.5, 0.5, 0.5], true),
            (2, &[0.695, 0.9], false),
            (2, &[0.6, 0.62, 0.3], false),
            (0, &[0.8, 0.9], false),
        ] {
            assert_eq!(rule().goes_stronger(first, &scores(losses), || Some(0.69)), expected, "{losses:?}");
        }
        assert!(rule().goes_stronger(2, &scores(&[0.695, 0.9]), || None));
    }
}
