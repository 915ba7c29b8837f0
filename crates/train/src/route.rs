//! The one choice of solver and device: each setting goes to its solver's stack, by a fast path or by the reference.

use std::collections::BTreeMap;

use kernels::Device;
use probe_core::{Aggregate, Architecture};

use crate::grid::Solver;
use crate::input::member::Member;
use crate::input::target::{Path, RowWeights};
use crate::observer::Observer;
use crate::placement::{device_for, has_fast_path, uses_reference};
use crate::{Design, Fit, Job, Probe, Projection, Setting, Source, Target, Tokens, TrainError, Workspace};
use crate::{fast, massive, neighbours, reference, token_linear, trees};

/// The features that each target's k-sparse probes would read on `rows`, the best first, for its largest k.
pub fn rank_features(
    workspace: Workspace,
    source: &dyn Source,
    rows: &[usize],
    targets: &[Target],
) -> Result<Vec<Vec<u32>>, TrainError> {
    let rank = if uses_reference(workspace.device) { reference::rank_features } else { fast::sparse::rank_features };
    rank(workspace, source, rows, targets)
}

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
    /// The places of the targets of k-NN probes.
    neighbours: Vec<usize>,
    /// These queues are keyed by the number of features and the seed.
    projected: BTreeMap<(usize, usize), Queue<'a>>,
    token_linear: Queue<'a>,
    /// The aggregate of each of those.
    aggregates: Vec<Aggregate>,
    /// The fused networks that read one vector.
    pooled_networks: Networks<'a>,
    /// The fused networks that read every token.
    token_networks: Networks<'a>,
    reference_networks: Networks<'a>,
    tree_probes: Networks<'a>,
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
        let Some(first) = self.members.first() else { return Ok(()) };
        let is_fused = has_fast_path(job.workspace.device, first.architecture);
        let train = match first.architecture.tree_measure() {
            Some(_) => trees::fit,
            None if is_fused => fast::network::fit,
            None => reference::fit_networks,
        };
        let on_member = |member: usize| on_fit(self.places[member].0, self.places[member].1);
        for (fits, trained) in layers.iter_mut().zip(train(job, &self.members, &on_member)?) {
            self.places.iter().zip(trained).for_each(|(&(target, slot), fit)| fits[target][slot] = Some(fit));
        }
        Ok(())
    }
}

type OnFit<'a> = &'a (dyn Fn(usize, usize) + Sync);

impl<'a> Routes<'a> {
    fn new(device: &Device, targets: &[Target<'a>], weights: RowWeights<'a>) -> Self {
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
                    Solver::Neighbours => routes.neighbours.extend((first == 0).then_some(index)),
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
                        let networks = match &settings[0].architecture {
                            kind if kind.tree_measure().is_some() => &mut routes.tree_probes,
                            kind if !has_fast_path(device, kind) => &mut routes.reference_networks,
                            kind if kind.reads_tokens() => &mut routes.token_networks,
                            _ => &mut routes.pooled_networks,
                        };
                        for (place, Setting { architecture, l2, pacings, .. }) in (first..).zip(settings) {
                            for seed in seeds.clone() {
                                networks.members.push(Member {
                                    target,
                                    weights,
                                    architecture,
                                    l2: l2.unwrap_or(0.0),
                                    optimizer,
                                    seed,
                                    pacing: pacings.get(seed),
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
        let (target, first, seed) = self.places[path];
        let seeds = self.paths[path].target.grid.seeds;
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
    pub(crate) fn fit(
        self,
        targets: &[Target],
        weights: RowWeights,
        designs: Vec<Design>,
        on_fit: &(dyn Fn(usize, usize) + Sync),
    ) -> Result<Vec<Vec<Vec<Fit>>>, TrainError> {
        let routes = Routes::new(self.workspace.device, targets, weights);
        let blank: Vec<_> = targets.iter().map(|target| vec![None; target.grid.fits()]).collect();
        let mut layers = vec![blank; self.sources.len()];
        self.fit_convex(designs, &routes, &mut layers, on_fit)?;
        let of_sparse: Vec<Target> = routes.sparse.iter().map(|&target| targets[target]).collect();
        let fit_sparse = if uses_reference(self.workspace.device) { reference::fit_sparse } else { fast::sparse::fit };
        for (out, &source) in layers.iter_mut().zip(self.sources) {
            let mut fits = fit_sparse(self.workspace, source, self.train, weights, &of_sparse)?;
            massive::review_sparse(Job { sources: &[source], ..self }, &of_sparse, weights, &mut fits)?;
            for (&target, fits) in routes.sparse.iter().zip(fits) {
                out[target] = fits.into_iter().flat_map(|fit| vec![Some(fit); targets[target].grid.seeds]).collect();
                (0..out[target].len()).for_each(|fit| on_fit(target, fit));
            }
        }

        routes.tree_probes.fit(self, &mut layers, on_fit)?;
        let of_neighbours: Vec<Target> = routes.neighbours.iter().map(|&target| targets[target]).collect();
        for (out, &source) in layers.iter_mut().zip(self.sources) {
            let fits = neighbours::fit(source, self.train, weights, &of_neighbours)?;
            for (&target, fits) in routes.neighbours.iter().zip(fits) {
                (0..fits.len()).for_each(|fit| on_fit(target, fit));
                out[target] = fits.into_iter().map(Some).collect();
            }
        }

        routes.reference_networks.fit(self, &mut layers, on_fit)?;
        routes.pooled_networks.fit(self, &mut layers, on_fit)?;
        // Layers share minibatches only if their sequences have the same lengths.
        let mut rest = &mut layers[..];
        for sources in self.sources.chunk_by(|&a, &b| Tokens::of(a).spans == Tokens::of(b).spans) {
            let alike = rest.split_off_mut(..sources.len()).unwrap_or_default();
            routes.token_networks.fit(Job { sources, ..self }, alike, on_fit)?;
        }
        Ok(layers
            .into_iter()
            .map(|fits| fits.into_iter().map(|fits| fits.into_iter().flatten().collect()).collect())
            .collect())
    }

    /// For each source, each path's logistic or ridge regressions.
    ///
    /// `designs` are of the job's training rows, or there are none. It `has_ridge` if any path on them has values.
    pub(crate) fn fit_linear(
        self,
        designs: &mut Vec<Design>,
        has_ridge: bool,
        paths: &[Path],
        observer: Observer,
    ) -> Result<Vec<Vec<Vec<Fit>>>, TrainError> {
        massive::review_paths(self, paths, observer, |observer| {
            if uses_reference(self.workspace.device) && !paths.is_empty() {
                return reference::Bases::new(self)?.fit(paths, observer);
            }
            fast::linear::convex::fit(self, designs, has_ridge, paths, observer)
        })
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
        let solve = |queue: &Queue, job: Job, mut designs| {
            let observer = Observer { on_fit: &|path, penalty| report(queue, path, penalty), ends_path: None };
            job.fit_linear(&mut designs, queue.paths.iter().any(Path::has_values), &queue.paths, observer)
        };

        let device = self.workspace.device;
        let linear = solve(&routes.convex, self, designs)?;
        for ((out, &source), linear) in layers.iter_mut().zip(self.sources).zip(linear) {
            routes.convex.file(linear, out, |setting, linear| match setting.architecture {
                Architecture::LowRank(rank) => Probe::factored(&linear.layers[0], rank),
                _ => linear.clone(),
            });
            for (&(features, seed), queue) in &routes.projected {
                let mut random = (self.streams)("random features", seed as u64);
                let projection = Projection::relu(source, features, &mut random);
                // No GPU is known to fit random features faster.
                let device = if uses_reference(device) { device } else { &device.host_unless_chosen() };
                let device = &device_for(device, source.is_sparse());
                let job = Job { workspace: Workspace { device, ..self.workspace }, sources: &[&projection], ..self };
                queue.file(solve(queue, job, Vec::new())?.remove(0), out, |setting, linear| Probe {
                    features: None,
                    architecture: setting.architecture.clone(),
                    layers: vec![projection.layer.clone(), linear.layers[0].clone()],
                });
            }
            if !routes.aggregates.is_empty() {
                let queue = &routes.token_linear;
                let job = Job { sources: &[source], ..self };
                let paths = Vec::from_iter(queue.paths.iter().zip(routes.aggregates.iter().copied()));
                let fits = token_linear::fit(job, &paths, &|path, penalty| report(queue, path, penalty))?;
                queue.file(fits, out, |_, probe| probe.clone());
            }
            let queue = &routes.mean_difference;
            let fit = if uses_reference(device) { reference::fit_mean_difference } else { fast::mean_difference::fit };
            let fits = fit(self.workspace, source, self.train, &queue.paths)?;
            (0..fits.len()).for_each(|path| report(queue, path, 0));
            queue.file(fits.into_iter().map(|fit| vec![fit]).collect(), out, |_, linear| linear.clone());
        }
        Ok(())
    }
}
