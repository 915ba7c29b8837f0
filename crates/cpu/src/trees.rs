//! The gradients of the tree probes' losses for their `[rank, words]` projections, which they overwrite.

use std::ops::Range;

use crate::simd::vectorized;

/// A sentence's words are taken so many at a time, whatever the width of the processor's vectors.
const LANES: usize = 16;
/// So many sums are made side by side, so that none waits for the last term of another.
const STRIP: usize = 4;

type Line = [f32; LANES];

/// The gradient of `Σ weight · |‖point‖² − depth|`, where each word has a depth and a weight.
pub fn depth_gradient(projections: &mut [f32], depths: &[f32], weights: &[f32]) {
    vectorized(
        #[inline(always)]
        || {
            let mut factors = vec![0.0; depths.len()];
            for row in projections.chunks_exact(depths.len()) {
                factors.iter_mut().zip(row).for_each(|(squares, value)| *squares += value * value);
            }
            for ((factor, depth), weight) in factors.iter_mut().zip(depths).zip(weights) {
                *factor = 2.0 * weight * sign(*factor - depth);
            }
            for row in projections.chunks_exact_mut(depths.len()) {
                row.iter_mut().zip(&factors).for_each(|(value, factor)| *value *= factor);
            }
        },
    );
}

/// Room for the pairs of one sentence at a time.
pub struct SentencePairs {
    rank: usize,
    /// `[rank][lines]`, padded with zeros.
    points: Vec<Line>,
    /// `[word][lines]`: first the inner products of the points, and then what each point adds to another's gradient.
    pairs: Vec<Line>,
}

impl SentencePairs {
    /// Room for points that have `rank` coordinates.
    pub fn new(rank: usize) -> Self {
        Self { rank, points: Vec::new(), pairs: Vec::new() }
    }

    /// The gradient of `weight · Σ |‖a − b‖² − distance|`, over the ordered pairs of the words in `sentence`.
    ///
    /// `distances` has a row for each of those words.
    pub fn distance_gradient(
        &mut self,
        projections: &mut [f32],
        sentence: Range<usize>,
        distances: &[f32],
        weight: f32,
    ) {
        let all_words = projections.len() / self.rank;
        let words = sentence.len();
        let lines = words.div_ceil(LANES);
        self.points.clear();
        self.points.resize(self.rank.next_multiple_of(STRIP) * lines, [0.0; LANES]);
        self.pairs.resize(words.next_multiple_of(STRIP) * lines, [0.0; LANES]);
        for (points, row) in self.points.chunks_exact_mut(lines).zip(projections.chunks_exact(all_words)) {
            points.as_flattened_mut()[..words].copy_from_slice(&row[sentence.clone()]);
        }
        vectorized(
            #[inline(always)]
            || {
                self.multiply_points(lines);
                self.weigh_pairs(words, distances, weight);
                self.combine_points(words);
            },
        );
        for (points, row) in self.points.chunks_exact(lines).zip(projections.chunks_exact_mut(all_words)) {
            row[sentence.clone()].copy_from_slice(&points.as_flattened()[..words]);
        }
    }

    #[inline(always)]
    fn multiply_points(&mut self, lines: usize) {
        for (strip, pairs) in self.pairs.chunks_exact_mut(STRIP * lines).enumerate() {
            for line in 0..lines {
                let mut sums = [[0.0; LANES]; STRIP];
                for row in self.points.chunks_exact(lines) {
                    add_products(&mut sums, row.as_flattened().as_chunks().0[strip], &row[line]);
                }
                for (offset, sum) in sums.into_iter().enumerate() {
                    pairs[offset * lines + line] = sum;
                }
            }
        }
    }

    /// Turns the inner products into the Laplacian of the graph whose edges weigh as the signs of their errors.
    #[inline(always)]
    fn weigh_pairs(&mut self, words: usize, distances: &[f32], weight: f32) {
        let width = words.next_multiple_of(LANES);
        let pairs = self.pairs.as_flattened_mut();
        let squares = Vec::from_iter((0..words).map(|word| pairs[word * width + word]));
        for (word, (row, distances)) in pairs.chunks_exact_mut(width).zip(distances.chunks_exact(words)).enumerate() {
            for ((pair, other_square), distance) in row.iter_mut().zip(&squares).zip(distances) {
                *pair = -4.0 * weight * sign(squares[word] + other_square - 2.0 * *pair - distance);
            }
            row[word] = 0.0;
            row[word] = -row[..words].iter().sum::<f32>();
        }
    }

    /// Multiplies the points by that Laplacian, in place.
    #[inline(always)]
    fn combine_points(&mut self, words: usize) {
        let lines = words.div_ceil(LANES);
        let mut factors = vec![[0.0; STRIP]; words];
        for rows in self.points.chunks_exact_mut(STRIP * lines) {
            for (offset, row) in rows.chunks_exact(lines).enumerate() {
                factors.iter_mut().zip(row.as_flattened()).for_each(|(factors, &value)| factors[offset] = value);
            }
            for line in 0..lines {
                let mut sums = [[0.0; LANES]; STRIP];
                for (&factors, pairs) in factors.iter().zip(self.pairs.chunks_exact(lines)) {
                    add_products(&mut sums, factors, &pairs[line]);
                }
                for (offset, sum) in sums.into_iter().enumerate() {
                    rows[offset * lines + line] = sum;
                }
            }
        }
    }
}

#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "constant ranges unroll into registers")]
fn add_products(sums: &mut [Line; STRIP], factors: [f32; STRIP], line: &Line) {
    for offset in 0..STRIP {
        for lane in 0..LANES {
            sums[offset][lane] = factors[offset].mul_add(line[lane], sums[offset][lane]);
        }
    }
}

#[inline(always)]
fn sign(value: f32) -> f32 {
    f32::from(value > 0.0) - f32::from(value < 0.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    const RANK: usize = 6;
    const WORDS: usize = 40;

    fn projections() -> Vec<f32> {
        (0..RANK * WORDS).map(|at| ((at * at) as f32).sin()).collect()
    }

    /// Holds the `gradient` at [`projections`] to central differences of the `loss`.
    fn assert_is_gradient(gradient: &[f32], loss: impl Fn(&[f64]) -> f64) {
        for (at, &found) in gradient.iter().enumerate() {
            let moved = |step: f64| {
                let mut values = Vec::from_iter(projections().into_iter().map(f64::from));
                values[at] += step;
                loss(&values)
            };
            let expected = (moved(1e-7) - moved(-1e-7)) / 2e-7;
            assert!((f64::from(found) - expected).abs() < 1e-4, "at {at}: {found} is not {expected}");
        }
    }

    #[test]
    fn the_gradient_of_distances_matches_finite_differences() {
        let sentences = [0..35, 35..37, 37..WORDS];
        let pairs = |sentence: Range<usize>| sentence.clone().flat_map(move |a| sentence.clone().map(move |b| [a, b]));
        let distance = |[a, b]: [usize; 2]| (a.abs_diff(b) % 9) as f32;
        let mut gradient = projections();
        let mut room = SentencePairs::new(RANK);
        for sentence in sentences.clone() {
            let distances = Vec::from_iter(pairs(sentence.clone()).map(distance));
            room.distance_gradient(&mut gradient, sentence, &distances, 0.25);
        }
        assert_is_gradient(&gradient, |values| {
            let error = |[a, b]: [usize; 2]| {
                values.chunks(WORDS).map(|row| (row[a] - row[b]).powi(2)).sum::<f64>() - f64::from(distance([a, b]))
            };
            sentences.iter().cloned().flat_map(pairs).map(|pair| 0.25 * error(pair).abs()).sum()
        });
    }

    #[test]
    fn the_gradient_of_depths_matches_finite_differences() {
        let depths = Vec::from_iter((0..WORDS).map(|word| (word % 7) as f32));
        let weights = Vec::from_iter((0..WORDS).map(|word| 1.0 / (1 + word) as f32));
        let mut gradient = projections();
        depth_gradient(&mut gradient, &depths, &weights);
        assert_is_gradient(&gradient, |values| {
            let error =
                |word: usize| values.chunks(WORDS).map(|row| row[word].powi(2)).sum::<f64>() - f64::from(depths[word]);
            (0..WORDS).map(|word| f64::from(weights[word]) * error(word).abs()).sum()
        });
    }
}
