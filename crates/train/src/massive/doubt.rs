//! Which fits their layer's massive rows may have misled.
//!
//! Along a few directions in which those rows stand out, the solver's model of the curvature is compared with the true
//! one. That reads only the massive rows. Where the two differ much, one pass over all rows shows what a step would gain.

use analysis::{LabelSpace, chances};
use kernels::algebra::Mat;
use kernels::{Matrix, Packed, product};
use rayon::prelude::*;

use super::claim::Claim;
use super::survey::{Survey, rows_at};
use crate::algebra::thinned;
use crate::input::examples::Examples;
use crate::{Job, Probe, TrainError};

/// A model of the curvature that is at most this many times the true one is good enough to stop by.
const TRUSTED_EXCESS: f64 = 10.0;
/// A basis in `f32` cannot tell what lies beside a direction with this many times the ordinary rows' curvature.
const RESOLVED_EXCESS: f64 = 1e5;
/// Ordinary rows that are measured along the directions.
const SAMPLED_ROWS: usize = 256;
/// Rows that are read at a time.
const TILE_ROWS: usize = 1024;

/// The places of those `claims` that are in doubt. The job's only source has the `features` that they read, or all.
pub(super) fn places(
    job: Job,
    survey: &Survey,
    features: Option<&[u32]>,
    claims: &[Claim],
) -> Result<Vec<usize>, TrainError> {
    let Some(directions) = Directions::new(job, survey, features)? else { return Ok(Vec::new()) };
    // Sparse features have no basis, so their solvers are blind to the correlation that massive rows bring.
    let resolved = if job.sources[0].is_sparse() { TRUSTED_EXCESS } else { RESOLVED_EXCESS };
    let mut doubted = Vec::new();
    let mut suspects = Vec::new();
    for (place, claim) in claims.iter().enumerate() {
        let Some(suspect) = Suspect::new(place, claim, job.train) else { continue };
        let excess = directions.excess(&suspect, None);
        if excess > resolved || !claim.fit.status.is_finished() {
            doubted.push(place);
        } else if excess > TRUSTED_EXCESS {
            suspects.push(suspect);
        }
    }

    let curvatures = directions.sums(&suspects, &survey.massive, Derivative::Second)?;
    let mut curvatures = curvatures.iter();
    suspects.retain(|suspect| directions.excess(suspect, curvatures.next()) > TRUSTED_EXCESS);
    let slopes = directions.sums(&suspects, &Vec::from_iter(0..job.train.len()), Derivative::First)?;
    for (suspect, slopes) in suspects.iter().zip(&slopes) {
        if directions.hidden_gap(suspect, slopes) > suspect.allowed_gap {
            doubted.push(suspect.place);
        }
    }
    Ok(doubted)
}

/// A fit, with what its solver took the loss to be like.
struct Suspect<'a> {
    place: usize,
    claim: &'a Claim<'a>,
    /// The claim's probe, on its features in rising order.
    probe: Probe,
    examples: Examples<'a>,
    /// About the mean curvature of a row's loss along each output.
    curvatures: Vec<f64>,
    allowed_gap: f64,
}

impl<'a> Suspect<'a> {
    /// `None` for a fit to too few labels, which no solver made.
    fn new(place: usize, claim: &'a Claim, train: &'a [usize]) -> Option<Self> {
        let objective = claim.fit.objective?;
        let outputs = claim.fit.probe.outputs();
        let (prior_loss, curvatures) = match claim.class_counts(train) {
            Some(class_counts) if class_counts.present.len() < 2 => return None,
            Some(class_counts) => {
                let prior_loss = -class_counts.shares().iter().map(|share| share * libm::log(*share)).sum::<f64>();
                // The curvature of a cross-entropy falls at least about as fast as its value.
                let curvature = |(&count, weight): (&usize, &f64)| {
                    let share = count as f64 * weight;
                    share * (1.0 - share) * (objective / prior_loss).min(1.0)
                };
                let classes = class_counts.counts.iter().zip(&class_counts.row_weights);
                (prior_loss, classes.take(outputs).map(curvature).collect())
            }
            None => {
                ((0..outputs).map(|output| 0.5 * claim.target.space.unit(output).powi(2)).sum(), vec![1.0; outputs])
            }
        };
        Some(Self {
            place,
            claim,
            probe: claim.ordered_probe(),
            examples: Examples::new(claim.target, claim.weights, train, &[]),
            curvatures,
            allowed_gap: claim.target.grid.tolerance * objective.min(prior_loss - objective),
        })
    }

    /// The loss's derivative by each of the `outputs` of the training row at `place`.
    fn derivatives(&self, place: usize, outputs: &[f32], derivative: Derivative) -> Vec<f64> {
        let Some(label) = self.examples.label(place) else { return Vec::new() };
        let weight = f64::from(self.examples.weight(place)) / self.examples.train.len() as f64;
        if let LabelSpace::Values(values) = self.claim.target.space {
            let of_output = |(output, wanted): (&f32, &f32)| match derivative {
                Derivative::First => weight * f64::from(output - wanted),
                Derivative::Second => weight,
            };
            return outputs.iter().zip(values.of(label)).map(of_output).collect();
        }
        let of_class = |(class, chance): (u32, f64)| match derivative {
            Derivative::First => weight * (chance - f64::from(class == label)),
            Derivative::Second => weight * chance * (1.0 - chance),
        };
        // A lone logit is the second class's.
        (0..).zip(chances(outputs).1).skip(usize::from(outputs.len() == 1)).map(of_class).collect()
    }
}

#[derive(Clone, Copy)]
enum Derivative {
    First,
    Second,
}

/// Unit vectors along which massive rows stand out, and how the rows lie along each.
struct Directions<'a> {
    job: Job<'a>,
    vectors: Matrix,
    /// The mean of the ordinary rows.
    means: Vec<f64>,
    /// What the ordinary rows add to the mean square about that, and what the massive rows do.
    ordinary: Vec<f64>,
    massive: Vec<f64>,
}

impl<'a> Directions<'a> {
    fn new(job: Job<'a>, survey: &Survey, features: Option<&[u32]>) -> Result<Option<Self>, TrainError> {
        let vectors = survey.directions(job.sources[0], job.train, features)?;
        let count = vectors.shape()[0];
        if count == 0 {
            return Ok(None);
        }
        let mut sample = product(&vectors, &read(job, &thinned(&survey.ordinary, SAMPLED_ROWS))?).transposed();
        let means: Vec<f64> = sample.centre().into_iter().map(f64::from).collect();
        let ordinary = sample.column_means(|value| f64::from(value).powi(2));
        let mut massive = vec![0.0; count];
        for places in survey.massive.chunks(TILE_ROWS) {
            for ((sum, mean), along) in
                massive.iter_mut().zip(&means).zip(product(&vectors, &read(job, places)?).rows())
            {
                *sum +=
                    along.iter().map(|&along| (f64::from(along) - mean).powi(2)).sum::<f64>() / job.train.len() as f64;
            }
        }
        Ok(Some(Self { job, vectors, means, ordinary, massive }))
    }

    /// For each suspect, the `[directions, outputs]` derivatives of the loss on the rows at `places`.
    fn sums(&self, suspects: &[Suspect], places: &[usize], derivative: Derivative) -> Result<Vec<Mat>, TrainError> {
        let count = self.means.len();
        let mut sums: Vec<Mat> = suspects.iter().map(|suspect| Mat::zeros(count, suspect.curvatures.len())).collect();
        for places in places.chunks(TILE_ROWS).filter(|_| !suspects.is_empty()) {
            let tile = read(self.job, places)?;
            let along = product(&self.vectors, &tile);
            let factors = Mat::from_fn(count, places.len(), |direction, row| {
                let distance = f64::from(along.row(direction)[row]) - self.means[direction];
                if matches!(derivative, Derivative::First) { distance } else { distance * distance }
            });
            sums.par_iter_mut().zip(suspects).for_each(|(sums, suspect)| {
                let probe = &suspect.probe;
                let mut outputs = product(&probe.layers[0].weight, &tile).transposed();
                for (row, outputs) in outputs.rows_mut().enumerate() {
                    kernels::add_scaled(outputs, 1.0, &probe.layers[0].bias);
                    for (output, term) in suspect.derivatives(places[row], outputs, derivative).into_iter().enumerate()
                    {
                        let pairs = sums.column_mut(output).iter_mut().zip(factors.column(row));
                        pairs.for_each(|(sum, factor)| *sum += term * factor);
                    }
                }
            });
        }
        Ok(sums)
    }

    /// The objective's curvature along a direction and an output, without the massive rows.
    fn ordinary_curvature(&self, suspect: &Suspect, direction: usize, output: usize) -> f64 {
        (suspect.curvatures[output] * self.ordinary[direction] + suspect.claim.l2).max(1e-30)
    }

    /// The most times that the modelled curvature exceeds the true one, to which massive rows add `curvatures` or nothing.
    fn excess(&self, suspect: &Suspect, curvatures: Option<&Mat>) -> f64 {
        let excesses = Mat::from_fn(self.means.len(), suspect.curvatures.len(), |direction, output| {
            let ordinary = self.ordinary_curvature(suspect, direction, output);
            let modelled = ordinary + suspect.curvatures[output] * self.massive[direction];
            modelled / (ordinary + curvatures.map_or(0.0, |curvatures| curvatures[(direction, output)]))
        });
        excesses.largest()
    }

    /// The most that a step along one direction would gain if no massive row resisted it, given the loss's `slopes`.
    fn hidden_gap(&self, suspect: &Suspect, slopes: &Mat) -> f64 {
        let Claim { target, l2, .. } = suspect.claim;
        let weights = product(&self.vectors, &Packed::transposed(&suspect.probe.layers[0].weight));
        let gain = |direction: usize, output: usize| {
            let slope = slopes[(direction, output)] + l2 * f64::from(weights.row(direction)[output]);
            0.5 * (slope * target.space.unit(output)).powi(2) / self.ordinary_curvature(suspect, direction, output)
        };
        let of_direction = |direction| (0..slopes.ncols()).map(|output| gain(direction, output)).sum::<f64>();
        (0..slopes.nrows()).map(of_direction).fold(0.0, f64::max)
    }
}

/// The factor that takes weights to their outputs on the training rows at `places`.
fn read(job: Job, places: &[usize]) -> Result<Packed, TrainError> {
    job.workspace.device.stop.check()?;
    Ok(job.sources[0].read(&rows_at(job.train, places))?.to_outputs())
}
