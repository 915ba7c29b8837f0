//! Counting the votes of each row's neighbours, by one probe's labels.

use std::ops::Range;

use analysis::{Predictions, Score};
use kernels::neighbours::Neighbour;
use probe_core::{KnnProbes, Temperature};
use rayon::prelude::*;

use crate::{Dense, Labelled, Probe};

/// The rows that a thread takes at a time. It is fixed, so sums have one order.
const TASK_ROWS: usize = 512;

/// A training row, and the weight that its cosine gives it.
#[derive(Clone, Copy)]
pub(super) struct Vote {
    row: u32,
    weight: f32,
}

/// The votes of `neighbours`, of which each row has `depth`. The nearest weighs 1, so that no weight overflows.
pub(super) fn weigh(neighbours: &[Neighbour], depth: usize, Temperature(temperature): Temperature) -> Vec<Vote> {
    let vote = |(place, neighbour): (usize, &Neighbour)| {
        let behind = f64::from(neighbour.nearness) - f64::from(neighbours[place / depth * depth].nearness);
        Vote { row: neighbour.row, weight: libm::expf((behind / temperature) as f32) }
    };
    neighbours.par_iter().enumerate().with_min_len(TASK_ROWS).map(vote).collect()
}

/// One probe's votes on some rows, which are named by their place.
#[derive(Clone, Copy)]
pub(crate) struct Ballot<'a> {
    /// Each row has `depth` of these, of which the first `k` count.
    votes: &'a [Vote],
    depth: usize,
    k: usize,
    labels: &'a Dense,
    /// Whether any training row weighs other than 1. Otherwise a vote is spared a second read from a large array.
    has_weights: bool,
    readout: &'a Dense,
}

impl<'a> Ballot<'a> {
    pub(super) fn new(probe: &'a Probe, votes: &'a [Vote], depth: usize, k: usize) -> Self {
        let labels = &probe.layers[1];
        let has_weights = labels.bias.iter().fold(false, |so_far, &weight| so_far | (weight != 1.0));
        Self { votes, depth, k, labels, has_weights, readout: &probe.layers[2] }
    }

    /// The outputs of the rows at `places`, row after row.
    pub fn outputs(self, places: Range<usize>) -> Vec<f32> {
        let width = self.readout.bias.len();
        let mut outputs = vec![0.0; places.len() * width];
        outputs.par_chunks_mut(TASK_ROWS * width).enumerate().for_each(|(task, outputs)| {
            let mut sums = vec![0.0; width];
            for (outputs, place) in outputs.chunks_mut(width).zip(places.start + task * TASK_ROWS..) {
                let total = self.tally(place, &mut sums);
                for (index, (output, sum)) in outputs.iter_mut().zip(&mut sums).enumerate() {
                    *output = self.read(index, std::mem::take(sum) / total);
                }
            }
        });
        outputs
    }

    /// The score on the `rows` that voted. With many classes, a row costs only its votes.
    pub fn score(self, Labelled { labels, space, .. }: Labelled, rows: &[usize]) -> Option<Score> {
        if !self.has_class_numbers() {
            let labels = rows.iter().map(|&row| labels[row]);
            return Predictions::new(space, labels, self.outputs(0..rows.len())).score(space);
        }
        let of_task = |(task, rows): (usize, &[usize])| {
            let mut sums = vec![0.0; self.readout.bias.len()];
            let labelled = (task * TASK_ROWS..).zip(rows).filter_map(|(place, &row)| Some((place, labels[row]?)));
            Vec::from_iter(labelled.map(|(place, class)| self.judge(place, class as usize, &mut sums)))
        };
        let judged = rows.par_chunks(TASK_ROWS).enumerate().map(of_task).collect::<Vec<_>>().concat();
        let count = judged.len() as f64;
        (count > 0.0).then(|| Score {
            loss: judged.iter().map(|&(_, loss)| loss).sum::<f64>() / count,
            primary: Some(judged.iter().filter(|&&(is_right, _)| is_right).count() as f64 / count),
        })
    }

    /// Whether a row's votes pick `class`, and their cross-entropy. A tie goes to the earlier class. `sums` stay 0.
    fn judge(self, place: usize, class: usize, sums: &mut [f64]) -> (bool, f64) {
        let total = self.tally(place, sums);
        let for_class = sums[class];
        let mut is_beaten = false;
        let mut clear = |rival: usize| {
            let for_rival = std::mem::take(&mut sums[rival]);
            is_beaten |= (for_rival > for_class) | ((for_rival == for_class) & (rival < class));
        };
        if self.readout.bias.len() <= self.k {
            (0..self.readout.bias.len()).for_each(clear);
        } else {
            self.votes_of(place).for_each(|(row, _)| clear(self.labels.weight.values()[row] as usize));
        }
        (!is_beaten, -log_share(for_class / total))
    }

    fn has_class_numbers(self) -> bool {
        self.labels.weight.shape()[1] != self.readout.bias.len()
    }

    /// Each training row that votes on the row at `place`, with its whole weight.
    fn votes_of(self, place: usize) -> impl Iterator<Item = (usize, f64)> {
        self.votes[place * self.depth..][..self.k].iter().map(move |vote| {
            let row = vote.row as usize;
            let row_weight = if self.has_weights { self.labels.bias[row] } else { 1.0 };
            (row, f64::from(vote.weight) * f64::from(row_weight))
        })
    }

    /// Adds the labels of a row's neighbours to `sums`, each times its vote, and gives the total of those votes.
    fn tally(self, place: usize, sums: &mut [f64]) -> f64 {
        let labels = &self.labels.weight;
        let numbers = self.has_class_numbers().then(|| labels.values());
        let mut total = 0.0;
        for (row, weight) in self.votes_of(place) {
            if let Some(numbers) = numbers {
                sums[numbers[row] as u32 as usize] += weight;
            } else {
                sums.iter_mut().zip(labels.row(row)).for_each(|(sum, &label)| *sum += weight * f64::from(label));
            }
            total += weight;
        }
        total
    }

    /// The `output` for which this `mean` was voted.
    fn read(self, output: usize, mean: f64) -> f32 {
        let weights = self.readout.weight.row(output);
        let logit = match self.has_class_numbers() {
            _ if weights[1] == 0.0 => 0.0,
            true => log_share(mean),
            false => log_share(mean) - log_share(1.0 - mean),
        };
        (f64::from(weights[0]) * mean + f64::from(weights[1]) * logit + f64::from(self.readout.bias[output])) as f32
    }
}

fn log_share(share: f64) -> f64 {
    if share > 0.0 { libm::log(share).max(KnnProbes::LEAST_LOGIT) } else { KnnProbes::LEAST_LOGIT }
}

impl Probe {
    /// Whether the labels of a k-NN probe can be counted, which those of a damaged file may not. Any other probe's can.
    pub fn has_sound_labels(&self) -> bool {
        if self.training_rows().is_none() {
            return true;
        }
        let ballot = Ballot::new(self, &[], 0, 0);
        let is_class = |label: &f32| label.fract() == 0.0 && (0.0..self.outputs() as f32).contains(label);
        ballot.labels.bias.iter().all(|&weight| weight > 0.0)
            && (!ballot.has_class_numbers() || ballot.labels.weight.values().iter().all(is_class))
    }
}
