//! The beta distribution's lower 2.5% point, which Clopper and Pearson's interval is made of.

/// The chance of a miss on each side of a 95% interval.
pub(crate) const TAIL: f64 = 0.025;
const MOST_STEPS: usize = 100;
const MOST_TERMS: u32 = 1000;

/// The value that a beta variable with the positive shapes `a` and `b` lies below with the chance [`TAIL`].
pub(crate) fn lower_point(a: f64, b: f64) -> f64 {
    let log_beta = libm::lgamma(a) + libm::lgamma(b) - libm::lgamma(a + b);
    // The logarithm of the distribution function is concave in the logit, so Newton's method converges from any start.
    let mut logit = libm::log(a / b) - 2.0 * (1.0 / a + 1.0 / b).sqrt();
    for _ in 0..MOST_STEPS {
        let log_share = -softplus(-logit);
        let log_rest = -softplus(logit);
        let log_density = a * log_share + b * log_rest - log_beta;
        let share = libm::exp(log_share);
        let log_below = if share < (a + 1.0) / (a + b + 2.0) {
            log_density + libm::log(continued_fraction(a, b, share) / a)
        } else {
            libm::log1p(-libm::exp(log_density) * continued_fraction(b, a, libm::exp(log_rest)) / b)
        };
        let step = (log_below - libm::log(TAIL)) * libm::exp(log_below - log_density);
        logit -= step;
        if step.abs() < 1e-7 * (1.0 + logit.abs()) {
            break;
        }
    }
    libm::exp(-softplus(-logit))
}

/// ln(1 + eˣ), without overflow.
fn softplus(x: f64) -> f64 {
    x.max(0.0) + libm::log1p(libm::exp(-x.abs()))
}

/// The fraction of the incomplete beta function (Abramowitz and Stegun, 26.5.8), by Lentz's method.
fn continued_fraction(a: f64, b: f64, x: f64) -> f64 {
    let mut numerators = 1.0;
    let mut denominators = 1.0 / (1.0 - (a + b) * x / (a + 1.0));
    let mut value = denominators;
    for m in (1..MOST_TERMS).map(f64::from) {
        let even = m * (b - m) * x / ((a + 2.0 * m - 1.0) * (a + 2.0 * m));
        let odd = -(a + m) * (a + b + m) * x / ((a + 2.0 * m) * (a + 2.0 * m + 1.0));
        let before = value;
        for term in [even, odd] {
            denominators = 1.0 / (1.0 + term * denominators);
            numerators = 1.0 + term / numerators;
            value *= numerators * denominators;
        }
        if (value / before - 1.0).abs() < 1e-10 {
            break;
        }
    }
    value
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_matches_scipy() {
        // These are from `scipy.stats.beta.ppf(0.025, a, b)`.
        for (a, b, expected) in [
            (59.0, 2.0, 9.106009499425e-01),
            (1.0, 60.0, 4.218744523420e-04),
            (14.75, 1.25, 7.541383035357e-01),
            (0.25, 15.75, 1.714579470210e-08),
            (0.6, 0.1, 4.767224237208e-02),
            (7500.0, 2501.0, 7.413910539029e-01),
            (10000000.0, 3.0, 9.999992775316e-01),
        ] {
            let found = lower_point(a, b);
            assert!((found - expected).abs() < 1e-5 * f64::min(expected, 1.0 - expected), "{a}, {b}: {found}");
        }
    }
}
