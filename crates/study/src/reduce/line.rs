//! One task and probe on one input, with its folds pooled: a row of the summary.

use std::ops::Range;

use analysis::{Band, Bin, ClassScores, Confusion, Figures, Measurement, Metric, Predictions, Prevalence};
use results::manifest::PER_FOLD;
use results::store::{BlobBuffer, TaskProbeResults, TestResults, Unit, ValidationScore};
use results::tables::{LabelKind, Metrics, RepeatRow, Status};

use crate::plan::{Input, Plan, TaskProbe};
use crate::settings::TestMode;

/// A line among those of a task.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct LineIndex {
    pub probe: usize,
    pub line: usize,
}

impl LineIndex {
    pub fn all(probes: &[Vec<SummaryLine>]) -> impl Iterator<Item = Self> {
        probes.iter().enumerate().flat_map(|(probe, lines)| (0..lines.len()).map(move |line| Self { probe, line }))
    }
}

/// The paired differences between a line and another.
pub(super) struct Comparison {
    pub other: LineIndex,
    /// There is one for each metric that both have.
    pub differences: Vec<(Metric, Measurement)>,
}

/// What a line scored on test rows.
pub(super) struct TestFigures {
    pub figures: Figures<Measurement>,
    pub selectivity: Option<Measurement>,
    pub auroc_selectivity: Option<Measurement>,
}

pub(super) struct SummaryLine<'a> {
    pub task_probe: TaskProbe<'a>,
    /// This is `None` for the line of each fold's own choice, and for those of its baselines.
    pub input: Option<&'a Input>,
    /// The name of a line that pools a baseline's counterparts of the folds' choices.
    pooled_baseline: Option<String>,
    /// There is one for each fold, as there is in `folds`.
    pub units: Vec<&'a Unit>,
    pub folds: Vec<&'a TaskProbeResults>,
    pub selected: bool,
    /// Whether its held-out figures may be looked at.
    pub is_shown: bool,
    pub tested: Option<TestFigures>,
    pub comparisons: Vec<Comparison>,
    pub bins: Vec<Bin>,
    /// Its rows of `repeats.csv`.
    pub repeats: Vec<RepeatRow>,
    /// Only the selected line has the scores of each class or tag, and confusions.
    pub by_class: Vec<ClassScores>,
    pub confusions: Vec<Confusion>,
    /// A probe of trees has its scores by distance and by sentence length.
    pub bands: Vec<Band>,
    /// There is one for each transfer set.
    pub transferred: Vec<Option<Figures<Measurement>>>,
    /// For a regression with several outputs: each dataset's name, and its figures for each output.
    pub by_output: Vec<(String, Vec<Metrics>)>,
}

impl<'a> SummaryLine<'a> {
    /// The layers, the line of the folds' choices if they differ, the baselines, and their lines for those choices.
    pub fn all(plan: &'a Plan, units: &'a [Unit], position: usize, task_probe: TaskProbe<'a>) -> Vec<Self> {
        let line = |input, units: Vec<&'a Unit>| {
            let folds = units.iter().map(|unit| &unit.task_probes[position]).collect();
            Self::unmeasured(task_probe, input, units, folds)
        };
        let by_input: Vec<&[Unit]> = units.chunks(plan.folds.len()).collect();
        let mut lines: Vec<Self> =
            plan.inputs.iter().zip(&by_input).map(|(input, units)| line(Some(input), units.iter().collect())).collect();

        // A choice made on all folds together would have seen each fold's test rows as another's validation rows.
        let layers = plan.layers().count();
        let choices: Vec<usize> = (0..plan.folds.len()).map(|fold| plan.chosen_layer(units, position, fold)).collect();
        let selected = if choices.iter().all(|&choice| choice == choices[0]) {
            choices[0]
        } else {
            let pooled = |inputs: &[usize]| {
                line(None, inputs.iter().enumerate().map(|(fold, &input)| &by_input[input][fold]).collect())
            };
            lines.insert(layers, pooled(&choices));
            let baselines = counterparts(plan, &choices);
            lines.extend(baselines.map(|(name, inputs)| Self { pooled_baseline: Some(name), ..pooled(&inputs) }));
            layers
        };
        lines[selected].selected = true;
        for line in &mut lines {
            line.is_shown = plan.settings.evaluate.test != TestMode::Selected || line.selected || line.is_baseline();
        }
        lines
    }

    fn unmeasured(
        task_probe: TaskProbe<'a>,
        input: Option<&'a Input>,
        units: Vec<&'a Unit>,
        folds: Vec<&'a TaskProbeResults>,
    ) -> Self {
        Self {
            task_probe,
            input,
            pooled_baseline: None,
            folds,
            units,
            selected: false,
            is_shown: false,
            tested: None,
            comparisons: Vec::new(),
            bins: Vec::new(),
            repeats: Vec::new(),
            by_class: Vec::new(),
            confusions: Vec::new(),
            bands: Vec::new(),
            transferred: Vec::new(),
            by_output: Vec::new(),
        }
    }

    /// What some of its `folds` predicted, without any figures.
    pub fn of_folds(&self, folds: Range<usize>) -> Self {
        let units = self.units[folds.clone()].to_vec();
        Self {
            is_shown: self.is_shown,
            pooled_baseline: self.pooled_baseline.clone(),
            ..Self::unmeasured(self.task_probe, self.input, units, self.folds[folds].to_vec())
        }
    }

    /// The folds on which permutations are like the real labels. Only some of a split's repeats may be.
    pub fn permuted_folds(&self, plan: &Plan) -> Self {
        let repeats = self.task_probe.task.permutation.and_then(|permutation| permutation.repeats);
        self.of_folds(plan.first_repeats(repeats.unwrap_or(1)))
    }

    /// How many seeds of its choice a fold has.
    pub fn seeds_in(&self, fold: usize) -> usize {
        self.folds[fold].sets[0].outcomes[self.folds[fold].chosen()].len()
    }

    /// The most seeds of any fold. A fit that no seed changes stands for them all.
    pub fn seeds(&self) -> usize {
        (0..self.folds.len()).map(|fold| self.seeds_in(fold)).max().unwrap_or(1)
    }

    pub fn name(&self) -> &str {
        self.input.map_or(self.pooled_baseline.as_deref().unwrap_or(PER_FOLD), |input| &input.name)
    }

    pub fn is_layer(&self) -> bool {
        self.input.is_some_and(|input| input.is_layer)
    }

    pub fn is_baseline(&self) -> bool {
        self.input.map_or(self.pooled_baseline.is_some(), |input| !input.is_layer)
    }

    /// The one layer that a baseline is compared with, unless it is compared with all.
    pub fn counterpart(&self) -> Option<&'a str> {
        self.input.map_or(self.pooled_baseline.as_ref().and(Some(PER_FOLD)), |input| input.counterpart.as_deref())
    }

    /// The id of a label set's chosen fit in the first fold, at its first seed.
    pub fn fit_id(&self, plan: &Plan, set: usize) -> String {
        plan.fit_id(self.task_probe, self.units[0], set, [self.task_probe.measured_setting(self.folds[0], set), 0])
    }

    /// A matched label set's validation figures at the real labels' choice, averaged over the folds.
    pub fn validation(&self, set: usize) -> Option<ValidationScore> {
        ValidationScore::mean(self.folds.iter().map(|fold| fold.sets[set].validation(fold.chosen())))
    }

    /// A matched label set's status there.
    pub fn status(&self, set: usize) -> Status {
        Status::overall(self.folds.iter().map(|fold| fold.sets[set].status(fold.chosen())))
    }

    /// Whether every permutation converged at its own choice of setting.
    pub fn permutations_finished(&self) -> bool {
        let sets = self.task_probe.task.sets_of(Some(LabelKind::Permuted));
        let mut fits = sets.flat_map(|set| self.folds.iter().map(move |fold| &fold.sets[set]));
        fits.all(|fits| fits.status(fits.chosen).is_finished())
    }

    /// Each seed's predictions of all folds' test rows, if there are any to show.
    pub fn predictions(&self) -> Option<Vec<Predictions>> {
        self.tested_folds().next().filter(|_| self.is_shown)?;
        let mut seeds = vec![Predictions::default(); self.seeds()];
        for (tested, blobs) in self.tested_with_blobs() {
            seeds
                .iter_mut()
                .zip(tested.real.iter().cycle())
                .for_each(|(seed, &more)| seed.extend(&blobs.predictions(more)));
        }
        Some(seeds)
    }

    /// Each fold that has test rows with a label, and its unit's blobs.
    fn tested_with_blobs(&self) -> impl Iterator<Item = (&'a TestResults, &'a BlobBuffer)> + Clone {
        let folds =
            self.folds.iter().zip(&self.units).filter_map(|(fold, unit)| Some((fold.tested.as_ref()?, &unit.blobs)));
        folds.filter(|(tested, _)| tested.real[0].labels.len > 0)
    }

    /// Lists each fold that has test rows with a label, and the number of such rows.
    fn tested_folds(&self) -> impl Iterator<Item = (&'a TestResults, usize)> + Clone {
        self.tested_with_blobs().map(|(tested, _)| (tested, tested.real[0].labels.len))
    }

    pub fn control_credit(&self) -> Option<Vec<f32>> {
        let folds = self.tested_with_blobs().map(|(tested, blobs)| Some(blobs.floats(tested.control_credit?)));
        Some(folds.collect::<Option<Vec<_>>>()?.concat())
    }

    /// The test figures of a label set other than the real one. Folds are averaged by their rows.
    pub fn figures(&self, set: usize) -> Figures<f64> {
        analysis::pooled(self.tested_folds().map(|(tested, rows)| (&tested.others[set - 1], rows)))
    }

    /// The primary test score of each reported label set of one kind, or none if any is undefined.
    pub fn scores(&self, kind: Option<LabelKind>) -> Vec<f64> {
        let key = (self.task_probe.metrics()[0], Prevalence::Natural);
        let sets = self.task_probe.reported_sets(kind);
        sets.map(|set| self.figures(set).get(&key).copied()).collect::<Option<_>>().unwrap_or_default()
    }

    /// The test AUROC of each control that has one. A control of a rare class may lack that class.
    pub fn control_aurocs(&self) -> Vec<f64> {
        let auroc = |set| self.figures(set).get(&(Metric::Auroc, Prevalence::Natural)).copied();
        self.task_probe.controls().filter_map(auroc).collect()
    }

    /// Each permutation's test loss at its own choices. An undefined one counts against the real labels.
    pub fn permuted_losses(&self) -> Vec<f64> {
        let space = &self.task_probe.task.space;
        let folds = self
            .tested_with_blobs()
            .map(|(tested, blobs)| (tested, blobs.predictions(tested.real[0]).terms_of_loss(space)));
        let folds: Vec<(&TestResults, f64)> = folds.collect();
        let total: f64 = folds.iter().map(|(_, terms)| terms).sum();
        let count = folds.first().map_or(0, |(tested, _)| tested.permuted_losses.len());
        let loss = |seed: usize| {
            folds.iter().map(|(tested, terms)| Some(tested.permuted_losses[seed]? * terms / total)).sum::<Option<f64>>()
        };
        (0..count).map(|seed| loss(seed).unwrap_or(0.0)).collect()
    }

    /// The predictions of a transfer set. Each fold's probes count as further seeds.
    pub fn transfer_predictions(&self, set: usize) -> Option<Vec<Predictions>> {
        let folds = self.folds.iter().zip(&self.units).map(|(fold, unit)| {
            let seeds = fold.transferred.get(set).filter(|seeds| self.is_shown && !seeds.is_empty())?;
            Some(seeds.iter().map(|&seed| unit.blobs.predictions(seed)).collect::<Vec<_>>())
        });
        Some(folds.collect::<Option<Vec<_>>>()?.concat())
    }
}

/// Whether a figure gives each class an equal say, and so means something else when one has no rows.
pub(super) fn weighs_classes((metric, prevalence): (Metric, Prevalence)) -> bool {
    metric.needs_every_class() || prevalence == Prevalence::Balanced
}

/// For each baseline that has a counterpart of every fold's choice of layer: its line's name, and those inputs.
fn counterparts(plan: &Plan, choices: &[usize]) -> impl Iterator<Item = (String, Vec<usize>)> {
    let of_layer = move |layer: usize| {
        let baselines =
            plan.inputs.iter().enumerate().filter_map(|(index, input)| Some((index, input.baseline.as_ref()?)));
        baselines.filter(move |(_, baseline)| baseline.counterpart.as_ref() == Some(&plan.inputs[layer].name))
    };
    of_layer(choices[0]).filter_map(move |(_, first)| {
        let in_series = |&layer: &usize| {
            let found =
                of_layer(layer).find(|(_, other)| other.baseline == first.baseline && other.series == first.series);
            found.map(|(index, _)| index)
        };
        Some((first.per_fold()?.layer(), choices.iter().map(in_series).collect::<Option<_>>()?))
    })
}
