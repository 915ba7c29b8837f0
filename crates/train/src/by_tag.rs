//! A multilabel probe is a two-class probe for each tag. The solvers fit those in their stacks, and this joins them.

use std::collections::HashMap;
use std::sync::Arc;

use analysis::{LabelSpace, TagSets, mean};
use kernels::Status;
use probe_core::{Architecture, Kind};

use crate::{Dense, Fit, Fits, Job, Labelled, Probe, Target, TrainError, Workspace, predictions};

/// The two-class labels of one turn take at most one part in this many of the room for stacks.
const LABEL_PARTS: usize = 4;

/// For each source, then each target, its fits.
type LayerFits = Vec<Vec<Vec<Fit>>>;

/// Why a `kind` of probe cannot be fitted to a multilabel task, unless it can.
pub fn multilabel_refusal(kind: Kind) -> Option<String> {
    (!matches!(kind, Kind::Linear | Kind::MeanDifference | Kind::RandomFeatures | Kind::Knn)).then(|| {
        format!(
            "a multilabel probe is a two-class probe for each label, and those of kind {:?} cannot be joined into one; \
             use linear, mean-difference, random-features or knn, or make a task of each label's column of 0 and 1",
            kind.name()
        )
    })
}

/// Targets that go to the solvers together. None of them is multilabel, but for those of k-NN probes.
pub(crate) struct Turn<'a> {
    pub targets: &'a [Target<'a>],
    /// For each, the caller's target whose fits are complete with its own. Of a multilabel one, that is the last tag.
    pub completes: &'a [Option<usize>],
    /// Whether they are tags. Those share one choice of penalty, so none may leave its path early.
    pub has_tags: bool,
}

/// One tag of one multilabel target.
#[derive(Clone, Copy)]
struct Part<'a> {
    target: usize,
    sets: &'a TagSets,
    tag: usize,
}

/// Each target's fits, of which `solve` makes those of each turn. The first turn has all that are not multilabel.
pub(crate) fn fit(
    job: Job,
    targets: &[Target],
    mut solve: impl FnMut(Job, Turn) -> Result<LayerFits, TrainError>,
) -> Result<Fits, TrainError> {
    let mut places = Vec::new();
    let mut parts = Vec::new();
    for (target, Target { space, grid, .. }) in targets.iter().enumerate() {
        // The same neighbours vote on every tag, so a k-NN probe stays whole.
        let is_knn = matches!(grid.settings[0].architecture, Architecture::Knn(..));
        match space {
            LabelSpace::Tags(sets) if !is_knn => parts.extend((0..sets.count).map(|tag| Part { target, sets, tag })),
            _ => places.push(target),
        }
    }
    let plain: Vec<Target> = places.iter().map(|&place| targets[place]).collect();
    let completes: Vec<Option<usize>> = places.iter().copied().map(Some).collect();
    let mut layers = vec![vec![Vec::new(); targets.len()]; job.sources.len()];
    for (fits, found) in
        layers.iter_mut().zip(solve(job, Turn { targets: &plain, completes: &completes, has_tags: false })?)
    {
        places.iter().zip(found).for_each(|(&place, found)| fits[place] = found);
    }
    let Some(first) = parts.first() else { return Ok(Fits(layers)) };

    let room = job.workspace.stack_bytes / LABEL_PARTS;
    let job = Job { workspace: Workspace { stack_bytes: job.workspace.stack_bytes - room, ..job.workspace }, ..job };
    let mut waiting = vec![Vec::new(); job.sources.len()];
    for parts in parts.chunks((room / size_of_val(targets[first.target].labels)).max(1)) {
        let found = fit_parts(job, targets, parts, &mut solve)?;
        for ((fits, waiting), found) in layers.iter_mut().zip(&mut waiting).zip(found) {
            for (part, path) in parts.iter().zip(found) {
                waiting.push(path);
                if waiting.len() == part.sets.count {
                    let paths: Vec<Vec<Fit>> = std::mem::take(waiting);
                    let at_place = |place: usize| joined(&Vec::from_iter(paths.iter().map(|path| &path[place])));
                    fits[part.target] = (0..paths[0].len()).map(at_place).collect();
                }
            }
        }
    }
    Ok(Fits(layers))
}

/// The fits of `parts`. The primary score of each is its average precision on the training rows.
fn fit_parts(
    job: Job,
    targets: &[Target],
    parts: &[Part],
    solve: &mut impl FnMut(Job, Turn) -> Result<LayerFits, TrainError>,
) -> Result<LayerFits, TrainError> {
    let two_classes = |&Part { target, sets, tag }: &Part| {
        let labels = targets[target].labels.iter().map(|label| label.map(|label| u32::from(sets.has(label, tag))));
        (labels.collect(), LabelSpace::Classes { count: 2, balance: sets.balance })
    };
    let label_sets: Vec<(Vec<Option<u32>>, LabelSpace)> = parts.iter().map(two_classes).collect();
    let split =
        parts.iter().zip(&label_sets).map(|(part, (labels, space))| Target { labels, space, ..targets[part.target] });
    let split: Vec<Target> = split.collect();
    let completes = Vec::from_iter(parts.iter().map(|part| (part.tag + 1 == part.sets.count).then_some(part.target)));
    let mut layers = solve(job, Turn { targets: &split, completes: &completes, has_tags: true })?;

    for (paths, &source) in layers.iter_mut().zip(job.sources) {
        let mut probes = Vec::new();
        for (path, &Target { labels, space, .. }) in paths.iter().zip(&split) {
            probes.extend(path.iter().map(|fit| Labelled { probe: &fit.probe, labels, space }));
        }
        let scores = predictions(job.workspace, source, job.train, &probes, |_, found| found.average_precision())?;
        paths.iter_mut().flatten().zip(scores).for_each(|(fit, score)| fit.primary = score);
    }
    Ok(layers)
}

/// The fit that has an output for each of `tags`. Any layers before their last are the same in all.
fn joined(tags: &[&Fit]) -> Fit {
    let first = &tags[0].probe;
    let features = first.features.as_ref().map(|_| features_of(tags));
    let places: HashMap<u32, usize> = features.iter().flatten().copied().zip(0..).collect();
    let probes: Vec<Probe> =
        tags.iter().map(|fit| fit.probe.spread(places.len(), |feature| places[&feature])).collect();
    let depth = first.layers.len() - 1;
    let readout = Dense::joined(&Vec::from_iter(probes.iter().map(|probe| &*probe.layers[depth])));
    let layers = first.layers[..depth].iter().cloned().chain([Arc::new(readout)]).collect();

    let objectives: Option<Vec<f64>> = tags.iter().map(|fit| fit.objective).collect();
    let statuses = tags.iter().map(|fit| fit.status);
    let worst = statuses.max_by_key(|&status| (status == Status::Diverged, !status.is_finished()));
    Fit {
        probe: Probe { features: features.map(Arc::from), ..Probe::new(first.architecture.clone(), layers) },
        objective: objectives.and_then(|objectives| mean(&objectives)),
        primary: mean(&Vec::from_iter(tags.iter().filter_map(|fit| fit.primary))),
        iterations: tags.iter().map(|fit| fit.iterations).max().unwrap_or(0),
        status: worst.unwrap_or(Status::Converged),
        pacing: None,
    }
}

/// The features that any of these L1 probes reads, by the size of their largest weight.
fn features_of(tags: &[&Fit]) -> Vec<u32> {
    let mut largest = HashMap::<u32, f32>::new();
    for Fit { probe, .. } in tags {
        for (&feature, weight) in probe.features.iter().flat_map(|all| all.iter()).zip(probe.layers[0].weight.values())
        {
            let size = largest.entry(feature).or_default();
            *size = size.max(weight.abs());
        }
    }
    let mut features: Vec<u32> = largest.keys().copied().collect();
    features.sort_unstable_by(|a, b| largest[b].total_cmp(&largest[a]).then(a.cmp(b)));
    features
}
