//! From a figure's jackknife replicates to its 95% interval. `benches/coverage.py` measures how often these hold.

use crate::statistics::{standard_deviation, t_quantile};

/// The chance of a miss on each side.
const TAIL: f64 = 0.025;
/// A group that the sample missed is taken to be at chance, so half of its rows are wrong.
const TRIALS_PER_GROUP: f64 = 2.0;
/// The allowance for such groups is gone once the sample's own errors are a third of it.
const FADE: f64 = 3.0;
/// A share's standard error below this is rounding.
const ROUNDING: f64 = 1e-8;

/// A 95% interval.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "the fields are its ends")]
pub struct Interval {
    pub low: f64,
    pub high: f64,
}

/// A figure as it is reported.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Measurement {
    /// On all the rows.
    pub value: f64,
    /// `None` without replicates, or if one leaves the figure undefined.
    pub interval: Option<Interval>,
}

/// The range of a figure, which decides the scale that its interval is symmetric on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scale {
    /// Any number.
    Linear,
    /// From 0 to 1, on the logit scale.
    Share,
    /// From −1 to 1, on Fisher's scale.
    Correlation,
    /// Above 0, on the log scale.
    Positive,
    /// From 0, which it may well be, on the linear scale.
    NonNegative,
    /// Up to 1, on the log scale of what is left unexplained.
    Explained,
}

/// Kish's effective numbers: as many equal rows, or equal groups, would give a mean the same variance.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SampleSize {
    pub rows: f64,
    pub groups: f64,
}

/// A variance and its degrees of freedom.
#[derive(Clone, Copy, Debug)]
struct Variance {
    value: f64,
    freedom: f64,
}

impl Variance {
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
    size: SampleSize,
    /// Each replicate less the value.
    shifts: Vec<f32>,
}

impl Estimate {
    pub(crate) fn new(value: f64, scale: Scale, size: SampleSize, shifts: Vec<f32>) -> Self {
        Self { value, scale, size, shifts }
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
                let (low, high) = on_logit_scale(value, margin);
                let [below, above] = self.least_margins(variance);
                (low.min(value - below).max(0.0), high.max(value + above).min(1.0))
            }
            Scale::Correlation => {
                let (low, high) = on_logit_scale((1.0 + value) / 2.0, margin / 2.0);
                let least = self.margin_without_spread(variance);
                ((2.0 * low - 1.0).min(value - least).max(-1.0), (2.0 * high - 1.0).max(value + least).min(1.0))
            }
            Scale::Explained => self.explained(variance),
        };
        Some(Interval { low: low.min(value), high: high.max(value) })
    }

    /// R² divides by the labels' variance, which few groups understate. So its bias is taken out, and it has no more
    /// degrees of freedom than that variance.
    fn explained(&self, variance: Variance) -> (f64, f64) {
        let (unexplained, count) = (1.0 - self.value, self.shifts.len() as f64);
        if unexplained <= 0.0 {
            return (self.value, self.value);
        }
        let bias = (count - 1.0) * self.shifts().sum::<f64>() / count;
        let about_value = self.shifts().map(|shift| shift * shift).sum();
        let margin = Variance { value: about_value, freedom: variance.freedom.min(self.size.groups - 1.0) }.margin();
        let end = |margin: f64| 1.0 - unexplained * growth((bias + margin) / unexplained);
        (end(margin), end(-margin))
    }

    /// The paired difference from an estimate of the same jackknife.
    pub fn minus(&self, other: &Self) -> Measurement {
        self.difference(other, None)
    }

    /// The score less the mean of the controls', whose own `scores` show what another draw of them could change.
    ///
    /// An R² below 0 shows only how far a control overfits, so it counts as 0.
    pub fn selectivity(&self, controls: &Self, scores: &[f64]) -> Measurement {
        let count = scores.len() as f64;
        let draws = standard_deviation(scores).map(|sd| Variance { value: sd * sd / count, freedom: count - 1.0 });
        let Measurement { value, interval } = self.difference(controls, draws);
        let interval = draws.and(interval);
        if self.scale != Scale::Explained {
            return Measurement { value, interval };
        }
        let lower = |(a, b): (Interval, Interval)| Interval { low: a.low.min(b.low), high: a.high.min(b.high) };
        Measurement { value: value.min(self.value), interval: interval.zip(self.interval()).map(lower) }
    }

    fn difference(&self, other: &Self, further: Option<Variance>) -> Measurement {
        let value = self.value - other.value;
        let interval =
            variance(self.shifts().zip(other.shifts()).map(|(shift, other)| shift - other)).map(|variance| {
                // Each part keeps its own t (Banerjee 1961). Welch's pooled one covers too little with two controls.
                let margin = libm::hypot(variance.margin(), further.map_or(0.0, Variance::margin));
                if self.scale != Scale::Share {
                    return Interval { low: value - margin, high: value + margin };
                }
                let ([below, above], [other_below, other_above]) =
                    (self.least_margins(variance), other.least_margins(variance));
                let low = value - margin.max(below).max(other_above);
                let high = value + margin.max(above).max(other_below);
                Interval { low: low.max(-1.0), high: high.min(1.0) }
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
    }

    fn shifts(&self) -> impl ExactSizeIterator<Item = f64> + Clone {
        self.shifts.iter().map(|&shift| f64::from(shift))
    }

    /// Below and above a share. Near 0 or 1 the sample has too few errors to show how they gather in groups, so the
    /// interval allows for a kind of group that it missed.
    fn least_margins(&self, variance: Variance) -> [f64; 2] {
        let allowance = unseen_share(self.size.rows.min(TRIALS_PER_GROUP * self.size.groups));
        let least = self.margin_without_spread(variance);
        [1.0 - self.value, self.value].map(|distance| (allowance - FADE * distance).max(least))
    }

    /// If all groups agree, a row that does not may still have been missed.
    fn margin_without_spread(&self, variance: Variance) -> f64 {
        if variance.value.sqrt() < ROUNDING { unseen_share(self.size.rows) } else { 0.0 }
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

/// The largest share of which `trials` may well show no case: Clopper and Pearson's bound.
fn unseen_share(trials: f64) -> f64 {
    1.0 - libm::pow(TAIL, 1.0 / trials)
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
