//! Rows in order of a score. They are sorted once, and then measured under any weights.

use crate::lanes::Lanes;

const LOW_FPR: f64 = 0.01;
/// With fewer negatives, a single false positive is over 1% of them.
pub const MIN_NEGATIVES: usize = 100;

pub(crate) struct Ranking {
    /// Rows, the highest score first.
    order: Vec<u32>,
    /// Where each run of tied rows ends.
    ends: Vec<u32>,
}

impl Ranking {
    pub fn new(scores: impl Iterator<Item = f32>) -> Self {
        Self::of_rows(scores.zip(0..))
    }

    /// Ranks only these rows, each of which comes after its score.
    fn of_rows(rows: impl Iterator<Item = (f32, u64)>) -> Self {
        // Flipping bits makes a float sort as an integer, downwards. Adding 0 makes −0 and 0 a tie.
        let key = |score: f32| match (score + 0.0).to_bits() {
            bits if bits >> 31 == 0 => bits ^ 0x7fff_ffff,
            bits => bits,
        };
        let mut keyed: Vec<u64> = rows.map(|(score, row)| u64::from(key(score)) << 32 | row).collect();
        keyed.sort_unstable();
        let is_end = |&end: &usize| keyed.get(end).is_none_or(|next| next >> 32 != keyed[end - 1] >> 32);
        let ends = (1..=keyed.len()).filter(is_end).map(|end| end as u32).collect();
        Self { order: keyed.iter().map(|&key| key as u32).collect(), ends }
    }

    /// All that [`Self::detection`] needs: no rows below the last positive one, and no order among neighbouring negatives.
    pub fn for_detection(scores: &[f32], is_positive: impl Fn(usize) -> bool) -> Self {
        let positives = scores.iter().enumerate().filter(|&(row, _)| is_positive(row));
        let lowest = positives.map(|(_, &score)| score).fold(f32::INFINITY, f32::min);
        let mut ranking = Self::of_rows(scores.iter().copied().zip(0..).filter(|&(score, _)| score >= lowest));
        let has_positive: Vec<bool> =
            ranking.runs().map(|run| run.iter().any(|&row| is_positive(row as usize))).collect();
        let mut keeps =
            (0..has_positive.len()).map(|run| has_positive[run] || has_positive.get(run + 1) == Some(&true));
        ranking.ends.retain(|_| keeps.next() == Some(true));
        ranking.ends.shrink_to_fit();
        ranking
    }

    /// The same order, with a new `number` for each row.
    pub fn renumbered(mut self, number: impl Fn(usize) -> usize) -> Self {
        self.order.iter_mut().for_each(|row| *row = number(*row as usize) as u32);
        self
    }

    /// The number of rows that it ranks.
    pub fn rows(&self) -> usize {
        self.order.len()
    }

    fn runs(&self) -> impl Iterator<Item = &[u32]> {
        let starts = [0].into_iter().chain(self.ends.iter().copied());
        starts.zip(&self.ends).map(|(start, &end)| &self.order[start as usize..end as usize])
    }

    /// AUROC, average precision and recall at a low rate of false positives, given the total weight on each side.
    pub fn detection<const N: usize>(
        &self,
        is_positive: impl Fn(usize) -> bool,
        weight_of: impl Fn(usize) -> Lanes<N>,
        [positives, negatives]: [Lanes<N>; 2],
    ) -> [Lanes<N>; 3] {
        let [mut found, mut false_alarms, mut pairs_in_order, mut precisions, mut recalled] = [Lanes::ZERO; 5];
        // A rate of exactly 1% must pass, whatever the rounding of the weights.
        let allowed = negatives * (LOW_FPR + 1e-12);
        for run in self.runs() {
            let (mut hits, mut misses, mut has_positive) = (Lanes::ZERO, Lanes::ZERO, false);
            for row in run.iter().map(|&row| row as usize) {
                if is_positive(row) {
                    hits += weight_of(row);
                    has_positive = true;
                } else {
                    misses += weight_of(row);
                }
            }
            false_alarms += misses;
            if has_positive {
                found += hits;
                pairs_in_order += hits * (negatives - false_alarms + misses * 0.5);
                precisions += hits * found / (found + false_alarms + f64::MIN_POSITIVE);
                recalled += hits.zip(allowed - false_alarms, |hits, room| if room >= 0.0 { hits } else { 0.0 });
            }
        }
        let positives =
            positives.zip(negatives, |positives, negatives| if negatives > 0.0 { positives } else { f64::NAN });
        [pairs_in_order / (positives * negatives), precisions / positives, recalled / positives]
    }

    /// Each row's rank less the mean rank, when a row counts as often as its weight says and ties share their ranks.
    pub fn centred_ranks<const N: usize>(&self, weights: &[Lanes<N>], total: Lanes<N>) -> Vec<Lanes<N>> {
        let (mut ranks, mut before) = (vec![Lanes::ZERO; weights.len()], total * -0.5);
        for run in self.runs() {
            let weight: Lanes<N> = run.iter().map(|&row| weights[row as usize]).sum();
            run.iter().for_each(|&row| ranks[row as usize] = before + weight * 0.5);
            before += weight;
        }
        ranks
    }
}
