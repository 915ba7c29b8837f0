//! Arithmetic on several replicates at once, so that one walk over the rows serves them all.

use std::iter::Sum;
use std::ops::{Add, AddAssign, Div, Mul, Sub};

/// A number for each of `N` weightings of the rows. NaN is undefined.
#[derive(Clone, Copy)]
pub(crate) struct Lanes<const N: usize>(pub [f64; N]);

impl<const N: usize> Lanes<N> {
    pub const ZERO: Self = Self([0.0; N]);

    #[inline(always)]
    pub fn zip(self, other: Self, combine: impl Fn(f64, f64) -> f64) -> Self {
        Self(std::array::from_fn(|lane| combine(self.0[lane], other.0[lane])))
    }

    #[inline(always)]
    pub fn map(self, change: impl Fn(f64) -> f64) -> Self {
        Self(self.0.map(change))
    }

    /// In each lane, the mean of the terms that are defined.
    pub fn mean_of_defined(terms: impl Iterator<Item = Self>) -> Self {
        let mut mean = MeanOfDefined::EMPTY;
        terms.for_each(|term| mean.add(term));
        mean.value()
    }
}

impl Lanes<1> {
    /// Its number, unless that is undefined.
    pub fn defined(self) -> Option<f64> {
        Some(self.0[0]).filter(|value| value.is_finite())
    }
}

/// In each lane, the mean of those terms so far that are defined.
#[derive(Clone, Copy)]
pub(crate) struct MeanOfDefined<const N: usize> {
    sum: Lanes<N>,
    count: Lanes<N>,
}

impl<const N: usize> MeanOfDefined<N> {
    pub const EMPTY: Self = Self { sum: Lanes::ZERO, count: Lanes::ZERO };

    pub fn add(&mut self, term: Lanes<N>) {
        self.sum += term.map(|value| if value.is_nan() { 0.0 } else { value });
        self.count += term.map(|value| f64::from(!value.is_nan()));
    }

    pub fn value(self) -> Lanes<N> {
        self.sum / self.count
    }
}

macro_rules! operator {
    ($name:ident, $method:ident) => {
        impl<const N: usize> $name for Lanes<N> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                self.zip(other, f64::$method)
            }
        }

        impl<const N: usize> $name<f64> for Lanes<N> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: f64) -> Self {
                self.map(|value| value.$method(other))
            }
        }
    };
}
operator!(Add, add);
operator!(Sub, sub);
operator!(Mul, mul);
operator!(Div, div);

impl<const N: usize> AddAssign for Lanes<N> {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl<const N: usize> Sum for Lanes<N> {
    #[inline(always)]
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        terms.fold(Self::ZERO, Add::add)
    }
}
