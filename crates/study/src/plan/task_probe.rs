//! One task under one `[[probe]]`, and which of its label sets are fitted at which settings.

use analysis::Metric;
use analysis::{LabelSpace, Score};
use probe_core::TreeMeasure;
use results::store::TaskProbeResults;
use results::tables::{self, LabelKind, PrimaryScore};
use train::{Grid, Setting, Target};

use super::Task;
use crate::settings::{Kind, ProbeSpec, Search};
use crate::unit::convert;

/// Where permutations stand in for control tasks, a search or a k-NN probe takes so many of them to the real labels' choice.
const MATCHED_PERMUTATIONS: usize = 5;

/// The loss, but for a k-NN probe of classes the error rate, since a class without votes has no true finite loss.
pub(crate) fn loss_or_error(is_knn: bool, space: &LabelSpace, score: Score) -> f64 {
    let accuracy = score.primary.filter(|_| is_knn && matches!(space, LabelSpace::Classes { .. }));
    accuracy.map_or(score.loss, |accuracy| 1.0 - accuracy)
}

/// The settings of one `[[probe]]`, in the three forms that a [`TaskProbe`] lends.
pub(crate) struct Grids {
    choices: Grid,
    fitted: Grid,
    listed: Grid,
}

impl Grids {
    pub fn of(probe: &ProbeSpec) -> Self {
        let mut listed = probe.clone();
        listed.search = Some(Search::All);
        Self { choices: Grid::choices(probe), fitted: Grid::of(probe), listed: Grid::choices(&listed) }
    }

    /// How many sizes of probe it has.
    pub fn sizes(&self) -> usize {
        self.choices.sizes().count()
    }
}

/// One task under one `[[probe]]`.
#[derive(Clone, Copy)]
pub(crate) struct TaskProbe<'a> {
    pub task: &'a Task,
    pub probe: &'a ProbeSpec,
    /// What validation may choose among. Where it chooses a seed, each seed is a setting.
    pub grid: &'a Grid,
    /// The fits of `grid` in the same order, as the solvers take them.
    pub fitted: &'a Grid,
    /// `grid` without the penalties that an open search may add.
    pub listed: &'a Grid,
    /// So many of the first label sets are matched: they are fitted at the setting that the real labels choose.
    pub matched: usize,
    /// The first two editions kept a copy for each seed of a fit that no seed changes.
    keeps_copies: bool,
}

impl<'a> TaskProbe<'a> {
    pub(super) fn new(task: &'a Task, probe: &'a ProbeSpec, grids: &'a Grids, edition: u32) -> Self {
        let sets = task.label_sets.len();
        let controls = task.label_sets.partition_point(|set| set.kind != LabelKind::Permuted);
        let matched = match task.control_kind() {
            _ if edition == 0 || (probe.search == Some(Search::All) && probe.kind != Kind::Knn) => sets,
            Some(LabelKind::Permuted) => sets.min(1 + MATCHED_PERMUTATIONS),
            _ => controls,
        };
        Self {
            task,
            probe,
            grid: &grids.choices,
            fitted: &grids.fitted,
            listed: &grids.listed,
            matched,
            keeps_copies: edition < 2,
        }
    }

    /// One label set, with every setting.
    pub fn target(self, set: usize) -> Target<'a> {
        Target { labels: &self.task.label_sets[set].labels, space: &self.task.space, grid: self.fitted }
    }

    /// The `target` of its rows in the tables, which says what their primary score is.
    pub fn scored_as(self) -> tables::Target {
        if self.tree_measure() == Some(TreeMeasure::Depths) { tables::Target::Depth } else { self.task.target() }
    }

    pub fn tree_measure(self) -> Option<TreeMeasure> {
        self.grid.settings[0].architecture.tree_measure()
    }

    /// The metrics that apply, the primary first.
    pub fn metrics(self) -> &'static [Metric] {
        match self.tree_measure() {
            Some(TreeMeasure::Distances) => &Metric::OF_DISTANCES,
            Some(TreeMeasure::Depths) => &Metric::OF_DEPTHS,
            None => self.task.space.metrics(),
        }
    }

    /// A value of its primary metric, for a table.
    pub fn primary_score(self, value: Option<f64>) -> PrimaryScore {
        PrimaryScore::new(self.scored_as(), value)
    }

    /// How many fits a label set has at one of the fitted grid's settings.
    pub fn seeds_at(self, setting: &Setting) -> usize {
        if self.keeps_copies || setting.is_seeded(&self.task.space) { self.fitted.seeds } else { 1 }
    }

    /// The seed that a setting's fit at `place` was trained from.
    pub fn seed(self, setting: usize, place: usize) -> usize {
        (setting * self.grid.seeds + place) % self.fitted.seeds
    }

    /// The columns of one of the grid's settings.
    pub fn setting(self, index: usize) -> results::tables::Setting {
        convert::setting(self.probe, &self.grid.settings[index])
    }

    /// Whether validation decides which penalties a label set is fitted at.
    pub fn searches(self) -> bool {
        self.probe.search != Some(Search::All) && !self.probe.l2_per_output
    }

    /// Whether a label set may leave the listed penalties early. Ridge regression and a sparse probe get all of them
    /// for little more than the price of one.
    pub fn stops_early(self) -> bool {
        self.searches() && !self.grid.is_sparse() && (!self.task.has_values() || self.probe.learning_rate.is_some())
    }

    /// The place of a setting's penalty among those that the study lists.
    pub fn listed_place(self, setting: &Setting) -> Option<usize> {
        let listed = self.probe.l2.as_ref().filter(|_| !self.probe.l2_per_output);
        listed.map_or(Some(0), |listed| listed.iter().position(|&l2| Some(l2) == setting.l2))
    }

    /// The places in the fitted grid of the settings that the study lists.
    pub fn listed_settings(self) -> Vec<usize> {
        let settings = &self.fitted.settings;
        (0..settings.len()).filter(|&place| self.listed_place(&settings[place]).is_some()).collect()
    }

    /// The middle one of those, which stands for a choice that is not known.
    pub fn middle_setting(self) -> usize {
        let settings = self.listed_settings();
        settings[settings.len() / 2]
    }

    /// How many final fits it can be expected to have on one input, if the study asks for them.
    pub fn final_fits(self) -> usize {
        self.task.label_sets.len() * self.fitted.seeds
    }

    /// How many label sets can be expected to be fitted at `setting`. An open search may need fewer or more.
    pub fn expected_sets(self, setting: &Setting) -> usize {
        let sets = self.task.label_sets.len();
        let (Some(Search::Open), Some(listed)) = (self.probe.search.filter(|_| self.searches()), &self.probe.l2) else {
            return sets;
        };
        let Some(place) = self.listed_place(setting) else { return 0 };
        let permutations = self.task.sets_of(Some(LabelKind::Permuted)).count();
        let middle = listed.len() / 2;
        let searching = if place < middle || !self.stops_early() { 1 + permutations } else { 1 };
        sets.min(searching + if place == middle { self.matched - 1 } else { 0 })
    }

    /// The label sets of one kind whose mean score is reported: the matched ones, if the kind has any.
    pub fn reported_sets(self, kind: Option<LabelKind>) -> impl Iterator<Item = usize> {
        let has_matched = self.task.sets_of(kind).any(|set| set < self.matched);
        self.task.sets_of(kind).filter(move |&set| set < self.matched || !has_matched)
    }

    /// The label sets that selectivity is measured against.
    pub fn controls(self) -> impl Iterator<Item = usize> {
        self.reported_sets(self.task.control_kind())
    }

    /// The setting at which a label set is measured: the real labels' choice if it is matched, and else its own.
    pub fn measured_setting(self, results: &TaskProbeResults, set: usize) -> usize {
        results.sets[if set < self.matched { 0 } else { set }].chosen
    }

    /// What the permutation test compares, of which less is better.
    pub fn tested_loss(self, score: Score) -> f64 {
        loss_or_error(self.probe.kind == Kind::Knn, &self.task.space, score)
    }

    /// Whether some setting is fitted in the basis of the layer's training rows.
    pub fn needs_design(self) -> bool {
        self.grid.settings.iter().any(|setting| setting.needs_design(&self.task.space))
    }
}
