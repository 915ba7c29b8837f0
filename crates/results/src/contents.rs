//! A finished folder, read into typed rows.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use analysis::Metric;

use crate::codec::{Table, read_table};
use crate::digests::warn_of_edits;
use crate::error::{ReadError, unreadable};
use crate::examples::Examples;
use crate::files::{EXAMPLES, MANIFEST};
use crate::manifest::{BaselineInput, Manifest};
use crate::migrate;
use crate::mistakes::Mistakes;
use crate::shown::{self, Similarities};
use crate::tables::{
    AngleRow, CapacityRow, CodeRow, ComparisonRow, ConditionalRow, CurveRow, ErasureRow, FeatureRow, FewShotRow,
    InterventionRow, LabelKind, LayerTransferRow, MetricRow, MonitorRow, ReliabilityRow, SimilarityRow, StabilityRow,
    SummaryRow, Target, TreeExampleRow, TreeScoreRow, ViewRow,
};
use crate::warning::Warning;

/// What a folder has to report: a study's results, a comparison of layers, or both.
pub struct Contents {
    /// A folder that only `compare` wrote has no study.
    pub study: Option<Results>,
    /// There are no rows unless `compare` has written to the folder.
    pub similarity: Similarities,
}

impl Contents {
    /// Reads `folder`.
    pub fn read(folder: &Path) -> Result<Self, ReadError> {
        let is_compared = folder.join(SimilarityRow::FILE).exists();
        let similarity = if is_compared { Similarities::read(folder)? } else { Similarities::default() };
        let has_study = !is_compared || folder.join(MANIFEST).exists();
        let mut study = has_study.then(|| Results::read(folder)).transpose()?;
        if let Some(results) = &mut study {
            results.warnings.extend(warn_of_edits(folder));
        }
        Ok(Self { study, similarity })
    }
}

/// How the intervals of a folder were made.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum IntervalMethod {
    /// The first release made percentile bootstraps, and let a control's R² fall below 0 in selectivity.
    Bootstrap,
    /// Later releases make t intervals from a jackknife.
    Jackknife,
}

/// The results of a study, but for the tables that have a row for each fit or input row.
///
/// A table that the run did not write has no rows.
#[allow(missing_docs, reason = "the fields that have no comment are the tables of their names")]
pub struct Results {
    pub manifest: Manifest,
    pub warnings: Vec<Warning>,
    /// Whether validation rows were drawn from the training side of a given split.
    pub has_drawn_validation: bool,
    pub intervals: IntervalMethod,
    /// Each baseline input, by its `layer` in the tables.
    pub baselines: HashMap<String, BaselineInput>,
    /// The rows are by task, then probe, then layer. There is at least one.
    pub summary: Vec<SummaryRow>,
    /// Only the real labels' rows are kept.
    pub metrics: Indexed<MetricRow>,
    /// Only the rows of primary scores and AUROC are kept: those against a probe, and those of the layers shown in detail.
    pub comparisons: Indexed<ComparisonRow>,
    pub reliability: Indexed<ReliabilityRow>,
    pub capacity: Indexed<CapacityRow>,
    pub curves: Indexed<CurveRow>,
    pub codes: Indexed<CodeRow>,
    pub few_shot: Indexed<FewShotRow>,
    /// Each row has the mean angle between two layers that are drawn, under the first method.
    pub angles: Indexed<AngleRow>,
    /// Only the layers that are shown in detail are kept, here and in `view`.
    pub stability: Indexed<StabilityRow>,
    pub view: Indexed<ViewRow>,
    pub erasure: Indexed<ErasureRow>,
    pub interventions: Indexed<InterventionRow>,
    /// Only the first fold's rows of each layer's chosen fit are kept.
    pub features: Indexed<FeatureRow>,
    pub conditional: Indexed<ConditionalRow>,
    /// Only the layers that are drawn are kept.
    pub layer_transfer: Indexed<LayerTransferRow>,
    pub monitor: Indexed<MonitorRow>,
    pub examples: Vec<Examples>,
    /// Only the selected layer's rows are kept.
    pub tree_scores: Indexed<TreeScoreRow>,
    pub tree_examples: Indexed<TreeExampleRow>,
    /// Where each selected probe goes wrong, by its id.
    pub mistakes: HashMap<String, Mistakes>,
}

impl Results {
    /// Reads the folder of a finished run, from this release or any before it.
    pub fn read(folder: &Path) -> Result<Self, ReadError> {
        let mut manifest = Manifest::read(folder)?;
        migrate::backend(&mut manifest);
        if manifest.files.is_empty() {
            let cause = "it is a shard's, which `burnprobe merge` joins to the others";
            return Err(unreadable(&folder.join(MANIFEST))(cause));
        }
        let is_jackknifed = migrate::is_jackknifed(folder)?;
        let listed = Listed { folder, files: &manifest.files };
        let summary: Vec<SummaryRow> = read_table(folder, |_| true)?;
        let chosen: HashSet<&String> = summary.iter().map(|row| &row.id).collect();
        let interventions = InterventionRow::read_all(folder)?;
        let layers = &manifest.study.data.layers;
        let drawn = shown::drawn(layers.iter().map(String::as_str));
        let in_detail = shown::in_detail(&summary, layers.len(), &interventions);
        let is_in_detail = |task: &str, layer: &str| in_detail.contains(&[task, layer]);
        let is_shown = |row: &ComparisonRow| {
            (row.metric == Metric::Auroc || Target::ALL.map(Target::primary_metric).contains(&row.metric))
                && (row.is_against_probe() || is_in_detail(&row.task, &row.layer))
        };
        let angles = if listed.has(AngleRow::FILE) { shown::mean_angles(folder, &drawn)? } else { Vec::new() };
        let baselines = migrate::baselines(&manifest);
        let pooled: Vec<BaselineInput> = baselines.iter().filter_map(BaselineInput::per_fold).collect();
        Ok(Self {
            features: listed.read(|row: &FeatureRow| chosen.contains(&row.id))?,
            conditional: listed.read(|_| true)?,
            layer_transfer: listed
                .read(|row: &LayerTransferRow| drawn.contains(&*row.fitted_on) && drawn.contains(&*row.scored_on))?,
            metrics: listed.read(|row: &MetricRow| row.labels == LabelKind::Real)?,
            comparisons: listed.read(is_shown)?,
            reliability: listed.read(|_| true)?,
            capacity: listed.read(|_| true)?,
            curves: listed.read(|_| true)?,
            codes: listed.read(|_| true)?,
            few_shot: listed.read(|_| true)?,
            angles: Indexed::new(angles),
            stability: listed.read(|row: &StabilityRow| is_in_detail(&row.task, &row.layer))?,
            view: listed.read(|row: &ViewRow| is_in_detail(&row.task, &row.layer))?,
            erasure: listed.read(|_| true)?,
            interventions: Indexed::new(interventions),
            summary,
            mistakes: Mistakes::read(folder, &manifest.files)?,
            monitor: listed.read(|_| true)?,
            tree_scores: listed.read(|row: &TreeScoreRow| row.selected)?,
            tree_examples: listed.read(|_| true)?,
            examples: if listed.has(EXAMPLES) { Examples::read_all(folder)? } else { Vec::new() },
            intervals: if is_jackknifed { IntervalMethod::Jackknife } else { IntervalMethod::Bootstrap },
            warnings: migrate::warnings(&manifest),
            has_drawn_validation: migrate::has_drawn_validation(&manifest),
            baselines: pooled.into_iter().chain(baselines).map(|input| (input.layer(), input)).collect(),
            manifest,
        })
    }
}

/// The files that a manifest lists. Another file of the same name as a table is the user's.
struct Listed<'a> {
    folder: &'a Path,
    files: &'a [String],
}

impl Listed<'_> {
    fn has(&self, name: &str) -> bool {
        self.files.iter().any(|file| file == name)
    }

    fn read<T: Table + Located>(&self, is_wanted: impl Fn(&T) -> bool) -> Result<Indexed<T>, ReadError> {
        Ok(Indexed::new(if self.has(T::FILE) { read_table(self.folder, is_wanted)? } else { Vec::new() }))
    }
}

/// A row that is about one task on one layer.
pub trait Located {
    /// Whether the table tells probes apart.
    const HAS_PROBE: bool;

    /// The task, and the probe if the table has that column.
    fn task_and_probe(&self) -> (&str, Option<&str>);

    /// The layer or the baseline.
    fn layer(&self) -> &str;
}

macro_rules! located {
    ($($type:ty),* => $has_probe:literal, |$row:ident| $probe:expr) => {$(
        impl Located for $type {
            const HAS_PROBE: bool = $has_probe;

            fn task_and_probe(&self) -> (&str, Option<&str>) {
                let $row = self;
                (&self.task, $probe)
            }

            fn layer(&self) -> &str {
                &self.layer
            }
        }
    )*};
}

located!(MetricRow, ComparisonRow, ReliabilityRow, CapacityRow, CurveRow, CodeRow, InterventionRow, MonitorRow => true, |row| Some(&row.probe));
located!(AngleRow, StabilityRow, ViewRow, ErasureRow => false, |_row| None);
located!(FewShotRow, FeatureRow, ConditionalRow, TreeScoreRow, TreeExampleRow => true, |row| Some(&row.probe));

impl Located for LayerTransferRow {
    const HAS_PROBE: bool = true;

    fn task_and_probe(&self) -> (&str, Option<&str>) {
        (&self.task, Some(&self.probe))
    }

    fn layer(&self) -> &str {
        &self.fitted_on
    }
}

/// A table's rows by task, and by probe if it has that column.
pub struct Indexed<T>(BTreeMap<(String, Option<String>), Vec<T>>);

impl<T: Located> Indexed<T> {
    fn new(rows: Vec<T>) -> Self {
        let mut index = BTreeMap::<_, Vec<T>>::new();
        for row in rows {
            let (task, probe) = row.task_and_probe();
            index.entry((task.to_owned(), probe.map(String::from))).or_default().push(row);
        }
        Self(index)
    }

    /// Every row.
    pub fn all(&self) -> impl Iterator<Item = &T> + Clone {
        self.0.values().flatten()
    }

    /// The rows of the same task and probe as a row of the summary.
    pub fn of_probe(&self, summary: &SummaryRow) -> impl Iterator<Item = &T> + Clone + use<'_, T> {
        self.0.get(&(summary.task.clone(), T::HAS_PROBE.then(|| summary.probe.clone()))).into_iter().flatten()
    }

    /// The rows of the same task, probe and layer as a row of the summary.
    pub fn at<'a>(&'a self, summary: &'a SummaryRow) -> impl Iterator<Item = &'a T> + Clone {
        self.of_probe(summary).filter(|row| row.layer() == summary.layer)
    }
}
