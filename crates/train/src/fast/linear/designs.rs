//! The designs that logistic regressions are fitted on.

use crate::fast::linear::design::alike_layers;
use crate::fast::linear::logistic::{self, Request};
use crate::observer::{EndsPath, Observer};
use crate::{Design, Fit, Job, TrainError, designs_on_gpu};

/// A job's layers, ready for any number of logistic regressions.
pub(crate) struct Designs<'a> {
    job: Job<'a>,
    shared: &'a [Design],
    /// A GPU that leaves ridge regression to the CPU cannot share its designs.
    unshared: Vec<Design>,
}

impl<'a> Designs<'a> {
    /// If `designs` is empty, the designs that ridge regression can use too are left in it.
    pub fn new(job: Job<'a>, designs: &'a mut Vec<Design>, has_ridge: bool) -> Result<Self, TrainError> {
        let device = job.workspace.device;
        if device.is_gpu() && !designs_on_gpu(device, has_ridge) {
            return Ok(Self { job, shared: &[], unshared: Design::of_all(job, false)? });
        }
        if designs.is_empty() {
            *designs = Design::of_all(job, has_ridge)?;
        }
        Ok(Self { job, shared: designs, unshared: Vec::new() })
    }

    /// Returns each request's fits for each source.
    pub fn solve(&self, requests: &[Request], observer: Observer) -> Result<Vec<Vec<Vec<Fit>>>, TrainError> {
        let mut layers = Vec::new();
        let designs = if self.unshared.is_empty() { self.shared } else { &self.unshared };
        for (first, job, alike) in alike_layers(self.job, designs) {
            let ends_path =
                observer.ends_path.map(|ends_path| move |layer: usize, fits| ends_path(first + layer, fits));
            let ends_path = ends_path.as_ref().map(|ends_path| ends_path as EndsPath);
            layers.extend(logistic::fit(job, alike, requests, Observer { ends_path, ..observer })?);
        }
        Ok(layers)
    }
}
