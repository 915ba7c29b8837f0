//! Where minibatches come from: rows kept on the device, or for a layer too large for that, its source.

use kernels::network::{Inputs, Minibatch};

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
        let values = feed.rows.len() * (1 + job.sources[0].width());
        // On the host they are copied once on their way.
        let (Workspace { device, layer_bytes, device_bytes, .. }, all) = (job.workspace, values * job.sources.len());
        let fits_device = !device.is_gpu() || (device.allow(all).is_ok() && all * size_of::<f32>() <= device_bytes);
        if job.sources[0].is_sparse() || (2 * values * size_of::<f32>() <= layer_bytes && fits_device) {
            feed.resident = Some(feed.load(&feed.rows)?);
        }
        Ok(feed)
    }

    fn load(&self, rows: &[usize]) -> Result<Inputs, TrainError> {
        let layers = self.job.sources.iter().map(|source| source.read(rows)).collect::<Result<_, _>>()?;
        Ok(Inputs::new(self.job.workspace.device, layers)?)
    }

    pub fn batch(&self, places: &[usize], for_training: bool) -> Result<Minibatch, TrainError> {
        if let Some(inputs) = &self.resident {
            return Ok(inputs.batch(places, for_training));
        }
        let rows: Vec<usize> = places.iter().map(|&place| self.rows[place]).collect();
        Ok(self.load(&rows)?.batch(&Vec::from_iter(0..rows.len()), for_training))
    }
}
