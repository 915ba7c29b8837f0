//! `summary.csv`

use analysis::{Measurement, Metric};
use probe_core::Kind;

use super::columns::{Added, Metrics, PrimaryScore, Setting};
use super::repeats::Deviations;
use super::terms::{LabelKind, Status, Target};
use crate::codec::{Cell, named, table};

table! {
    /// The setting that validation chose for a task, layer and probe, scored on test rows.
    pub struct SummaryRow in "summary.csv";
    id: String,
    task: String,
    layer: String,
    probe: String,
    kind: Kind,
    target: Target,
    setting: Setting,
    selected: bool,
    status: Status,
    val as "val_": PrimaryScore,
    val_loss: Option<f64>,
    val_control as "val_control_": PrimaryScore,
    n_test: Option<usize>,
    n_test_groups: Option<usize>,
    control_kind: Option<LabelKind>,
    control as "control_": PrimaryScore,
    control_sd: Option<f64>,
    control_ceiling: Option<f64>,
    selectivity: Option<Measurement>,
    permuted as "permuted_": PrimaryScore,
    majority_accuracy: Option<f64>,
    metrics: Metrics,
    p_value: Option<f64>,
    p_adjusted: Option<f64>,
    notes as "note": Notes,
    positive: Added<String>,
    p_floor: Added<f64>,
    control_auroc: Added<f64>,
    auroc_selectivity: Added<Measurement>,
    fold_layers: Added<String>,
    q_value: Added<f64>,
    deviations: Deviations,
    n_fits: Added<usize>,
    first_fit_score: Added<f64>,
}

impl SummaryRow {
    /// The accuracy or R² on test rows, with its interval.
    pub fn test(&self) -> Option<Measurement> {
        self.metrics.get(self.target.primary_metric())
    }

    /// The standard deviation of a test score over seeds and repeats of the split, if there are several.
    pub fn deviation(&self, metric: Metric) -> Option<f64> {
        self.deviations.0.get(metric)
    }

    /// The score that tells most about its task. That is AUROC where one class is so common that accuracy says little.
    pub fn telling_metric(&self) -> Metric {
        let for_contrasts = self.majority_accuracy.map(Metric::for_contrasts);
        let ranking = for_contrasts.filter(|&metric| metric == Metric::Auroc && self.metrics.get(metric).is_some());
        ranking.unwrap_or(self.target.primary_metric())
    }

    /// Whether no permutation did as well, so that more of them might lower its adjusted p-value and its q-value.
    pub fn is_at_floor(&self) -> bool {
        self.p_adjusted.is_some() && self.p_adjusted == self.p_floor.0
    }
}

named! {
    /// A remark on a row of the summary. The audit rests on the two that are named, so their words are fixed.
    pub enum Note {
        /// A control did not converge at the chosen setting.
        UnconvergedControl = "a control did not converge",
        /// A permutation did not converge at its own choice of setting.
        UnconvergedPermutation = "a permutation did not converge",
        .. Other
    }
}

/// The notes of a row, which share one cell.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Notes(pub Vec<Note>);

impl Cell for Notes {
    const EXPECTED: &'static str = "text";

    fn text(&self) -> String {
        self.0.iter().map(Note::name).collect::<Vec<_>>().join("; ")
    }

    fn parse(text: &str) -> Option<Self> {
        Some(Self(text.split("; ").filter(|note| !note.is_empty()).map(|note| note.to_owned().into()).collect()))
    }
}
