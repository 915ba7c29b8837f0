//! From a figure's jackknife replicates to its 95% interval. `benches/coverage.py` measures how often these hold.

use serde::{Deserialize, Serialize};

use crate::Interval;
use crate::share::{Sample, clopper_pearson, unseen_share};
use crate::statistics::{mean, standard_deviation, t_quantile};

/// A share's standard error below this is rounding.
const ROUNDING: f64 = 1e-8;

/// A figure as it is reported.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub struct Measurement {
    /// On all the rows.
    pub value: f64,
    /// `None` without replicates, or if one leaves the figure undefined.
    pub interval: Option<Interval>,
}

impl Measurement {
    /// The value and both ends after an increasing `change`.
    fn map(self, change: impl Fn(f64) -> f64) -> Self {
        let interval = self.interval.map(|Interval { low, high }| Interval { low: change(low), high: change(high) });
        Self { value: change(self.value), interval }
    }
}

/// The range of a figure, which decides the shape of its interval.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scale {
    /// Any number.
    Linear,
    /// From 0 to 1, by a beta distribution.
    Share,
    /// From −1 to 1, as the share that lies as far from 0 towards 1.
    SignedShare,
    /// From −1 to 1, on Fisher's scale.
    Correlation,
    /// Above 0, on the log scale.
    Positive,
    /// From 0, which it may well be, on the linear scale.
    NonNegative,
    /// Up to 1, on the log scale of what is left unexplained.
    Explained,
}

impl Scale {
    fn range(self) -> Interval {
        let (low, high) = match self {
            Self::Linear => (f64::NEG_INFINITY, f64::INFINITY),
            Self::Share => (0.0, 1.0),
            Self::Correlation | Self::SignedShare => (-1.0, 1.0),
            Self::Positive | Self::NonNegative => (0.0, f64::INFINITY),
            Self::Explained => (f64::NEG_INFINITY, 1.0),
        };
        Interval { low, high }
    }
}

/// A variance and its degrees of freedom.
#[derive(Clone, Copy, Debug)]
struct Variance {
    value: f64,
    freedom: f64,
}

impl Variance {
    /// The variance of the mean of independent `draws`, if there are two.
    fn of_mean(draws: &[f64]) -> Option<Self> {
        let count = draws.len() as f64;
        standard_deviation(draws).map(|sd| Self { value: sd * sd / count, freedom: count - 1.0 })
    }

    fn margin(self) -> f64 {
        t_quantile(self.freedom) * self.value.sqrt()
    }
}

/// A figure with its replicates, which paired differences need.
#[derive(Clone, Debug)]
pub struct Estimate {
    /// On all the rows.
    pub value: f64,
    scale: Scale,
    sample: Sample,
    /// Each replicate less the value.
    shifts: Vec<f32>,
    is_biased: bool,
}

impl Estimate {
    pub(crate) fn new(value: f64, scale: Scale, sample: Sample, shifts: Vec<f32>) -> Self {
        Self { value, scale, sample, shifts, is_biased: false }
    }

    /// Marks a share or a correlation that is a mean of many ratios. Their errors cancel but their biases do not, so
    /// its interval also spans that of the value less the jackknife's bias.
    pub(crate) fn allowing_for_bias(self) -> Self {
        Self { is_biased: true, ..self }
    }

    fn bias(&self) -> f64 {
        let count = self.shifts.len() as f64;
        (count - 1.0) * self.shifts().sum::<f64>() / count
    }

    /// A signed share as the share that it stands for.
    fn unsigned(&self) -> Self {
        let shifts = self.shifts.iter().map(|shift| shift / 2.0).collect();
        Self { value: (1.0 + self.value) / 2.0, scale: Scale::Share, shifts, ..*self }
    }

    /// The mean of `parts` of one jackknife, each with its rows. Together they are worth `gain` times one of them.
    pub(crate) fn mean_of(parts: &[(&Self, usize)], gain: f64) -> Self {
        let rows: usize = parts.iter().map(|(_, rows)| rows).sum();
        let weighted = || parts.iter().map(|&(part, of_part)| (part, of_part as f64 / rows as f64));
        let shift = |replicate: usize| {
            weighted().map(|(part, weight)| weight * f64::from(part.shifts[replicate])).sum::<f64>() as f32
        };
        let replicates = parts.iter().map(|(part, _)| part.shifts.len()).min().unwrap_or(0);
        let samples = Vec::from_iter(weighted().map(|(part, weight)| (part.sample, weight)));
        // A sum of weights may miss 1 by rounding, and a perfect score must stay perfect.
        let first = parts[0].0;
        Self {
            value: first.value + weighted().map(|(part, weight)| weight * (part.value - first.value)).sum::<f64>(),
            scale: first.scale,
            is_biased: first.is_biased,
            sample: Sample::mean_of(&samples, gain),
            shifts: (0..replicates).map(shift).collect(),
        }
    }

    /// The figure without its replicates.
    pub fn measurement(&self) -> Measurement {
        Measurement { value: self.value, interval: self.interval() }
    }

    /// `None` without replicates, or if one leaves the figure undefined.
    pub fn interval(&self) -> Option<Interval> {
        let (value, variance) = (self.value, variance(self.shifts())?);
        let margin = variance.margin();
        let (low, high) = match self.scale {
            Scale::Linear => (value - margin, value + margin),
            Scale::NonNegative => ((value - margin).max(0.0), value + margin),
            Scale::Positive => on_log_scale(value, margin),
            Scale::Share => {
                let Interval { low, high } = self.sample.interval(value, variance.value);
                (low, high)
            }
            Scale::SignedShare => {
                let Interval { low, high } = self.unsigned().measurement().map(|share| 2.0 * share - 1.0).interval?;
                (low, high)
            }
            Scale::Correlation => {
                let share = (1.0 + value) / 2.0;
                let (low, high) = on_logit_scale(share, margin / 2.0);
                let widest = clopper_pearson(share, self.sample.fewest_trials);
                let [low, high] = [low.max(widest.low), high.min(widest.high)].map(|end| 2.0 * end - 1.0);
                let least = self.margin_without_spread(variance);
                (low.min(value - least).max(-1.0), high.max(value + least).min(1.0))
            }
            Scale::Explained => self.explained(variance),
        };
        let interval = Interval { low: low.min(value), high: high.max(value) };
        Some(if self.is_biased { spanning_bias(interval, self.bias(), self.scale.range().low) } else { interval })
    }

    /// R² divides by the labels' variance, which few groups understate. So its bias is taken out, and it has no more
    /// degrees of freedom than that variance. Many outputs shrink the margin and not the bias, so each side keeps at
    /// least half of its margin.
    fn explained(&self, variance: Variance) -> (f64, f64) {
        let unexplained = 1.0 - self.value;
        if unexplained <= 0.0 {
            return (self.value, self.value);
        }
        let bias = self.bias();
        let about_value = self.shifts().map(|shift| shift * shift).sum();
        let margin =
            Variance { value: about_value, freedom: variance.freedom.min(self.sample.size.groups - 1.0) }.margin();
        let end = |margin: f64| 1.0 - unexplained * growth(margin / unexplained);
        (end((bias + margin).max(margin / 2.0)), end((bias - margin).min(-margin / 2.0)))
    }

    /// The paired difference from an estimate of the same jackknife.
    pub fn minus(&self, other: &Self) -> Measurement {
        if self.scale == Scale::SignedShare {
            return self.unsigned().minus(&other.unsigned()).map(|difference| 2.0 * difference);
        }
        let Measurement { value, interval } = self.difference(other, None);
        let widened = |ends| if self.is_biased { spanning_bias(ends, self.bias() - other.bias(), -1.0) } else { ends };
        Measurement { value, interval: interval.map(widened) }
    }

    /// The score less the mean of the controls', whose own `scores` show what another draw of them could change.
    ///
    /// An R² below 0 shows only how far a control overfits, so it counts as 0.
    pub fn selectivity(&self, controls: &Self, scores: &[f64]) -> Measurement {
        let draws = Variance::of_mean(scores);
        let Measurement { value, interval } = self.difference(controls, draws);
        let interval = draws.and(interval);
        if self.scale != Scale::Explained {
            return Measurement { value, interval };
        }
        let lower = |(a, b): (Interval, Interval)| Interval { low: a.low.min(b.low), high: a.high.min(b.high) };
        Measurement { value: value.min(self.value), interval: interval.zip(self.interval()).map(lower) }
    }

    /// The score less the mean of the controls' `scores`, where their parts in each row are not known.
    ///
    /// There is none without scores, and no interval without two.
    pub fn lead_over(&self, scores: &[f64]) -> Option<Measurement> {
        let value = self.value - mean(scores)?;
        let interval = self.interval().zip(Variance::of_mean(scores)).map(|(ends, draws)| {
            let low = value - libm::hypot(self.value - ends.low, draws.margin());
            let high = value + libm::hypot(ends.high - self.value, draws.margin());
            Interval { low: low.max(-1.0), high: high.min(1.0) }
        });
        Some(Measurement { value, interval })
    }

    /// The mean of the estimates of one jackknife, each of a probe that was fitted to an independent draw of rows.
    ///
    /// Its interval adds the variance of the draws to that of the test groups, so it needs two draws.
    pub(crate) fn over_draws(draws: &[&Self]) -> Measurement {
        let count = draws.len() as f64;
        let values: Vec<f64> = draws.iter().map(|draw| draw.value).collect();
        let value = values.iter().sum::<f64>() / count;
        let shift = |replicate: usize| {
            let shifts =
                draws.iter().map(|draw| draw.shifts.get(replicate).map_or(f64::NAN, |&shift| f64::from(shift)));
            (shifts.sum::<f64>() / count) as f32
        };
        let Self { scale, mut sample, ref shifts, is_biased, .. } = *draws[0];
        // A row is right in some draws and wrong in others, so it may vary less than one trial does.
        sample.most_trials = draws.iter().map(|draw| draw.sample.most_trials).sum();
        let of_groups =
            Self { value, scale, sample, is_biased, shifts: (0..shifts.len()).map(shift).collect() }.interval();
        let interval = of_groups.zip(Variance::of_mean(&values)).map(|(ends, of_draws)| Interval {
            low: (value - libm::hypot(value - ends.low, of_draws.margin())).max(scale.range().low),
            high: (value + libm::hypot(ends.high - value, of_draws.margin())).min(scale.range().high),
        });
        Measurement { value, interval }
    }

    fn difference(&self, other: &Self, further: Option<Variance>) -> Measurement {
        let value = self.value - other.value;
        let shifts = self.shifts().zip(other.shifts()).map(|(shift, other)| shift - other);
        // Each part keeps its own t (Banerjee 1961). Welch's pooled one covers too little with two controls.
        let with_further = |margin: f64| libm::hypot(margin, further.map_or(0.0, Variance::margin));
        let interval = variance(shifts).and_then(|variance| {
            let margin = with_further(variance.margin());
            if self.scale != Scale::Share {
                return Some(Interval { low: value - margin, high: value + margin });
            }
            let [below, above] = self.least_margins(variance);
            let [other_below, other_above] = other.least_margins(variance);
            // A difference of shares reaches no further than their own intervals allow.
            let ends = self.interval()?;
            let other_ends = other.interval()?;
            let most_below = with_further(value - (ends.low - other_ends.high));
            let most_above = with_further((ends.high - other_ends.low) - value);
            let low = value - margin.max(below).max(other_above).min(most_below);
            let high = value + margin.max(above).max(other_below).min(most_above);
            Some(Interval { low: low.max(-1.0), high: high.min(1.0) })
        });
        Measurement { value, interval }
    }

    /// Turned so that its value is not below 0.
    pub(crate) fn magnitude(&self) -> Self {
        let sign = self.value.signum();
        let shifts = self.shifts.iter().map(|shift| sign as f32 * shift).collect();
        Self { value: sign * self.value, shifts, ..*self }
    }

    pub(crate) fn standard_error(&self) -> Option<f64> {
        variance(self.shifts()).map(|variance| variance.value.sqrt())
    }

    /// Spreads the replicates about their mean.
    pub(crate) fn scale_variance(&mut self, factor: f64) {
        let centre = self.shifts().sum::<f64>() / self.shifts.len() as f64;
        for shift in &mut self.shifts {
            *shift = (centre + factor.sqrt() * (f64::from(*shift) - centre)) as f32;
        }
        self.sample.fewest_trials /= factor;
        self.sample.most_trials /= factor;
    }

    fn shifts(&self) -> impl ExactSizeIterator<Item = f64> + Clone {
        self.shifts.iter().map(|&shift| f64::from(shift))
    }

    /// The least that this share adds below and above a difference.
    fn least_margins(&self, variance: Variance) -> [f64; 2] {
        let least = self.margin_without_spread(variance);
        [self.value, 1.0 - self.value].map(|share| self.sample.allowance(share).max(least))
    }

    /// If all groups agree, a row that does not may still have been missed.
    fn margin_without_spread(&self, variance: Variance) -> f64 {
        if variance.value.sqrt() < ROUNDING { unseen_share(self.sample.size.rows) } else { 0.0 }
    }
}

/// The jackknife's. Its degrees of freedom are Satterthwaite's, so they are few where few groups make most of it.
fn variance(shifts: impl ExactSizeIterator<Item = f64> + Clone) -> Option<Variance> {
    let count = shifts.len() as f64;
    let centre = Some(shifts.clone().sum::<f64>() / count).filter(|centre| centre.is_finite())?;
    let squares = shifts.map(|shift| (shift - centre).powi(2));
    let (sum, fourths) = (squares.clone().sum::<f64>(), squares.map(|square| square * square).sum::<f64>());
    Some(Variance { value: sum * (count - 1.0) / count, freedom: (2.0 * sum * sum / fourths).min(count - 1.0) })
}

/// Stretches `interval` on the side that the jackknife's `bias` points away from, though not past `least` or 1.
fn spanning_bias(Interval { low, high }: Interval, bias: f64, least: f64) -> Interval {
    // The jackknife finds all of a bias that falls as 1/n. With few rows a class it falls as 1/√n, and half is found.
    let bias = 2.0 * bias;
    Interval { low: low.min((low - bias).max(least)), high: high.max((high - bias).min(1.0)) }
}

/// Close to `exp`, as in the score interval of a Poisson mean. It grows only as the square, so a wild margin stays finite.
fn growth(relative_margin: f64) -> f64 {
    libm::exp(2.0 * libm::asinh(relative_margin / 2.0))
}

fn on_log_scale(value: f64, margin: f64) -> (f64, f64) {
    let factor = if value > 0.0 { growth(margin / value) } else { 1.0 };
    (value / factor, value * factor)
}

fn on_logit_scale(share: f64, margin: f64) -> (f64, f64) {
    let slope = share * (1.0 - share);
    if slope < 1e-12 {
        return (share, share);
    }
    let end = |margin: f64| 1.0 / (1.0 + (1.0 - share) / share * libm::exp(-margin / slope));
    (end(-margin), end(margin))
}
