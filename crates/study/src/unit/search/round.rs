//! One round of a search: the fits that label sets wish for, in as few stacks as may be, and their validation scores.

use std::collections::BTreeSet;
use std::sync::{Mutex, OnceLock, PoisonError};

use rayon::prelude::*;
use train::{Design, Ended, Fits, Grid, Layers, PathSearch, Source, Target, Workspace};

use super::lookout::{Walk, Watch, decide};
use super::request::Search;
use super::trail::{Course, Trail};
use crate::Error;
use crate::running::stopwatch::Phase;
use crate::unit::scoring::{Candidate, Scorer};

/// The settings that one label set is to be fitted at, in rising order.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Wish {
    /// The place of its task and probe in the search.
    pub position: usize,
    pub set: usize,
    pub settings: Vec<usize>,
}

/// One layer's state between rounds.
pub(super) struct Layer<'a> {
    pub scorer: Scorer<'a>,
    pub design: Option<Design>,
    /// These are by task and probe, and then by label set, as `choices` are.
    pub trails: Vec<Vec<Trail>>,
    pub choices: Vec<Vec<usize>>,
    /// They are in rising order.
    pub wishes: Vec<Wish>,
}

impl Search<'_> {
    /// Fits and scores what each of `layers` wishes for.
    ///
    /// A GPU gains by stacking layers, so there each is fitted for the wishes of all, and keeps its own.
    pub(super) fn grant(&self, courses: &[Course], layers: &mut [Layer]) -> Result<(), Error> {
        let is_gpu = self.scorers[0].workspace.device.is_gpu();
        for stacked in layers.chunk_by_mut(|a, b| is_gpu || a.wishes == b.wishes) {
            let wishes = BTreeSet::from_iter(stacked.iter().flat_map(|layer| layer.wishes.iter().cloned()));
            if !wishes.is_empty() {
                self.timed(Phase::Fitting, || self.fit(courses, stacked, &Vec::from_iter(wishes)))?;
                self.timed(Phase::Scoring, || self.score(stacked))?;
            }
        }
        Ok(())
    }

    pub(super) fn timed<T>(&self, phase: Phase, work: impl FnOnce() -> T) -> T {
        let Some(stopwatch) = self.stopwatch else { return work() };
        let meter = &self.scorers[0].workspace.device.meter;
        stopwatch.time(phase, || match phase {
            Phase::Fitting => meter.in_phase(|seconds| &mut seconds.fitting, work),
            _ => meter.in_phase(|seconds| &mut seconds.scoring, work),
        })
    }

    /// Fits all of `wishes` on each layer, and files the fits that it wished for.
    fn fit(&self, courses: &[Course], layers: &mut [Layer], wishes: &[Wish]) -> Result<(), Error> {
        let select = |wish: &Wish| self.task_probes[wish.position].fitted.select(wish.settings.iter().copied());
        let grids: Vec<Grid> = wishes.iter().map(select).collect();
        let whole = wishes.iter().map(|wish| self.task_probes[wish.position].target(wish.set));
        let targets: Vec<Target> = whole.zip(&grids).map(|(whole, grid)| Target { grid, ..whole }).collect();

        let scorers: Vec<Scorer> = layers.iter().map(|layer| layer.scorer).collect();
        let sources: Vec<&dyn Source> = scorers.iter().map(|scorer| scorer.source).collect();
        let designs: Vec<Option<Design>> = layers.iter_mut().map(|layer| layer.design.take()).collect();
        let designs = designs.into_iter().collect::<Option<_>>().unwrap_or_default();
        let mut stacked = Layers { designs, ..Layers::new(&sources, self.train, &scorers[0].fold.val) };
        let watch =
            |layer: &Layer| Vec::from_iter(wishes.iter().map(|wish| self.watch(&courses[wish.position], layer, wish)));
        let mut watches: Vec<Vec<Watch>> = layers.iter().map(watch).collect();

        let report =
            |target: usize, place: usize| (self.on_fit)(wishes[target].position, wishes[target].settings[place]);
        let mut fits = if courses[wishes[0].position].is_linear() {
            let fits = self.fit_paths(&scorers, &mut stacked, &targets, &mut watches, &report)?;
            layers.iter_mut().zip(stacked.designs).for_each(|(layer, design)| layer.design = Some(design));
            fits
        } else {
            let on_fit = |target: usize, fit: usize| report(target, fit / targets[target].grid.seeds);
            scorers[0].trainer().fit_layers(stacked, &targets, &on_fit).map_err(Error::in_layer(scorers[0].name))?
        };

        for (index, (layer, watches)) in layers.iter_mut().zip(watches).enumerate() {
            for (target, (wish, watch)) in wishes.iter().zip(watches).enumerate() {
                if let Watch::Unwanted = watch {
                    continue;
                }
                let trail = &mut layer.trails[wish.position][wish.set];
                let found = fits.take(index, target);
                for (place, (seeds, &setting)) in
                    found.chunks(targets[target].grid.seeds).zip(&wish.settings).enumerate()
                {
                    let seeds =
                        &seeds[..self.task_probes[wish.position].seeds_at(&targets[target].grid.settings[place])];
                    trail.fits[setting] = seeds.to_vec();
                    if let Watch::Walk(walk) = &watch
                        && let Some(score) = walk.score_of(place, &seeds[0])
                    {
                        trail.scores[setting] = vec![score; seeds.len()];
                    }
                }
            }
        }
        Ok(())
    }

    fn watch<'c>(&self, course: &'c Course, layer: &Layer, wish: &Wish) -> Watch<'c> {
        if layer.wishes.binary_search(wish).is_err() {
            return Watch::Unwanted;
        }
        if !course.is_interruptible() || wish.settings.len() == 1 {
            return Watch::Whole;
        }
        let (first, scores) = course.scores_on(&course.rules[0], &layer.trails[wish.position][wish.set]);
        Watch::Walk(Walk::new(&course.rules[0], first, scores))
    }

    /// Fits linear probes, each as far as its watch lets it. `watches` are by layer and then by target.
    fn fit_paths(
        &self,
        scorers: &[Scorer],
        layers: &mut Layers,
        targets: &[Target],
        watches: &mut [Vec<Watch>],
        report: &(dyn Fn(usize, usize) + Sync),
    ) -> Result<Fits, Error> {
        let watches = Vec::from_iter(watches.iter_mut().map(Mutex::new));
        let failure = OnceLock::new();
        let ends_path = |layer: usize, ended: Vec<Ended>| {
            let mut watches = watches[layer].lock().unwrap_or_else(PoisonError::into_inner);
            let count = ended.len();
            decide(&scorers[layer], targets, &mut watches, ended).unwrap_or_else(|error| {
                failure.get_or_init(|| error);
                vec![true; count]
            })
        };
        let search = PathSearch {
            targets,
            has_ridge: self
                .task_probes
                .iter()
                .any(|task_probe| task_probe.needs_design() && task_probe.task.has_values()),
            ends_path: &ends_path,
            on_fit: &|target, penalty| (0..targets[target].grid.seeds).for_each(|_| report(target, penalty)),
        };
        let fits = scorers[0].trainer().search(layers, search);
        failure.into_inner().map_or(Ok(()), Err)?;
        fits.map_err(Error::in_layer(scorers[0].name))
    }

    /// Scores the fits of this round that no decision has needed yet.
    fn score(&self, layers: &mut [Layer]) -> Result<(), Error> {
        for layers in layers.chunks_mut(self.scored_at_once) {
            let scored: Vec<_> = layers.par_iter_mut().map(|layer| self.score_layer(layer)).collect();
            // The first layer's error is the one reported, whichever thread fails first.
            scored.into_iter().collect::<Result<(), Error>>()?;
        }
        Ok(())
    }

    fn score_layer(&self, layer: &mut Layer) -> Result<(), Error> {
        let mut places = Vec::new();
        let mut candidates = Vec::new();
        for wish in &layer.wishes {
            let Trail { fits, scores, .. } = &layer.trails[wish.position][wish.set];
            let Target { labels, space, .. } = self.task_probes[wish.position].target(wish.set);
            for &setting in wish.settings.iter().filter(|&&setting| scores[setting].len() < fits[setting].len()) {
                places.push((wish, setting));
                candidates.push(Candidate { seeds: &fits[setting], labels, space });
            }
        }
        let workspace = layer.scorer.workspace;
        let workspace = Workspace { stack_bytes: workspace.stack_bytes / self.scored_at_once, ..workspace };
        let scores = Scorer { workspace, ..layer.scorer }.validation_scores(&candidates)?;
        for ((wish, setting), scores) in places.into_iter().zip(scores) {
            layer.trails[wish.position][wish.set].scores[setting] = scores;
        }
        Ok(())
    }
}
