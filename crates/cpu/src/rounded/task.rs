//! One thread's share of a product: some rows times one group of columns.

use super::instructions::{self, Instructions};
use crate::lines::{PANEL, PanelRow, prefetch};

/// Terms that share a scale, and the pairs that they make.
pub(super) const BLOCK: usize = 256;
pub(super) const PAIRS: usize = BLOCK / 2;
/// Panels that lie together. With the widest vectors, they and a strip of rows fill the registers.
pub(super) const GROUP: usize = 4;
pub(super) const STRIP: usize = 6;

/// One block of one row.
#[derive(Clone, Copy)]
pub(super) struct RoundedBlock {
    pub pairs: [i32; PAIRS],
    pub scale: f32,
}

impl RoundedBlock {
    pub const ZERO: Self = Self { pairs: [0; PAIRS], scale: 0.0 };
}

pub(super) struct Task<'a> {
    /// `[block][row]`
    pub left: &'a [RoundedBlock],
    pub group: &'a [PanelRow],
    pub panels: usize,
    pub out: Vec<&'a mut [f32]>,
}

impl Task<'_> {
    /// With the best instructions that this processor has.
    pub fn run(self) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: each way is taken only where its features are found.
        unsafe {
            if is_x86_feature_detected!("avx512bw") {
                return if is_x86_feature_detected!("avx512vnni") { self.with_vnni() } else { self.with_avx512() };
            } else if is_x86_feature_detected!("avx2") {
                return self.with_avx2();
            }
        }
        #[cfg(target_arch = "aarch64")]
        if std::arch::is_aarch64_feature_detected!("neon") {
            // SAFETY: it has just been found.
            return unsafe { self.with::<instructions::Neon, 1>() };
        }
        self.portably();
    }

    pub fn portably(self) {
        // SAFETY: this needs no feature.
        unsafe { self.with::<instructions::Portable, 1>() }
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx512f,avx512bw,avx512vnni")]
    pub fn with_vnni(self) {
        // SAFETY: this function has the features.
        unsafe { self.with::<instructions::Vnni, GROUP>() }
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx512f,avx512bw")]
    pub fn with_avx512(self) {
        // SAFETY: this function has the features.
        unsafe { self.with::<instructions::Avx512, GROUP>() }
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2")]
    pub fn with_avx2(self) {
        // SAFETY: this function has the feature.
        unsafe { self.with::<instructions::Avx2, 1>() }
    }

    /// Takes `PANELS` at a time, where the group has as many.
    ///
    /// # Safety
    /// The processor must have the instructions.
    #[inline(always)]
    unsafe fn with<I: Instructions, const PANELS: usize>(self) {
        let (rows, panels) = (self.out.len(), self.panels);
        let mut totals = vec![[PanelRow([0.0; PANEL]); GROUP]; rows];
        for (block, left) in self.group.chunks((1 + PAIRS) * panels).zip(self.left.chunks(rows)) {
            // Narrow vectors take one panel through all strips, so that it stays in the first-level cache.
            let step = if panels == PANELS { PANELS } else { 1 };
            for first in (0..panels).step_by(step) {
                for (strip, (left, totals)) in left.chunks(STRIP).zip(totals.chunks_mut(STRIP)).enumerate() {
                    // A narrow product waits on memory. So two strips each fetch half of the next block as they work.
                    let ahead = block.as_ptr_range().end.wrapping_add(strip % 2 * 2 * PAIRS);
                    let place = Place { block, panels, first, ahead };
                    // SAFETY: the caller vouches for the instructions.
                    unsafe {
                        if panels == PANELS {
                            add_strip::<I, PANELS, true>(left, place, totals);
                        } else if first == 0 && strip < 2 {
                            add_strip::<I, 1, true>(left, place, totals);
                        } else {
                            add_strip::<I, 1, false>(left, place, totals);
                        }
                    }
                }
            }
        }
        for (out, totals) in self.out.into_iter().zip(&totals) {
            out.copy_from_slice(&bytemuck::cast_slice(totals)[..out.len()]);
        }
    }
}

#[derive(Clone, Copy)]
struct Place<'a> {
    block: &'a [PanelRow],
    /// How many it has, and the first that is wanted.
    panels: usize,
    first: usize,
    ahead: *const PanelRow,
}

/// # Safety
/// The processor must have the instructions.
#[inline(always)]
unsafe fn add_strip<I: Instructions, const PANELS: usize, const FETCHES: bool>(
    left: &[RoundedBlock],
    place: Place,
    totals: &mut [[PanelRow; GROUP]],
) {
    // SAFETY: the caller vouches for the instructions.
    unsafe {
        match left.len() {
            1 => add_rows::<I, PANELS, 1, FETCHES>(left, place, totals),
            2 => add_rows::<I, PANELS, 2, FETCHES>(left, place, totals),
            3 => add_rows::<I, PANELS, 3, FETCHES>(left, place, totals),
            4 => add_rows::<I, PANELS, 4, FETCHES>(left, place, totals),
            5 => add_rows::<I, PANELS, 5, FETCHES>(left, place, totals),
            _ => add_rows::<I, PANELS, STRIP, FETCHES>(left, place, totals),
        }
    }
}

/// # Safety
/// The processor must have the instructions.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "constant ranges unroll into registers")]
unsafe fn add_rows<I: Instructions, const PANELS: usize, const ROWS: usize, const FETCHES: bool>(
    left: &[RoundedBlock],
    Place { block, panels, first, ahead }: Place,
    totals: &mut [[PanelRow; GROUP]],
) {
    let (left, (scales, lines)) = (&left[..ROWS], block.split_at(panels));
    let mut sums = [[I::zero(); PANELS]; ROWS];
    for (pair, lines) in (0..PAIRS).zip(lines.chunks_exact(panels)) {
        if FETCHES {
            prefetch(ahead.wrapping_add(2 * pair));
            prefetch(ahead.wrapping_add(2 * pair + 1));
        }
        let lines = &lines[first..][..PANELS];
        for row in 0..ROWS {
            for panel in 0..PANELS {
                // SAFETY: the caller vouches for the instructions.
                sums[row][panel] = unsafe { I::add(sums[row][panel], &lines[panel], left[row].pairs[pair]) };
            }
        }
    }
    for row in 0..ROWS {
        for panel in 0..PANELS {
            let (sums, scales) = (I::lanes(sums[row][panel]), scales[first + panel].0);
            let mut total = totals[row][first + panel].0;
            for lane in 0..PANEL {
                total[lane] += sums[lane] as f32 * scales[lane] * left[row].scale;
            }
            totals[row][first + panel].0 = total;
        }
    }
}
