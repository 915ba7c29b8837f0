//! Each instruction set's way to add the products of pairs of 16-bit integers to 32-bit sums.

#[cfg(target_arch = "aarch64")]
use std::arch::aarch64::*;
#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;

use bytemuck::cast;

use crate::lines::{PANEL, PanelRow};

pub(super) trait Instructions {
    /// A panel's sums.
    type Sums: Copy;

    fn zero() -> Self::Sums;

    fn lanes(sums: Self::Sums) -> [i32; PANEL];

    /// Adds to each sum its pair of `line` times `pair`.
    ///
    /// # Safety
    /// The processor must have this instruction set.
    unsafe fn add(sums: Self::Sums, line: &PanelRow, pair: i32) -> Self::Sums;
}

/// Implements the trait for sums of any type that is the bits of a panel's `i32`s.
macro_rules! instructions {
    ($name:ident, $type:ty, |$sums:ident, $line:ident, $pair:ident| $add:expr) => {
        pub(super) struct $name;

        impl Instructions for $name {
            type Sums = $type;

            #[inline(always)]
            fn zero() -> $type {
                bytemuck::Zeroable::zeroed()
            }

            #[inline(always)]
            fn lanes(sums: $type) -> [i32; PANEL] {
                cast(sums)
            }

            #[inline(always)]
            #[allow(unused_unsafe, reason = "the portable way has no unsafe part")]
            unsafe fn add($sums: $type, $line: &PanelRow, $pair: i32) -> $type {
                // SAFETY: the caller vouches for the instructions, and they touch no memory.
                unsafe { $add }
            }
        }
    };
}

instructions!(Portable, [i32; PANEL], |sums, line, pair| {
    let (terms, [first, second]): ([[i16; 2]; PANEL], [i16; 2]) = (cast(*line), cast(pair));
    let product = |[a, b]: [i16; 2]| (i32::from(a) * i32::from(first)).wrapping_add(i32::from(b) * i32::from(second));
    std::array::from_fn(|lane| sums[lane].wrapping_add(product(terms[lane])))
});

#[cfg(target_arch = "x86_64")]
instructions!(Avx2, [__m256i; 2], |sums, line, pair| {
    let ([low, high], pair): ([__m256i; 2], _) = (cast(*line), _mm256_set1_epi32(pair));
    [_mm256_add_epi32(sums[0], _mm256_madd_epi16(low, pair)), _mm256_add_epi32(sums[1], _mm256_madd_epi16(high, pair))]
});

#[cfg(target_arch = "x86_64")]
instructions!(Avx512, [i32; PANEL], |sums, line, pair| {
    let products = _mm512_madd_epi16(wide(cast(*line)), _mm512_set1_epi32(pair));
    narrow(_mm512_add_epi32(wide(sums), products))
});

#[cfg(target_arch = "x86_64")]
instructions!(Vnni, [i32; PANEL], |sums, line, pair| {
    narrow(dot_pairs(wide(sums), wide(cast(*line)), _mm512_set1_epi32(pair)))
});

#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn wide(lanes: [i32; PANEL]) -> __m512i {
    // SAFETY: both types are 64 bytes, of which any are valid.
    unsafe { std::mem::transmute(lanes) }
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn narrow(vector: __m512i) -> [i32; PANEL] {
    // SAFETY: as for `wide`.
    unsafe { std::mem::transmute(vector) }
}

/// The compiler would split the intrinsic into the two instructions that it replaces.
#[cfg(target_arch = "x86_64")]
#[inline]
#[target_feature(enable = "avx512f,avx512bw,avx512vnni")]
fn dot_pairs(mut sums: __m512i, a: __m512i, b: __m512i) -> __m512i {
    // SAFETY: this function has the instruction's features, and the instruction writes only `sums`.
    unsafe {
        std::arch::asm!(
            "vpdpwssd {}, {}, {}",
            inout(zmm_reg) sums, in(zmm_reg) a, in(zmm_reg) b,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    sums
}

#[cfg(target_arch = "aarch64")]
instructions!(Neon, [int32x4_t; 4], |sums, line, pair| {
    let (lines, [first, second]): ([int16x8_t; 4], [i16; 2]) = (cast(*line), cast(pair));
    let half = |at: usize| {
        let (firsts, seconds) = (vuzp1q_s16(lines[at], lines[at + 1]), vuzp2q_s16(lines[at], lines[at + 1]));
        let low = vmlal_n_s16(vmlal_n_s16(sums[at], vget_low_s16(firsts), first), vget_low_s16(seconds), second);
        [low, vmlal_high_n_s16(vmlal_high_n_s16(sums[at + 1], firsts, first), seconds, second)]
    };
    cast([half(0), half(2)])
});
