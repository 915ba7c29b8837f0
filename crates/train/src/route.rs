//! Fitting every probe of some layers on one set of training rows: each setting goes to its solver's stack.

use std::collections::BTreeMap;

use probe_core::{Aggregate, Architecture};

use crate::fast::linear::convex;
use crate::fast::linear::token_linear;
use crate::fast::mean_difference;
use crate::fast::network::{self, Member};
use crate::fast::sparse;
use crate::grid::Solver;
use crate::input::target::{Path, RowWeights};
use crate::{Design, Fit, Job, Probe, Projection, Setting, Target, Tokens, TrainError, Workspace};

/// Penalty paths that go to one solver, and where each one's fits belong.
#[derive(Default)]
struct Queue<'a> {
    paths: Vec<Path<'a>>,
    /// The target, its first setting, and the seed; all seeds if they make no difference.
    places: Vec<(usize, usize, Option<usize>)>,
}

/// The fits of every target, by solver.
#[derive(Default)]
struct Routes<'a> {
    mean_difference: Queue<'a>,
    convex: Queue<'a>,
    /// The places of the targets whose probes read few features.
    sparse: Vec<usize>,
    /// By the number of features and the seed.
    projected: BTreeMap<(usize, usize), Queue<'a>>,
    token_linear: Queue<'a>,
    /// The aggregate of each of those.
    aggregates: Vec<Aggregate>,
    /// Those that read one vector, and those that read every token.
    networks: [Networks<'a>; 2],
}

/// Probes that AdamW trains on the same minibatches.
#[derive(Default)]
struct Networks<'a> {
    members: Vec<Member<'a>>,
    /// Each member's target and fit.
    places: Vec<(usize, usize)>,
}

impl Networks<'_> {
    fn fit(&self, job: Job, layers: &mut [Vec<Vec<Option<Fit>>>], on_fit: OnFit) -> Result<(), TrainError> {
        let on_member = |member: usize| on_fit(self.places[member].0, self.places[member].1);
        for (fits, trained) in layers.iter_mut().zip(network::fit(job, &self.members, &on_member)?) {
            self.places.iter().zip(trained).for_each(|(&(target, slot), fit)| fits[target][slot] = Some(fit));
        }
        Ok(())
    }
}

type OnFit<'a> = &'a (dyn Fn(usize, usize) + Sync);

impl<'a> Routes<'a> {
    fn new(targets: &[Target<'a>], weights: RowWeights<'a>) -> Self {
        let mut routes = Self::default();
        for (index, &target) in targets.iter().enumerate() {
            for (first, settings) in target.grid.paths() {
                let enqueue = |queue: &mut Queue<'a>, seed| {
                    queue.paths.push(Path {
                        target,
                        weights,
                        l2: settings.iter().map(|setting| setting.l2.unwrap_or(0.0)).collect(),
                    });
                    queue.places.push((index, first, seed));
                };
                let seeds = 0..target.grid.seeds;
                match settings[0].solver(target.space) {
                    Solver::MeanDifference => enqueue(&mut routes.mean_difference, None),
                    // Its settings share a ranking or a path, so the target goes to the solver whole.
                    Solver::Sparse => routes.sparse.push(index),
                    Solver::Convex => enqueue(&mut routes.convex, None),
                    Solver::Projected(features) => {
                        seeds.for_each(|seed| {
                            enqueue(routes.projected.entry((features, seed)).or_default(), Some(seed))
                        });
                    }
                    Solver::TokenLinear(aggregate) => {
                        enqueue(&mut routes.token_linear, None);
                        routes.aggregates.push(aggregate);
                    }
                    Solver::Network(optimizer) => {
                        let networks = &mut routes.networks[usize::from(settings[0].architecture.reads_tokens())];
                        for (place, Setting { architecture, l2, .. }) in (first..).zip(settings) {
                            for seed in seeds.clone() {
                                networks.members.push(Member {
                                    target,
                                    weights,
                                    architecture,
                                    l2: l2.unwrap_or(0.0),
                                    optimizer,
                                    seed,
                                });
                                networks.places.push((index, place * target.grid.seeds + seed));
                            }
                        }
                    }
                }
            }
        }
        routes
    }
}

impl Queue<'_> {
    /// The target and the numbers of the fits that a path's fit at one penalty stands for.
    fn slots(&self, path: usize, penalty: usize) -> impl Iterator<Item = (usize, usize)> + use<> {
        let ((target, first, seed), seeds) = (self.places[path], self.paths[path].target.grid.seeds);
        seed.map_or(0..seeds, |seed| seed..seed + 1).map(move |seed| (target, (first + penalty) * seeds + seed))
    }

    /// Files linear `fits` under their targets, each as `convert` makes it for its setting.
    fn file(&self, fits: Vec<Vec<Fit>>, out: &mut [Vec<Option<Fit>>], convert: impl Fn(&Setting, &Probe) -> Probe) {
        for (path, fits) in fits.into_iter().enumerate() {
            let settings = &self.paths[path].target.grid.settings[self.places[path].1..];
            for (penalty, (fit, setting)) in fits.into_iter().zip(settings).enumerate() {
                let fit = Fit { probe: convert(setting, &fit.probe), ..fit };
                self.slots(path, penalty).for_each(|(target, slot)| out[target][slot] = Some(fit.clone()));
            }
        }
    }
}

impl Job<'_> {
    /// For each source, then each target, the fits as its [`crate::Grid`] numbers them.
    ///
    /// `designs` may hold each source's design of the training rows, made ahead. `on_fit(target, fit)` is called as
    /// each fit ends.
    pub fn fit(
        self,
        targets: &[Target],
        designs: Vec<Design>,
        on_fit: &(dyn Fn(usize, usize) + Sync),
    ) -> Result<Vec<Vec<Vec<Fit>>>, TrainError> {
        self.fit_weighted(targets, RowWeights(None), designs, on_fit)
    }

    /// The same with a weight for each row. Mean-difference probes take no notice of them.
    pub(crate) fn fit_weighted(
        self,
        targets: &[Target],
        weights: RowWeights,
        designs: Vec<Design>,
        on_fit: &(dyn Fn(usize, usize) + Sync),
    ) -> Result<Vec<Vec<Vec<Fit>>>, TrainError> {
        let routes = Routes::new(targets, weights);
        let blank: Vec<_> = targets.iter().map(|target| vec![None; target.grid.fits()]).collect();
        let mut layers = vec![blank; self.sources.len()];
        self.fit_convex(designs, &routes, &mut layers, on_fit)?;
        let of_sparse: Vec<Target> = routes.sparse.iter().map(|&target| targets[target]).collect();
        for (out, &source) in layers.iter_mut().zip(self.sources) {
            let fits = sparse::fit(self.workspace, source, (self.train, weights), &of_sparse)?;
            for (&target, fits) in routes.sparse.iter().zip(fits) {
                out[target] = fits.into_iter().flat_map(|fit| vec![Some(fit); targets[target].grid.seeds]).collect();
                (0..out[target].len()).for_each(|fit| on_fit(target, fit));
            }
        }

        let ([pooled, of_tokens], mut rest) = (&routes.networks, &mut layers[..]);
        pooled.fit(self, rest, on_fit)?;
        // Layers share minibatches only if their sequences have the same lengths.
        for sources in self.sources.chunk_by(|&a, &b| Tokens::of(a).spans == Tokens::of(b).spans) {
            let own = rest.split_off_mut(..sources.len()).unwrap_or_default();
            of_tokens.fit(Job { sources, ..self }, own, on_fit)?;
        }
        Ok(layers
            .into_iter()
            .map(|fits| fits.into_iter().map(|fits| fits.into_iter().flatten().collect()).collect())
            .collect())
    }

    fn fit_convex(
        self,
        designs: Vec<Design>,
        routes: &Routes,
        layers: &mut [Vec<Vec<Option<Fit>>>],
        on_fit: &(dyn Fn(usize, usize) + Sync),
    ) -> Result<(), TrainError> {
        let report =
            |queue: &Queue, path, penalty| queue.slots(path, penalty).for_each(|(target, slot)| on_fit(target, slot));
        let solve = |queue: &Queue, job: Job, designs| {
            convex::fit(job, designs, &queue.paths, &|path, penalty| report(queue, path, penalty))
        };

        let linear = solve(&routes.convex, self, designs)?;
        for ((out, &source), linear) in layers.iter_mut().zip(self.sources).zip(linear) {
            routes.convex.file(linear, out, |setting, linear| match setting.architecture {
                Architecture::LowRank(rank) => Probe::factored(&linear.layers[0], rank),
                _ => linear.clone(),
            });
            for (&(features, seed), queue) in &routes.projected {
                let mut random = (self.streams)("random features", seed as u64);
                let projection = Projection::relu(source, features, &mut random);
                let device = &if source.is_sparse() {
                    self.workspace.device.host()
                } else {
                    self.workspace.device.host_unless_chosen()
                };
                let job = Job { workspace: Workspace { device, ..self.workspace }, sources: &[&projection], ..self };
                queue.file(solve(queue, job, Vec::new())?.remove(0), out, |setting, linear| Probe {
                    features: None,
                    architecture: setting.architecture.clone(),
                    layers: vec![projection.layer.clone(), linear.layers[0].clone()],
                });
            }
            if !routes.aggregates.is_empty() {
                let (queue, job) = (&routes.token_linear, Job { sources: &[source], ..self });
                let paths = Vec::from_iter(queue.paths.iter().zip(routes.aggregates.iter().copied()));
                let fits = token_linear::fit(job, &paths, &|path, penalty| report(queue, path, penalty))?;
                queue.file(fits, out, |_, probe| probe.clone());
            }
            let queue = &routes.mean_difference;
            let fits = mean_difference::fit(self.workspace, source, self.train, &queue.paths)?;
            (0..fits.len()).for_each(|path| report(queue, path, 0));
            queue.file(fits.into_iter().map(|fit| vec![fit]).collect(), out, |_, linear| linear.clone());
        }
        Ok(())
    }
}
