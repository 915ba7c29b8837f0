//! Logistic regressions along their paths of penalties, which the caller may cut short.

use analysis::LabelSpace;

use crate::fast::linear::designs::Designs;
use crate::fast::linear::logistic::Request;
use crate::input::target::{Path, RowWeights};
use crate::observer::{EndsPath, Observer};
use crate::{Design, Fit, Fits, Job, Target, TrainError, reference, uses_reference};

/// A job's layers, ready for any number of logistic regressions.
pub struct PathSearch<'a>(Prepared<'a>);

enum Prepared<'a> {
    Fused(Designs<'a>),
    Reference(reference::Bases<'a>),
}

impl<'a> PathSearch<'a> {
    /// `designs` are as [`Job::fit`] takes them. If there are none, it leaves those that such a fit can use too.
    pub(crate) fn new(job: Job<'a>, designs: &'a mut Vec<Design>, has_ridge: bool) -> Result<Self, TrainError> {
        Ok(Self(match uses_reference(job.workspace.device) {
            true => Prepared::Reference(reference::Bases::new(job)?),
            false => Prepared::Fused(Designs::new(job, designs, has_ridge)?),
        }))
    }

    /// For each source, then each target, the first fits of its grid. Every target must be a linear probe of classes.
    ///
    /// `on_fit(target, penalty)` is called as each one ends, once for all seeds.
    pub fn fit(
        &self,
        targets: &[Target],
        ends_path: EndsPath,
        on_fit: &(dyn Fn(usize, usize) + Sync),
    ) -> Result<Fits, TrainError> {
        let penalties = |target: &Target| target.grid.settings.iter().filter_map(|setting| setting.l2).collect();
        let paths: Vec<Path> = targets
            .iter()
            .map(|target| Path { target: *target, weights: RowWeights(None), l2: penalties(target) })
            .collect();
        let requests = paths.iter().map(|path| match *path.target.space {
            LabelSpace::Classes { count, balance } => Request { path, classes: count, balance },
            LabelSpace::Values(_) => unreachable!("ridge regression has a closed form, and no path to cut short"),
        });
        let observer = Observer { on_fit, ends_path: Some(ends_path) };
        let layers = match &self.0 {
            Prepared::Fused(designs) => designs.solve(&requests.collect::<Vec<_>>(), observer)?,
            Prepared::Reference(bases) => bases.fit(&paths, observer)?,
        };
        let for_each_seed = |(fits, target): (Vec<Fit>, &Target)| {
            fits.into_iter().flat_map(|fit| std::iter::repeat_n(fit, target.grid.seeds)).collect()
        };
        Ok(Fits(layers.into_iter().map(|fits| fits.into_iter().zip(targets).map(for_each_seed).collect()).collect()))
    }
}
