//! Linear probes on a GPU. A layer's rows stay there, and the host has only small decompositions and a recheck.

mod axes;
mod centred;
mod recheck;
pub(crate) mod ridge;
pub(crate) mod scores;
mod unrotated;

use std::ops::Range;

use kernels::gpu::{DeviceLayer, DeviceMatrix};
use kernels::{DeviceError, Problems, Solution};
use rayon::prelude::*;

use crate::{Job, TrainError};
use centred::Centred;
pub(crate) use unrotated::Unrotated;

/// Solves every problem on each of `designs`, which are alike.
pub(crate) fn solve(job: Job, designs: &[&Unrotated], problems: &Problems) -> Result<Vec<Vec<Solution>>, TrainError> {
    let writers: Vec<_> = (designs.iter().zip(job.sources))
        .map(|(&Unrotated { gpu, shift, .. }, &source)| {
            move |rows: Range<usize>, out: &DeviceMatrix| {
                Centred { gpu, source, shift }.write(&job.train[rows], out).map_err(|error| match error {
                    TrainError::Device(error) => error,
                    // These rows were read without fault when the basis was found.
                    other => DeviceError::failed(other),
                })
            }
        })
        .collect();
    let layers: Vec<DeviceLayer> =
        designs.iter().zip(&writers).map(|(design, write)| DeviceLayer { basis: &design.basis, write }).collect();
    let solved = designs[0].gpu.solve(job.train.len(), &layers, problems)?;
    (designs.par_iter().zip(job.sources).zip(&solved))
        .try_for_each(|((design, &source), solutions)| recheck::confirm(job, design, source, problems, solutions))?;
    Ok(solved)
}
