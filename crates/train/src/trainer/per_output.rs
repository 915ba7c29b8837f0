//! `l2_per_output` on a caller's own arrays, where cross-validation takes the place of a study's validation rows.

use analysis::{LabelSpace, Values};
use kernels::Status;
use probe_core::ProbeSpec;

use super::opened::{Opened, Split};
use super::{Dataset, FittedProbe, Layers, Trainer};
use crate::input::target::RowWeights;
use crate::{OutputPenalties, OutputRidge, Predictor, Scaling, Source, TrainError};

/// Without folds or validation rows of the caller's, each of so many runs of rows is held out in turn.
const FOLDS: usize = 5;

/// One label set on one layer.
#[derive(Clone, Copy)]
struct Regression<'a> {
    data: &'a Dataset<'a>,
    layer: usize,
    labels: &'a [Option<u32>],
    values: &'a Values,
    penalties: &'a OutputPenalties,
}

impl Trainer {
    /// Lends `work` the first of `layers`, decomposed. Its label sets must have a label in all of those rows.
    #[doc(hidden)]
    pub fn with_output_ridge<T>(
        &self,
        layers: &Layers,
        penalties: &OutputPenalties,
        work: impl FnOnce(&mut OutputRidge) -> T,
    ) -> Result<T, TrainError> {
        self.with_job(layers, |job| Ok(work(&mut OutputRidge::new(job, RowWeights(layers.weights), penalties)?)))
    }

    /// One fit for each layer and label set.
    pub(super) fn fit_per_output(&self, data: &Dataset, spec: &ProbeSpec) -> Result<Vec<FittedProbe>, TrainError> {
        let penalties = OutputPenalties::of(spec);
        let sets = data.checked_labels()?;
        let [train, val] = data.sides()?;
        let folds = folds_of(data, &train, val)?;
        self.device.meter.progress.plan((data.layers.len() * sets.len()) as u64);
        let mut fitted = Vec::new();
        for layer in 0..data.layers.len() {
            for (set, checked) in sets.iter().enumerate() {
                let LabelSpace::Values(values) = &checked.space else {
                    return Err(TrainError::invalid(
                        "labels",
                        format!("set {set} has no values, which l2_per_output needs"),
                    ));
                };
                let regression = Regression { data, layer, labels: &checked.labels, values, penalties: &penalties };
                let places = self.cross_validate(regression, &folds)?;
                let fit_all = |ridge: &mut OutputRidge| ridge.fit(&checked.labels, values, &places);
                let (fit, scaling) = self.on_split(regression, &regression.split(&train, &[]), fit_all)?;
                fitted.push(FittedProbe {
                    layer,
                    set,
                    l2: None,
                    output_l2: places.iter().map(|&place| penalties.all[usize::from(place)]).collect(),
                    l1: None,
                    k: None,
                    objective: fit.objective.filter(|_| fit.status != Status::Diverged),
                    iterations: fit.iterations,
                    status: fit.status,
                    seed: 0,
                    setting: spec.clone(),
                    predictor: Predictor {
                        kind: spec.kind,
                        has_classes: false,
                        is_multilabel: false,
                        is_unit: false,
                        centred: fit.probe.unscaled(&scaling.factor).in_own_units(&checked.space),
                        centre: scaling.mean.into(),
                    },
                });
                self.device.meter.progress.end(1);
            }
        }
        Ok(fitted)
    }

    /// The place of the penalty that gives each output the least squared error on the held-out rows of all `folds`.
    fn cross_validate(&self, regression: Regression, folds: &[[Vec<usize>; 2]]) -> Result<Vec<u16>, TrainError> {
        let Regression { labels, values, penalties, .. } = regression;
        let mut totals = vec![vec![0.0; values.scales.len()]; penalties.all.len()];
        let mut splits = Vec::from_iter(folds.iter().map(|[train, val]| regression.split(train, val)));
        splits.retain(|split| !split.train.is_empty() && !split.val.is_empty() && penalties.all.len() > 1);
        if splits.is_empty() && penalties.all.len() > 1 {
            let cause = "no fold has labelled rows on both of its sides, so no penalty can be chosen";
            return Err(TrainError::invalid("labels", cause.to_owned()));
        }
        for split in splits {
            let (errors, _) = self.on_split(regression, &split, |ridge| ridge.listed_errors(labels, values))?;
            let weight: f64 =
                split.val.iter().map(|&row| f64::from(RowWeights(split.weights.as_deref()).of(row))).sum();
            for (total, error) in totals.iter_mut().flatten().zip(errors.into_iter().flatten()) {
                *total += if error.is_nan() { f64::INFINITY } else { weight * error };
            }
        }
        let best = |output: usize| (0..totals.len()).min_by(|&a, &b| totals[a][output].total_cmp(&totals[b][output]));
        Ok((0..values.scales.len()).map(|output| best(output).unwrap_or(0) as u16).collect())
    }

    /// What `work` makes of the layer as the training rows of `split` scale it, and that scaling.
    fn on_split<T>(
        &self,
        regression: Regression,
        split: &Split,
        work: impl FnOnce(&mut OutputRidge) -> Result<T, TrainError>,
    ) -> Result<(T, Scaling), TrainError> {
        let Regression { data, layer, penalties, .. } = regression;
        let Opened { source, scaling } = self.open(layer, &data.layers[layer], split, false)?;
        let sources: [&dyn Source; 1] = [&*source];
        let layers = Layers { weights: split.weights.as_deref(), ..Layers::new(&sources, &split.train, &split.val) };
        Ok((self.with_output_ridge(&layers, penalties, work)??, scaling))
    }
}

impl Regression<'_> {
    /// Those of these rows that have a label.
    fn split(self, train: &[usize], val: &[usize]) -> Split {
        let [train, val] =
            [train, val].map(|rows| Vec::from_iter(rows.iter().copied().filter(|&row| self.labels[row].is_some())));
        Split { train, val, weights: self.data.scaled_weights() }
    }
}

/// The training and held-out rows of each fold: the dataset's folds, or else its validation rows, or else runs of rows.
fn folds_of(data: &Dataset, train: &[usize], val: Vec<usize>) -> Result<Vec<[Vec<usize>; 2]>, TrainError> {
    let rows = data.layers[0].rows();
    if let Some(row) = data.folds.iter().flatten().flatten().find(|&&row| row >= rows) {
        return Err(TrainError::invalid("folds", format!("there is no row {row} among {rows}")));
    }
    let among_fitted = |side: &Vec<usize>| {
        let mut side = Vec::from_iter(side.iter().copied().filter(|row| train.binary_search(row).is_ok()));
        side.sort_unstable();
        side
    };
    let run = |fold: usize| {
        let [start, end] = [fold, fold + 1].map(|bound| bound * train.len() / FOLDS);
        [[&train[..start], &train[end..]].concat(), train[start..end].to_vec()]
    };
    Ok(if !data.folds.is_empty() {
        data.folds.iter().map(|fold| fold.each_ref().map(among_fitted)).collect()
    } else if !val.is_empty() {
        vec![[train.to_vec(), val]]
    } else {
        (0..FOLDS).map(run).collect()
    })
}
