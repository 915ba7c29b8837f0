//! The work on one layer: fit the whole grid, choose on validation rows, and score the choices on test rows.

use analysis::Score;
use data::{Label, Layer, Part, Scaling, TensorEntry};
use kernels::{Device, Matrix, Status};
use train::{Design, Fit, Target, TrainError, fit_linear};

use crate::Error;
use crate::plan::{Plan, Series};
use crate::scoring::{Candidate, Scored, Scorer};
use crate::settings::{Select, TestMode, Weights};
use crate::task::LabelKind;

/// A layer that has been read and decomposed. That needs no device, so it overlaps with solving the layer before.
pub(crate) struct Prepared<'a> {
    name: &'a str,
    layer: Layer<'a>,
    scaling: Scaling,
    design: Design,
}

/// All that is kept of a layer.
pub(crate) struct Unit<'a> {
    pub layer: &'a str,
    pub scaling: Scaling,
    /// In the shape of [`Plan::blocks`].
    pub blocks: Vec<Vec<Fitted<'a>>>,
}

/// The fits of one series.
pub(crate) struct Fitted<'a> {
    pub series: Series<'a>,
    /// One for each penalty.
    pub fits: Vec<Outcome>,
    /// The penalty that validation prefers for these labels.
    pub chosen: usize,
}

pub(crate) struct Outcome {
    pub objective: f32,
    pub iterations: u32,
    pub status: Status,
    pub train_rows: usize,
    pub train_correct: usize,
    pub val: Score,
    /// Only at the series' own choice, and at the real labels' choice.
    pub test: Option<Scored>,
    /// Weights and biases for raw activations, if they are to be saved.
    pub weights: Option<(Vec<f32>, Vec<f32>)>,
}

impl Outcome {
    /// Lower is better. Equal accuracies are told apart by their loss.
    pub fn rank(&self, select: Select) -> (f64, f64) {
        match (self.val.loss().zip(self.val.accuracy()), select) {
            (Some((loss, _)), Select::Loss) if self.status != Status::Diverged => (loss, 0.0),
            (Some((loss, accuracy)), Select::Accuracy) if self.status != Status::Diverged => (-accuracy, loss),
            _ => (f64::INFINITY, 0.0),
        }
    }
}

/// The place of the first outcome that validation likes best.
pub(crate) fn choose<'a>(outcomes: impl IntoIterator<Item = &'a Outcome>, select: Select) -> usize {
    let ranks = outcomes.into_iter().map(|outcome| outcome.rank(select)).enumerate();
    ranks.reduce(|best, next| if next.1 < best.1 { next } else { best }).map_or(0, |(place, _)| place)
}

impl<'a> Prepared<'a> {
    pub fn new(plan: &'a Plan, entry: &'a TensorEntry) -> Result<Self, Error> {
        let (layer, train) = (plan.activations.layer(entry)?, plan.split.rows(Part::Train));
        let scaling = Scaling::fit(&layer, &train, plan.settings.data.standardize)?;
        let features = Matrix::new(train.len(), layer.width(), scaling.apply(&layer, &train)?);
        let design = Design::new(features).map_err(in_layer(&entry.name))?;
        Ok(Self { name: &entry.name, layer, scaling, design })
    }

    /// `on_fit(series, penalty)` is called as each fit ends.
    pub fn solve(
        self,
        plan: &'a Plan,
        device: &Device,
        mut on_fit: impl FnMut(Series, usize),
    ) -> Result<Unit<'a>, Error> {
        let Self { name, layer, scaling, design } = self;
        let grid = plan.blocks();
        let series = grid.concat();
        let train = plan.split.rows(Part::Train);
        let labels: Vec<Vec<Label>> =
            series.iter().map(|series| train.iter().map(|&row| series.labels.labels[row]).collect()).collect();
        let targets: Vec<Target> = (series.iter().zip(&labels))
            .map(|(Series { task, path, .. }, labels)| Target {
                labels,
                classes: task.classes.len(),
                balance: task.balance,
                path,
            })
            .collect();
        let fits = fit_linear(device, design, &targets, |target, penalty| on_fit(series[target], penalty));
        let fits = fits.map_err(in_layer(name))?;

        let scorer = Scorer { device, name, layer: &layer, scaling: &scaling };
        let mut fitted = validate(plan, &scorer, &series, &fits)?;
        if plan.settings.evaluate.test != TestMode::None {
            test(plan, &scorer, &mut fitted, &fits)?;
        }
        keep_weights(plan.settings.output.weights, &scaling, &mut fitted, &fits);

        let mut fitted = fitted.into_iter();
        let blocks = grid.iter().map(|block| fitted.by_ref().take(block.len()).collect()).collect();
        Ok(Unit { layer: name, scaling, blocks })
    }
}

fn in_layer(name: &str) -> impl FnOnce(TrainError) -> Error {
    |cause| Error::Layer { layer: name.into(), cause }
}

fn validate<'a>(
    plan: &Plan,
    scorer: &Scorer,
    series: &[Series<'a>],
    fits: &[Vec<Fit>],
) -> Result<Vec<Fitted<'a>>, Error> {
    let candidates: Vec<Candidate> = (series.iter().zip(fits))
        .flat_map(|(series, fits)| {
            fits.iter().map(|fit| Candidate { fit, labels: &series.labels.labels, keep_hits: false })
        })
        .collect();
    let mut scores = scorer.score(&candidates, &plan.split.rows(Part::Val))?.into_iter();
    let outcome = |(fit, scored): (&Fit, Scored)| Outcome {
        objective: fit.objective,
        iterations: fit.iterations,
        status: fit.status,
        train_rows: fit.rows,
        train_correct: fit.correct,
        val: scored.score,
        test: None,
        weights: None,
    };
    let fitted = series.iter().zip(fits).map(|(&series, fits)| {
        let fits: Vec<Outcome> = fits.iter().zip(&mut scores).map(outcome).collect();
        Fitted { series, chosen: choose(&fits, plan.settings.evaluate.select), fits }
    });
    Ok(fitted.collect())
}

/// Controls are scored at the real labels' setting, for selectivity; permutations also at their own, for the p-value.
fn test(plan: &Plan, scorer: &Scorer, fitted: &mut [Fitted], fits: &[Vec<Fit>]) -> Result<(), Error> {
    let (mut places, mut candidates, mut real_choice) = (Vec::new(), Vec::new(), 0);
    for (index, Fitted { series, chosen, .. }) in fitted.iter().enumerate() {
        let kind = series.labels.kind;
        if kind == LabelKind::Real {
            real_choice = *chosen;
        }
        let own_choice = Some(*chosen).filter(|&chosen| kind == LabelKind::Permuted && chosen != real_choice);
        for penalty in [real_choice].into_iter().chain(own_choice) {
            let keep_hits =
                penalty == real_choice && (kind == LabelKind::Real || Some(kind) == series.task.control_kind());
            places.push((index, penalty));
            candidates.push(Candidate { fit: &fits[index][penalty], labels: &series.labels.labels, keep_hits });
        }
    }
    for ((index, penalty), scored) in places.into_iter().zip(scorer.score(&candidates, &plan.split.rows(Part::Test))?) {
        fitted[index].fits[penalty].test = Some(scored);
    }
    Ok(())
}

fn keep_weights(which: Weights, scaling: &Scaling, fitted: &mut [Fitted], fits: &[Vec<Fit>]) {
    for (fitted, fits) in fitted.iter_mut().zip(fits) {
        for (penalty, (outcome, fit)) in fitted.fits.iter_mut().zip(fits).enumerate() {
            let is_chosen = fitted.series.labels.kind == LabelKind::Real && penalty == fitted.chosen;
            if which == Weights::All || (which == Weights::Chosen && is_chosen) {
                let raw = fit.weight.rows().zip(&fit.bias).map(|(weights, &bias)| scaling.unscale(weights, bias));
                let (weights, biases): (Vec<_>, _) = raw.unzip();
                outcome.weights = Some((weights.concat(), biases));
            }
        }
    }
}
