//! The rows that may yet be among one query's nearest.

use crate::Matrix;
use crate::lines::{PANEL, prefetch};
use crate::simd::{dot, squared_distance, vectorized};

/// No nearness is this low, however it is rounded.
const BELOW_ALL: f32 = -3.0;
/// Above this cosine, rows are measured by their distance.
const CLOSE: f32 = 0.9;
/// A nearness and a cosine less 1 differ by this much more, since lengths are 1 only to rounding.
const OF_LENGTHS: f32 = 8.0 * f32::EPSILON;
/// A list has room for twice its k, and for so many more, so that a small k is not pruned at every step.
const SPARE: usize = 32;
/// Candidates lie scattered in memory. So the first lines of one that comes so much later are fetched meanwhile.
const FETCHED_AHEAD: usize = 2;
const FETCHED_LINES: usize = 32;

/// The cosine of two rows less 1.
///
/// Rows that share a large mean or a massive feature have cosines that differ by less than an `f32` near 1 resolves.
/// Half of their squared distance is as far below 0, and keeps its digits.
pub(super) fn nearness(query: &[f32], row: &[f32]) -> f32 {
    vectorized(
        #[inline(always)]
        || {
            let cosine = dot(query, row);
            if cosine > CLOSE { -0.5 * squared_distance(query, row) } else { cosine - 1.0 }
        },
    )
}

/// A row, and how near it is to a query.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Neighbour {
    /// Its place among the rows that were searched.
    pub row: u32,
    /// Its exact cosine less 1.
    pub nearness: f32,
}

/// A row with its nearness or an estimate of that, as one number, so that the nearest and then the earliest sorts first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Candidate(u64);

impl Candidate {
    fn new(row: usize, nearness: f32) -> Self {
        // Adding 0 makes one number of −0 and 0.
        Self((u64::from(Self::falling((nearness + 0.0).to_bits())) << 32) | row as u64)
    }

    fn row(self) -> usize {
        self.0 as u32 as usize
    }

    fn nearness(self) -> f32 {
        f32::from_bits(Self::falling((self.0 >> 32) as u32))
    }

    /// Turns the bits of a float into a number that falls as the float rises, and back.
    fn falling(bits: u32) -> u32 {
        if bits >> 31 == 0 { bits ^ 0x7fff_ffff } else { bits }
    }
}

/// One query's search. Each row that may reach its [`Self::floor`] must be offered or measured once.
pub struct Shortlist<'a> {
    query: &'a [f32],
    rows: &'a Matrix,
    k: usize,
    candidates: Vec<Candidate>,
    /// The exact nearness of the k-th neighbour is at least this.
    least: f32,
    /// No estimate is further than this from its exact nearness.
    error: f32,
}

impl<'a> Shortlist<'a> {
    /// `k` is from 1 to the number of `rows`.
    pub fn new(query: &'a [f32], rows: &'a Matrix, k: usize) -> Self {
        Self { query, rows, k, candidates: Vec::with_capacity(2 * k + SPARE), least: BELOW_ALL, error: 0.0 }
    }

    /// The bytes that one takes.
    pub fn bytes(k: usize) -> usize {
        size_of::<Self>() + (2 * k + SPARE) * size_of::<Candidate>()
    }

    /// The most that two `f32` products of rows of length 1 can differ, in whatever order they add their terms.
    pub fn rounding(width: usize) -> f32 {
        (width + 64) as f32 * f32::EPSILON
    }

    /// The row whose neighbours it seeks.
    pub fn query(&self) -> &'a [f32] {
        self.query
    }

    /// Allows for estimated cosines that err by so much.
    pub fn allow(&mut self, error: f32) {
        self.error = self.error.max(error + OF_LENGTHS);
    }

    /// A row whose estimated cosine is below this is no neighbour.
    pub fn floor(&self) -> f32 {
        1.0 + (self.least - self.error)
    }

    /// Takes note of an `estimate` of a row's cosine.
    pub fn offer(&mut self, row: usize, estimate: f32) {
        self.note(row, estimate - 1.0);
    }

    /// Takes note of a row's exact nearness.
    pub fn measure(&mut self, row: usize) {
        self.note(row, nearness(self.query, self.rows.row(row)));
    }

    fn note(&mut self, row: usize, nearness: f32) {
        if nearness >= self.least - self.error {
            self.candidates.push(Candidate::new(row, nearness));
            if self.candidates.len() == 2 * self.k + SPARE {
                self.prune();
            }
        }
    }

    /// Raises the floor as far as the rows so far allow.
    pub fn prune(&mut self) {
        let Some(estimate) = self.kth_nearness() else { return };
        self.least = self.least.max(estimate - self.error);
        // The k best stay even if a damaged file's rows, which need not have length 1, break the bound.
        let lowest = estimate.min(self.least - self.error);
        self.candidates.retain(|candidate| candidate.nearness() >= lowest);
        // So many rows are too close for their estimates to tell apart, as copies are.
        if self.candidates.len() > self.k + (self.k + SPARE) / 2 {
            self.settle();
        }
    }

    /// The k nearest rows, the nearest first.
    pub fn ranked(mut self) -> Vec<Neighbour> {
        self.prune();
        self.settle();
        self.candidates.sort_unstable();
        let neighbour =
            |candidate: Candidate| Neighbour { row: candidate.row() as u32, nearness: candidate.nearness() };
        self.candidates.into_iter().map(neighbour).collect()
    }

    /// Keeps just the k nearest candidates, and measures them exactly.
    fn settle(&mut self) {
        for place in 0..self.candidates.len() {
            if let Some(later) = self.candidates.get(place + FETCHED_AHEAD) {
                let lines = self.rows.row(later.row()).chunks(PANEL).take(FETCHED_LINES);
                lines.for_each(|line| prefetch(line.as_ptr().cast()));
            }
            let row = self.candidates[place].row();
            self.candidates[place] = Candidate::new(row, nearness(self.query, self.rows.row(row)));
        }
        self.least = self.kth_nearness().map_or(self.least, |nearness| nearness.max(self.least));
        self.candidates.truncate(self.k);
    }

    /// Brings the k best candidates to the front, if there are as many, and gives the nearness of the last.
    fn kth_nearness(&mut self) -> Option<f32> {
        let has_enough = self.candidates.len() >= self.k;
        has_enough.then(|| self.candidates.select_nth_unstable(self.k - 1).1.nearness())
    }
}
