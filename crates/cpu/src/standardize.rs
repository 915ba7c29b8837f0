//! The passes over one row that standardising takes. They work in `f64`, so a large mean costs no digits.

use crate::simd::vectorized;

/// Fills `out` from the start of `values`.
pub fn widen<T: Copy + Into<f64>>(values: &[T], out: &mut [f64]) {
    vectorized(
        #[inline(always)]
        || out.iter_mut().zip(values).for_each(|(out, &value)| *out = value.into()),
    );
}

/// Adds `weight` times each value's offset from `origin` to `sums`, and times its square to `squares`.
pub fn add_moments([sums, squares]: [&mut [f64]; 2], values: &[f64], origin: &[f64], weight: f64) {
    vectorized(
        #[inline(always)]
        || {
            for ((sum, square), (value, origin)) in sums.iter_mut().zip(squares).zip(values.iter().zip(origin)) {
                *sum += weight * (value - origin);
                *square += weight * (value - origin) * (value - origin);
            }
        },
    );
}

/// `out = (values − mean) · factor`
pub fn scale(values: &[f64], mean: &[f64], factor: &[f64], out: &mut [f32]) {
    vectorized(
        #[inline(always)]
        || {
            for ((out, value), (mean, factor)) in out.iter_mut().zip(values).zip(mean.iter().zip(factor)) {
                *out = ((value - mean) * factor) as f32;
            }
        },
    );
}

/// The largest `|values − centres| · factors`, in `f32`.
pub fn peak(values: &[f32], centres: &[f32], factors: &[f32]) -> f32 {
    // Sizes are in the order of their bits, whose maximum the compiler can take in any order.
    let bits = |((value, centre), factor): ((&f32, &f32), &f32)| ((value - centre) * factor).abs().to_bits();
    f32::from_bits(vectorized(
        #[inline(always)]
        || values.iter().zip(centres).zip(factors).map(bits).fold(0, u32::max),
    ))
}
