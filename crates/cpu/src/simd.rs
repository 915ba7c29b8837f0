//! Branch-free scalar functions that the compiler turns into vector code inside [`vectorized`].

use pulp::Arch;

const LANES: usize = 16;

/// Runs `body` compiled for the widest instruction set that this processor has. Mark it `#[inline(always)]`.
#[inline(always)]
pub fn vectorized<T>(body: impl FnOnce() -> T) -> T {
    Arch::new().dispatch(body)
}

/// The name of the instruction set that [`vectorized`] uses here.
pub fn instruction_set() -> &'static str {
    match Arch::new() {
        Arch::Scalar => "no SIMD",
        #[cfg(target_arch = "x86_64")]
        Arch::V4(_) => "AVX-512",
        _ if cfg!(target_arch = "aarch64") => "NEON",
        _ => "AVX2",
    }
}

// ln 2 in two parts. The first has few enough bits that its product with an exponent is exact.
const LN_2_HIGH: f32 = 355.0 / 512.0;
const LN_2_LOW: f32 = (std::f64::consts::LN_2 - 355.0 / 512.0) as f32;

/// `exp(x)` for `x ≤ 0`. It stops falling at −50, because subnormal residuals would slow the products badly.
#[inline(always)]
pub(crate) fn exp(x: f32) -> f32 {
    // Adding 1.5 · 2²³ rounds to an integer and leaves it in the low bits.
    const ROUNDER: f32 = 12_582_912.0;
    let x = if x < -50.0 { -50.0 } else { x };
    let shifted = x.mul_add(std::f32::consts::LOG2_E, ROUNDER);
    let power = shifted - ROUNDER;
    let r = power.mul_add(-LN_2_LOW, power.mul_add(-LN_2_HIGH, x));
    let terms = [1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0];
    let series = terms.into_iter().fold(1.0f32 / 5040.0, |sum, term| sum.mul_add(r, term));
    series * f32::from_bits(shifted.to_bits().wrapping_add(127) << 23)
}

/// `ln(1 + x)` for `x ≥ −0.25`, accurate relative to the result however small that is.
#[inline(always)]
pub(crate) fn ln_1p(x: f32) -> f32 {
    // 1 + x = 2^power · (1 + fraction), with 1 + fraction between √½ and √2.
    let bits = (1.0 + x).to_bits() as i32;
    let power = (bits - std::f32::consts::FRAC_1_SQRT_2.to_bits() as i32) >> 23;
    let fraction = if power == 0 { x } else { f32::from_bits((bits - (power << 23)) as u32) - 1.0 };
    let s = fraction / (2.0 + fraction);
    let square = s * s;
    let series = 2.0 + square * (2.0 / 3.0 + square * (2.0 / 5.0 + square * (2.0 / 7.0 + square * (2.0 / 9.0))));
    power as f32 * std::f32::consts::LN_2 + s * series
}

#[inline(always)]
pub(crate) fn max(a: f32, b: f32) -> f32 {
    if a > b { a } else { b }
}

/// `Σ term(aᵢ, bᵢ)`, in an order that does not depend on the vector width.
#[inline(always)]
fn sum_pairs(a: &[f32], b: &[f32], term: impl Fn(f32, f32) -> f32) -> f32 {
    let ((a_chunks, a_rest), (b_chunks, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut lanes = [0.0; LANES];
    for (a, b) in a_chunks.iter().zip(b_chunks) {
        for lane in 0..LANES {
            lanes[lane] += term(a[lane], b[lane]);
        }
    }
    lanes.iter().sum::<f32>() + a_rest.iter().zip(b_rest).map(|(&a, &b)| term(a, b)).sum::<f32>()
}

/// `Σ aᵢ · bᵢ`
#[inline(always)]
pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    sum_pairs(a, b, |a, b| a * b)
}

/// `Σ (aᵢ − bᵢ)²`
#[inline(always)]
pub(crate) fn squared_distance(a: &[f32], b: &[f32]) -> f32 {
    sum_pairs(a, b, |a, b| (a - b) * (a - b))
}

#[inline(always)]
pub(crate) fn sum(values: &[f32]) -> f32 {
    sum_pairs(values, values, |value, _| value)
}

/// `target += scale · source`
#[inline(always)]
pub fn add_scaled(target: &mut [f32], scale: f32, source: &[f32]) {
    for (target, source) in target.iter_mut().zip(source) {
        *target += scale * source;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn worst_error(inputs: impl Iterator<Item = f32>, ours: fn(f32) -> f32, exact: fn(f64) -> f64) -> f64 {
        inputs.map(|x| (f64::from(ours(x)) / exact(x.into()) - 1.0).abs()).fold(0.0, f64::max)
    }

    #[cfg(target_arch = "aarch64")]
    #[test]
    fn arm_processors_use_neon() {
        assert_eq!(instruction_set(), "NEON");
    }

    #[test]
    fn sums_are_exact_on_integers_of_any_length() {
        for len in [0, 1, LANES - 1, LANES, 3 * LANES + 5] {
            let values: Vec<f32> = (1..=len).map(|value| value as f32).collect();
            let mut tripled = values.clone();
            let found = vectorized(
                #[inline(always)]
                || {
                    add_scaled(&mut tripled, 2.0, &values);
                    [sum(&values), dot(&tripled, &values)]
                },
            );
            assert_eq!(found, [len * (len + 1) / 2, len * (len + 1) * (2 * len + 1) / 2].map(|total| total as f32));
        }
    }

    #[test]
    fn exp_matches_f64() {
        assert!(worst_error((0..=50_000).map(|i| i as f32 / -1000.0), exp, f64::exp) < 2e-7);
        assert_eq!(exp(0.0), 1.0);
        assert_eq!(exp(-1e30), exp(-50.0));
    }

    #[test]
    fn ln_1p_matches_f64_down_to_tiny_arguments() {
        assert!(worst_error((-20_000..5_000).map(|i| 10f32.powf(i as f32 / 1000.0)), ln_1p, f64::ln_1p) < 4e-7);
    }
}
