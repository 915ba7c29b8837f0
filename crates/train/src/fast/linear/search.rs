//! Logistic regressions along their paths of penalties, which the caller may cut short.

use analysis::LabelSpace;

use crate::fast::linear::design::alike_layers;
use crate::fast::linear::logistic::{self, Request};
use crate::input::target::{Path, RowWeights};
use crate::observer::{EndsPath, Observer};
use crate::{Design, Fit, Job, Target, TrainError};

/// A job's layers, ready for any number of logistic regressions.
pub struct PathSearch<'a> {
    job: Job<'a>,
    shared: &'a [Design],
    /// A GPU that leaves ridge regression to the CPU needs designs of its own.
    own: Vec<Design>,
}

impl<'a> PathSearch<'a> {
    /// `designs` are as [`Job::fit`] takes them. If there are none, it leaves those that such a fit can use too.
    pub fn new(job: Job<'a>, designs: &'a mut Vec<Design>, has_ridge: bool) -> Result<Self, TrainError> {
        let device = job.workspace.device;
        if has_ridge && device.is_gpu() && !device.is_chosen {
            return Ok(Self { job, shared: &[], own: Design::of_all(job, false)? });
        }
        if designs.is_empty() {
            *designs = Design::of_all(job, has_ridge)?;
        }
        Ok(Self { job, shared: designs, own: Vec::new() })
    }

    /// For each source, then each target, the first fits of its grid. Every target must be a linear probe of classes.
    ///
    /// `on_fit(target, penalty)` is called as each one ends, once for all seeds.
    pub fn fit(
        &self,
        targets: &[Target],
        ends_path: EndsPath,
        on_fit: &(dyn Fn(usize, usize) + Sync),
    ) -> Result<Vec<Vec<Vec<Fit>>>, TrainError> {
        let penalties = |target: &Target| target.grid.settings.iter().filter_map(|setting| setting.l2).collect();
        let paths: Vec<Path> = targets
            .iter()
            .map(|target| Path { target: *target, weights: RowWeights(None), l2: penalties(target) })
            .collect();
        let requests = paths.iter().map(|path| match *path.target.space {
            LabelSpace::Classes { count, balance } => Request { path, classes: count, balance },
            LabelSpace::Values(_) => unreachable!("ridge regression has a closed form, and no path to cut short"),
        });
        let layers = self.solve(&requests.collect::<Vec<_>>(), Observer { on_fit, ends_path: Some(ends_path) })?;
        let for_each_seed = |(fits, target): (Vec<Fit>, &Target)| {
            fits.into_iter().flat_map(|fit| std::iter::repeat_n(fit, target.grid.seeds)).collect()
        };
        Ok(layers.into_iter().map(|fits| fits.into_iter().zip(targets).map(for_each_seed).collect()).collect())
    }

    /// For each source, each request's fits.
    pub(crate) fn solve(&self, requests: &[Request], observer: Observer) -> Result<Vec<Vec<Vec<Fit>>>, TrainError> {
        let mut layers = Vec::new();
        for (first, job, alike) in alike_layers(self.job, if self.own.is_empty() { self.shared } else { &self.own }) {
            let ends_path =
                observer.ends_path.map(|ends_path| move |layer: usize, fits| ends_path(first + layer, fits));
            let ends_path = ends_path.as_ref().map(|own| own as EndsPath);
            layers.extend(logistic::fit(job, alike, requests, Observer { ends_path, ..observer })?);
        }
        Ok(layers)
    }
}
