//! The rows that may yet be among one query's nearest.

use crate::Matrix;
use crate::lines::{PANEL, prefetch};
use crate::simd::{dot, vectorized};

/// No cosine is this low, however it is rounded.
const BELOW_ALL: f32 = -2.0;
/// A list has room for twice its k, and for so many more, so that a small k is not pruned at every step.
const SPARE: usize = 32;
/// Candidates lie scattered in memory. So the first lines of one that comes so much later are fetched meanwhile.
const FETCHED_AHEAD: usize = 2;
const FETCHED_LINES: usize = 32;

/// A row, and its cosine with a query.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Neighbour {
    /// Its place among the rows that were searched.
    pub row: u32,
    /// Its exact cosine.
    pub cosine: f32,
}

/// A row with its cosine or an estimate of that, as one number, so that the nearest and then the earliest sorts first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Candidate(u64);

impl Candidate {
    fn new(row: usize, cosine: f32) -> Self {
        // Adding 0 makes one number of −0 and 0.
        Self((u64::from(Self::falling((cosine + 0.0).to_bits())) << 32) | row as u64)
    }

    fn row(self) -> usize {
        self.0 as u32 as usize
    }

    fn cosine(self) -> f32 {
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
    /// The exact cosine of the k-th neighbour is at least this.
    least: f32,
    /// No estimate is further than this from its exact cosine.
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

    /// Allows for estimates that err by so much.
    pub fn allow(&mut self, error: f32) {
        self.error = self.error.max(error);
    }

    /// A row whose estimate is below this is no neighbour.
    pub fn floor(&self) -> f32 {
        self.least - self.error
    }

    /// Takes note of a row's `estimate`.
    pub fn offer(&mut self, row: usize, estimate: f32) {
        if estimate >= self.floor() {
            self.candidates.push(Candidate::new(row, estimate));
            if self.candidates.len() == 2 * self.k + SPARE {
                self.prune();
            }
        }
    }

    /// Takes note of a row's exact cosine.
    pub fn measure(&mut self, row: usize) {
        self.offer(row, self.cosine(row));
    }

    /// Raises the floor as far as the rows so far allow.
    pub fn prune(&mut self) {
        let Some(estimate) = self.kth_cosine() else { return };
        self.least = self.least.max(estimate - self.error);
        let floor = self.floor();
        self.candidates.retain(|candidate| candidate.cosine() >= floor);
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
        let neighbour = |candidate: Candidate| Neighbour { row: candidate.row() as u32, cosine: candidate.cosine() };
        self.candidates.into_iter().map(neighbour).collect()
    }

    /// Keeps just the k nearest candidates, with their exact cosines.
    fn settle(&mut self) {
        for place in 0..self.candidates.len() {
            if let Some(later) = self.candidates.get(place + FETCHED_AHEAD) {
                let lines = self.rows.row(later.row()).chunks(PANEL).take(FETCHED_LINES);
                lines.for_each(|line| prefetch(line.as_ptr().cast()));
            }
            let row = self.candidates[place].row();
            self.candidates[place] = Candidate::new(row, self.cosine(row));
        }
        self.least = self.kth_cosine().map_or(self.least, |cosine| cosine.max(self.least));
        self.candidates.truncate(self.k);
    }

    /// Brings the k best candidates to the front, if there are as many, and gives the cosine of the last.
    fn kth_cosine(&mut self) -> Option<f32> {
        let has_enough = self.candidates.len() >= self.k;
        has_enough.then(|| self.candidates.select_nth_unstable(self.k - 1).1.cosine())
    }

    fn cosine(&self, row: usize) -> f32 {
        vectorized(
            #[inline(always)]
            || dot(self.query, self.rows.row(row)),
        )
    }
}
