//! Where minibatches come from: rows kept on the device, or for a layer too large for that, its source.

use std::ops::RangeInclusive;

use kernels::network::{Inputs, Minibatch, Places, Sequences};
use kernels::{DeviceError, Precision};

use crate::{Job, Source, Tokens, TrainError, Workspace};

/// From this many features, and rows of a minibatch, the first layer's products repay their rounding to 16 bits.
const ROUNDED_SIZE: usize = 128;
/// Features of a mean variance outside this range would lose the biases' column of ones to rounding, or be lost to it.
const ROUNDED_VARIANCES: RangeInclusive<f64> = 1e-2..=1e2;

pub(super) struct Batch {
    pub rows: Minibatch,
    /// The sequences that the rows make, if they are tokens.
    pub sequences: Option<Sequences>,
}

pub(super) struct Feed<'a> {
    job: Job<'a>,
    /// The job's sources, or their tokens.
    sources: Vec<&'a dyn Source>,
    /// The training rows, then the validation rows; or their tokens.
    rows: Vec<usize>,
    /// If the rows are tokens, this lists 0 and then where each sequence ends among them.
    offsets: Option<Vec<usize>>,
    resident: Option<Inputs>,
}

impl<'a> Feed<'a> {
    pub fn new(job: Job<'a>, reads_tokens: bool) -> Result<Self, TrainError> {
        let sources = job.sources.to_vec();
        let rows = [job.train, job.val].concat();
        let mut feed = Self { job, sources, rows, offsets: None, resident: None };
        if reads_tokens {
            let tokens = Tokens::of(job.sources[0]);
            (feed.offsets, feed.rows) = (Some(tokens.offsets(&feed.rows)), tokens.rows(&feed.rows));
            feed.sources.iter_mut().for_each(|source| *source = Tokens::of(*source).source);
        }
        let values = feed.rows.len() * Inputs::columns(job.workspace.device, job.sources[0].width());
        let Workspace { device, layer_bytes, device_bytes, .. } = job.workspace;
        let all = values * job.sources.len();
        let fits = match device.is_gpu() {
            true => device.allow(all).is_ok() && all * size_of::<f32>() <= device_bytes,
            // On the host they are copied once on their way.
            false => job.sources[0].is_sparse() || 2 * values * size_of::<f32>() <= layer_bytes,
        };
        if fits {
            feed.resident = match feed.load(&feed.rows) {
                Err(TrainError::Device(DeviceError::OutOfMemory)) => None,
                loaded => Some(loaded?),
            };
        }
        Ok(feed)
    }

    fn load(&self, rows: &[usize]) -> Result<Inputs, TrainError> {
        let device = self.job.workspace.device;
        let sources = &self.sources;
        #[cfg(feature = "gpu")]
        if let Some(gpu) = device.gpu() {
            let shape = [sources.len(), rows.len(), sources[0].width()];
            return Inputs::on_gpu(device, gpu.clone(), shape, |layer, out| sources[layer].write(&gpu, rows, out));
        }
        Ok(Inputs::new(device, sources.iter().map(|source| source.read(rows)).collect::<Result<_, _>>()?))
    }

    pub fn batch(&self, places: &Places, for_training: bool) -> Result<Batch, TrainError> {
        let Some(offsets) = &self.offsets else {
            return Ok(Batch { rows: self.rows_at(places, for_training)?, sequences: None });
        };
        let device = self.job.workspace.device;
        let mut tokens = Vec::new();
        let mut ends = vec![0];
        for &place in places.as_slice() {
            tokens.extend(offsets[place]..offsets[place + 1]);
            ends.push(tokens.len());
        }
        let rows = self.rows_at(&Places::new(device, tokens)?, for_training)?;
        Ok(Batch { rows, sequences: Some(Sequences::new(device, ends)?) })
    }

    fn rows_at(&self, places: &Places, for_training: bool) -> Result<Minibatch, TrainError> {
        let is_tall = self.offsets.is_some() || places.as_slice().len() >= ROUNDED_SIZE;
        let precision = |layer: usize| {
            let width = self.sources[layer].width();
            let variance = self.sources[layer].total_variance();
            let is_rounded = is_tall && width >= ROUNDED_SIZE && ROUNDED_VARIANCES.contains(&(variance / width as f64));
            if is_rounded { Precision::Half } else { Precision::Full }
        };
        if let Some(inputs) = &self.resident {
            return Ok(inputs.batch(places, for_training, precision)?);
        }
        let rows: Vec<usize> = places.as_slice().iter().map(|&place| self.rows[place]).collect();
        let all = Places::new(self.job.workspace.device, (0..rows.len()).collect())?;
        Ok(self.load(&rows)?.batch(&all, for_training, precision)?)
    }
}
