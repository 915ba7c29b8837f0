//! Where minibatches come from: rows kept on the device, or for a layer too large for that, its source.

use kernels::DeviceError;
use kernels::network::{Inputs, Minibatch, Places};

use crate::{Job, TrainError, Workspace};

pub(super) struct Feed<'a> {
    job: Job<'a>,
    /// The training rows, then the validation rows.
    rows: Vec<usize>,
    resident: Option<Inputs>,
}

impl<'a> Feed<'a> {
    pub fn new(job: Job<'a>) -> Result<Self, TrainError> {
        let mut feed = Self { job, rows: [job.train, job.val].concat(), resident: None };
        let values = feed.rows.len() * Inputs::columns(job.workspace.device, job.sources[0].width());
        let (Workspace { device, layer_bytes, device_bytes, .. }, all) = (job.workspace, values * job.sources.len());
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
        let Job { workspace: Workspace { device, .. }, sources, .. } = self.job;
        #[cfg(feature = "gpu")]
        if let Some(gpu) = device.gpu() {
            let shape = [sources.len(), rows.len(), sources[0].width()];
            return Inputs::on_gpu(device, gpu.clone(), shape, |layer, out| sources[layer].write(&gpu, rows, out));
        }
        Ok(Inputs::new(device, sources.iter().map(|source| source.read(rows)).collect::<Result<_, _>>()?))
    }

    pub fn batch(&self, places: &Places, for_training: bool) -> Result<Minibatch, TrainError> {
        if let Some(inputs) = &self.resident {
            return Ok(inputs.batch(places, for_training)?);
        }
        let rows: Vec<usize> = places.as_slice().iter().map(|&place| self.rows[place]).collect();
        let all = Places::new(self.job.workspace.device, (0..rows.len()).collect())?;
        Ok(self.load(&rows)?.batch(&all, for_training)?)
    }
}
