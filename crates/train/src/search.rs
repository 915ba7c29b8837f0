//! Linear probes along their paths of penalties, which the caller may cut short and then take up again.

use crate::by_tag::{self, Turn};
use crate::input::target::{Path, RowWeights};
use crate::observer::{EndsPath, Observer};
use crate::{Design, Ended, Fit, Fits, Job, Target, TrainError, uses_reference};

/// What a search asks of the linear solvers.
#[derive(Clone, Copy)]
pub struct PathSearch<'a> {
    /// Each is a linear probe that reads every feature.
    pub targets: &'a [Target<'a>],
    /// Whether this or a later search on the same layers has a ridge regression, which needs all of their axes.
    pub has_ridge: bool,
    /// It is asked about the fits of classes. Those of values or tags may come without asking.
    pub ends_path: EndsPath<'a>,
    /// Is told the numbers of the target and the penalty as each fit ends, once for all seeds.
    pub on_fit: &'a (dyn Fn(usize, usize) + Sync),
}

impl PathSearch<'_> {
    /// For each source, then each target, the first fits of its grid. `designs` are made if there are none, and kept.
    pub(crate) fn fit(self, job: Job, designs: &mut Vec<Design>) -> Result<Fits, TrainError> {
        if designs.is_empty() && !uses_reference(job.workspace.device) {
            *designs = Design::of_all(job, self.has_ridge)?;
        }
        by_tag::fit(job, self.targets, |job, turn| self.fit_turn(job, designs, turn))
    }

    fn fit_turn(self, job: Job, designs: &mut Vec<Design>, turn: Turn) -> Result<Vec<Vec<Vec<Fit>>>, TrainError> {
        let Turn { targets, completes, has_tags } = turn;
        let on_fit =
            |place: usize, penalty| completes[place].into_iter().for_each(|target| (self.on_fit)(target, penalty));
        let renumbered = |ended: Ended| Some(Ended { target: completes[ended.target]?, ..ended });
        let ends_path =
            |layer, ended: Vec<Ended>| (self.ends_path)(layer, ended.into_iter().filter_map(renumbered).collect());
        let observer = Observer { on_fit: &on_fit, ends_path: (!has_tags).then_some(&ends_path as EndsPath) };
        let penalties = |target: &Target| target.grid.settings.iter().filter_map(|setting| setting.l2).collect();
        let paths: Vec<Path> = targets
            .iter()
            .map(|target| Path { target: *target, weights: RowWeights(None), l2: penalties(target) })
            .collect();
        let layers = job.fit_linear(designs, self.has_ridge, &paths, observer)?;
        let for_each_seed = |(fits, target): (Vec<Fit>, &Target)| {
            fits.into_iter().flat_map(|fit| std::iter::repeat_n(fit, target.grid.seeds)).collect()
        };
        Ok(layers.into_iter().map(|fits| fits.into_iter().zip(targets).map(for_each_seed).collect()).collect())
    }
}
