//! A unit, as it is saved. It holds none of the solvers' types, so those can change without changing the format.

use analysis::{Figures, OnlineCode};
use serde::{Deserialize, Serialize};

use super::blobs::{Blob, BlobBuffer, SavedPredictions};
use super::episodes::Shots;
use super::validation::{LabelSetFits, ValidationScore};
use crate::examples::Example;
use crate::manifest::FittedOn;
use crate::tables::Status;

/// All that is kept of one layer or baseline in one fold.
#[derive(Deserialize, Serialize)]
pub struct Unit {
    /// The index of the layer or baseline in the plan.
    pub input: usize,
    /// The index of the fold.
    pub fold: usize,
    /// A layer's mean and scale. A baseline has none.
    pub scaling: Option<[Blob; 2]>,
    /// The most deviations by which a feature's mean lies from 0. The earliest units lack it.
    #[serde(default)]
    pub farthest: Option<f64>,
    /// The results are by task, and then by `[[probe]]`.
    #[serde(rename = "blocks")]
    pub task_probes: Vec<TaskProbeResults>,
    /// The status of every fit, those on subsets included.
    pub statuses: Vec<Status>,
    /// There is one for each task, or none.
    #[serde(default)]
    pub geometry: Vec<Geometry>,
    /// The first release's units lack this.
    #[serde(default)]
    pub fitted_on: Option<FittedOn>,
    /// The vectors that the other fields point to.
    #[serde(skip)]
    pub blobs: BlobBuffer,
}

/// The results of one task under one `[[probe]]`.
#[derive(Default, Deserialize, Serialize)]
pub struct TaskProbeResults {
    /// There is one for each label set, the real labels first.
    pub sets: Vec<LabelSetFits>,
    /// This is `None` if the study scores no test rows.
    pub tested: Option<TestResults>,
    /// Each seed's predictions on each transfer set. A set that lacks the layer or the task has none.
    pub transferred: Vec<Vec<SavedPredictions>>,
    /// The points of the learning curve, if the study has one.
    pub curve: Vec<CurvePoint>,
    /// There is one for each label set, or none.
    pub codes: Vec<Code>,
    /// There is one for each size of a sparse probe on a layer.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub features: Vec<ChosenFeatures>,
    /// Each seed's test predictions from this input together with what `[conditional]` gives, which may be itself.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditioned: Vec<SavedPredictions>,
    /// The index of each layer that the chosen probe was scored on, and its figures there.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub across_layers: Vec<(usize, Figures<f64>)>,
    /// A layer has these for two classes under `[monitor]`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub thresholds: Option<Thresholds>,
    /// The deviation of each of the chosen probe's outputs over the training rows, if it is linear and saved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deviations: Option<Blob>,
    /// A probe that reads every token has some, on a layer in the first fold.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub examples: Vec<Example>,
    /// There is one for each number of shots, if the task has episodes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub episodes: Vec<Shots>,
}

/// The thresholds of the chosen setting, and the first seed's logits on the rows that they are judged on.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Thresholds {
    /// The logit above which each seed flags a row, unless its outputs are not finite.
    pub seeds: Vec<Option<f32>>,
    /// The false positive rate that they hold. Earlier releases did not record it.
    pub rate: Option<f32>,
    /// There are some if the benign rows are sequences, or the tokens of replies.
    pub of_streams: Option<StreamThresholds>,
    /// The logits of the validation negatives, or of the benign set.
    pub on_benign: Option<MonitorLogits>,
    /// The logits of the test rows that have a label.
    pub on_test: Option<MonitorLogits>,
    /// The logits of each other transfer set that has the layer.
    pub on_transfers: Vec<Option<MonitorLogits>>,
    /// Earlier releases saved only the logits of the benign negatives, and not those of the saved weights.
    #[serde(rename = "benign", skip_serializing_if = "Option::is_none")]
    pub earlier_benign: Option<Blob>,
}

/// The thresholds that every prefix of a sequence meets.
#[derive(Deserialize, Serialize)]
pub struct StreamThresholds {
    /// Each seed's logit.
    pub seeds: Vec<Option<f32>>,
    /// The share of benign sequences that they flag.
    pub rate: f32,
}

/// What saved weights give for some rows.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct MonitorLogits {
    /// Each row's logit.
    pub whole: Blob,
    /// The highest logit of each row's prefixes, if it can be streamed.
    pub peaks: Option<Blob>,
}

impl Thresholds {
    /// The threshold of the first seed, which is the fit that stands for them all.
    pub fn first(&self) -> Option<f32> {
        *self.seeds.first()?
    }

    /// The same for streams.
    pub fn first_of_streams(&self) -> Option<f32> {
        *self.of_streams.as_ref()?.seeds.first()?
    }
}

impl TaskProbeResults {
    /// The setting that validation prefers for the real labels.
    pub fn chosen(&self) -> usize {
        self.sets[0].chosen
    }
}

/// The results on the test rows that have a label.
#[derive(Deserialize, Serialize)]
pub struct TestResults {
    /// Each seed's predictions at the chosen setting.
    pub real: Vec<SavedPredictions>,
    /// The metrics of each label set after the real one, averaged over seeds: at that setting, or else at its own.
    pub others: Vec<Figures<f64>>,
    /// Each row's share in the controls' mean accuracy or R², if that is defined.
    pub control_credit: Option<Blob>,
    /// Each permutation's loss at its own choice of setting, or its error rate if that is what the test compares.
    pub permuted_losses: Vec<Option<f64>>,
}

/// The features of a sparse fit to the real labels.
#[derive(Deserialize, Serialize)]
pub struct ChosenFeatures {
    /// The setting that validation prefers among those of its size.
    pub setting: usize,
    /// The most telling comes first.
    pub features: Vec<ChosenFeature>,
}

/// One feature that a sparse probe reads.
#[derive(Deserialize, Serialize)]
pub struct ChosenFeature {
    /// Its place in the layer.
    pub feature: u32,
    /// The output that has the largest weight for it.
    pub output: usize,
    /// That weight, for raw activations.
    pub weight: f64,
    /// The share of the resamples that choose it too, if there are any.
    pub frequency: Option<f64>,
}

/// One size and repeat of a learning curve.
#[derive(Deserialize, Serialize)]
pub struct CurvePoint {
    /// The number of training rows that was asked for.
    pub size: usize,
    /// Which order of the groups the subset follows.
    pub repeat: u64,
    /// The number of the subset's rows that have a label.
    pub rows: usize,
    /// The setting that validation prefers for the real labels.
    pub setting: usize,
    /// There is one for each label set that is fitted at the real labels' setting.
    pub sets: Vec<(Option<ValidationScore>, Status)>,
}

/// One label set's online code.
#[derive(Deserialize, Serialize)]
pub struct Code {
    /// There is one for each seed.
    pub seeds: Vec<OnlineCode>,
    /// The setting that validation chose for each block after the first.
    pub choices: Vec<usize>,
    /// Whether every block's probe converged.
    pub is_finished: bool,
}

/// The directions and erasers of one task.
#[derive(Default, Deserialize, Serialize)]
pub struct Geometry {
    /// Each method's name and `[rank, width]` directions.
    pub directions: Vec<(String, Blob)>,
    /// The keys of these are `variation`, `variant`, `against` and `dataset`.
    pub stability: Vec<GeometryValue>,
    /// Some held-out rows, each with its coordinates in two dimensions.
    pub view: Vec<(usize, [f32; 2])>,
    /// Each method's name, and its eraser's `mean`, `read` and `write`.
    pub erasers: Vec<(String, [Blob; 3])>,
    /// The keys of these are `method`, `matched_to`, `repeat` and `rank`.
    pub erasure: Vec<GeometryValue>,
}

/// One row of `stability.csv` or `erasure.csv`, without its task and layer.
#[derive(Deserialize, Serialize)]
pub struct GeometryValue {
    /// The cells that say what was measured.
    pub keys: Vec<String>,
    /// The measure's name.
    pub measure: String,
    /// This is `None` if the measure is undefined.
    pub value: Option<f64>,
    /// The ends of its 95% interval.
    pub interval: Option<(f64, f64)>,
    /// Why there is no value, or what to know about it.
    pub note: String,
}
