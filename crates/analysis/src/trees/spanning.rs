//! The distances between the words of one sentence, and the tree that they imply.

/// Sums are kept apart in so many lanes, so that they use vectors and have one order on every processor.
const LANES: usize = 8;

/// A number for each two words of a sentence, which is the same both ways.
pub struct PairTable {
    words: usize,
    values: Vec<f32>,
}

impl PairTable {
    pub(super) fn zeros(words: usize) -> Self {
        Self { words, values: vec![0.0; words * words] }
    }

    /// The squared distances between `[words, rank]` points.
    pub fn of_points(points: &[f32], rank: usize) -> Self {
        let mut table = Self::zeros(points.len() / rank);
        for (word, point) in points.chunks_exact(rank).enumerate() {
            for (other, earlier) in points.chunks_exact(rank).enumerate().take(word) {
                table.set(word, other, sum_of_squares(point, earlier, |a, b| a - b));
            }
        }
        table
    }

    /// All numbers, row after row.
    pub fn into_values(self) -> Vec<f32> {
        self.values
    }

    pub(super) fn row(&self, word: usize) -> &[f32] {
        &self.values[word * self.words..][..self.words]
    }

    pub(super) fn set(&mut self, word: usize, other: usize, value: f32) {
        self.values[word * self.words + other] = value;
        self.values[other * self.words + word] = value;
    }

    /// The index of each word's head in the minimum spanning tree of the words `among`, by Prim's method.
    ///
    /// Distances give edges no direction, so the word nearest to all others is taken for the root. That has no head,
    /// and nor has a word that is not `among` them.
    pub fn spanning_tree(&self, among: &[usize]) -> Vec<Option<usize>> {
        let mut heads = vec![None; self.words];
        let remoteness = |word: usize| among.iter().map(|&other| self.row(word)[other]).sum::<f32>();
        let ranked = among.iter().map(|&word| (remoteness(word), word));
        let Some((_, root)) = ranked.min_by(|a, b| a.0.total_cmp(&b.0)) else { return heads };
        // Each word outside the tree has its nearest word inside.
        let mut outside = Vec::from_iter(among.iter().filter(|&&word| word != root).map(|&word| (word, root)));
        let gap = |(word, nearest): (usize, usize)| self.row(word)[nearest];
        while let Some(next) = (0..outside.len()).min_by(|&a, &b| gap(outside[a]).total_cmp(&gap(outside[b]))) {
            let (joined, head) = outside.remove(next);
            heads[joined] = Some(head);
            for (word, nearest) in &mut outside {
                if gap((*word, joined)) < gap((*word, *nearest)) {
                    *nearest = joined;
                }
            }
        }
        heads
    }
}

/// The squared distance of a point from the origin.
pub fn squared_length(point: &[f32]) -> f32 {
    sum_of_squares(point, point, |value, _| value)
}

#[inline(always)]
fn sum_of_squares(first: &[f32], second: &[f32], term: impl Fn(f32, f32) -> f32) -> f32 {
    let square = |a: f32, b: f32| term(a, b) * term(a, b);
    let (first_chunks, first_rest) = first.as_chunks::<LANES>();
    let (second_chunks, second_rest) = second.as_chunks::<LANES>();
    let mut sums = [0.0; LANES];
    for (a, b) in first_chunks.iter().zip(second_chunks) {
        for lane in 0..LANES {
            sums[lane] += square(a[lane], b[lane]);
        }
    }
    sums.iter().sum::<f32>() + first_rest.iter().zip(second_rest).map(|(&a, &b)| square(a, b)).sum::<f32>()
}
