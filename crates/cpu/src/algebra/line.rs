//! A fixed number of values in registers, whatever the width of those is.

use std::ops::Neg;

use bytemuck::Pod;
use pulp::Simd;

/// `f32` or `f64`.
pub(crate) trait Real: Pod + Send + Sync + Neg<Output = Self> {
    type Vector<S: Simd>: Pod;

    fn of(value: f64) -> Self;

    fn splat<S: Simd>(self, simd: S) -> Self::Vector<S>;

    fn mul<S: Simd>(simd: S, factors: [Self::Vector<S>; 2]) -> Self::Vector<S>;

    fn mul_add<S: Simd>(simd: S, factors: [Self::Vector<S>; 2], term: Self::Vector<S>) -> Self::Vector<S>;
}

macro_rules! real {
    ($type:ty, $vector:ident, $splat:ident, $mul:ident, $mul_add:ident) => {
        impl Real for $type {
            type Vector<S: Simd> = S::$vector;

            #[inline(always)]
            fn of(value: f64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn splat<S: Simd>(self, simd: S) -> S::$vector {
                simd.$splat(self)
            }

            #[inline(always)]
            fn mul<S: Simd>(simd: S, [a, b]: [S::$vector; 2]) -> S::$vector {
                simd.$mul(a, b)
            }

            #[inline(always)]
            fn mul_add<S: Simd>(simd: S, [a, b]: [S::$vector; 2], term: S::$vector) -> S::$vector {
                simd.$mul_add(a, b, term)
            }
        }
    };
}
real!(f32, f32s, splat_f32s, mul_f32s, mul_add_f32s);
real!(f64, f64s, splat_f64s, mul_f64s, mul_add_f64s);

/// Whole cache lines of values.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(crate) struct Line<T, const LEN: usize>(pub [T; LEN]);

impl<T: Real, const LEN: usize> Line<T, LEN> {
    #[inline(always)]
    pub fn zero() -> Self {
        Self([T::zeroed(); LEN])
    }

    /// `self · factor`
    #[inline(always)]
    pub fn scaled<S: Simd>(mut self, simd: S, factor: T) -> Self {
        for lanes in bytemuck::cast_slice_mut(&mut self.0) {
            *lanes = T::mul(simd, [*lanes, factor.splat(simd)]);
        }
        self
    }

    /// `self + other · factor`, rounded once.
    #[inline(always)]
    pub fn plus_scaled<S: Simd>(mut self, simd: S, other: Self, factor: T) -> Self {
        for (lanes, &other) in bytemuck::cast_slice_mut(&mut self.0).iter_mut().zip(bytemuck::cast_slice(&other.0)) {
            *lanes = T::mul_add(simd, [other, factor.splat(simd)], *lanes);
        }
        self
    }

    /// `self + a ⊙ b`, rounded once.
    #[inline(always)]
    pub fn plus_product<S: Simd>(mut self, simd: S, a: Self, b: Self) -> Self {
        let factors = bytemuck::cast_slice(&a.0).iter().zip(bytemuck::cast_slice(&b.0));
        for (lanes, (&a, &b)) in bytemuck::cast_slice_mut(&mut self.0).iter_mut().zip(factors) {
            *lanes = T::mul_add(simd, [a, b], *lanes);
        }
        self
    }
}
