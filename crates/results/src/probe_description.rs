//! What a probe saved as one file says of itself, beside its tensors.

use std::collections::BTreeMap;

use data::{Normalize, Reading};
use probe_core::spec::listed;
use probe_core::{Kind, ProbeSpec};
use serde::{Deserialize, Serialize, Serializer};

/// The newest layout of probe files that this release reads. A file has the earliest layout that describes its probe.
pub const PROBE_FORMAT_VERSION: u32 = 2;

/// All that is needed to apply a probe's weights without its results folder. It is stored as JSON.
///
/// A new field needs a default. One that an earlier release could not pass over safely also needs a new version.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct ProbeDescription {
    /// The layout of the file.
    pub format_version: u32,
    /// Its `id` in the tables of its study.
    pub id: String,
    /// The name of its task.
    pub task: String,
    /// The layer that its weights read.
    pub layer: String,
    /// The `name` of its `[[probe]]`.
    pub probe: String,
    /// The `kind` of that.
    pub kind: Kind,
    /// The keys that give its module and its size. The first release's files lack them.
    #[serde(default, serialize_with = "without_absent_keys")]
    pub architecture: Option<ProbeSpec>,
    /// The columns of the label table that it predicts.
    pub columns: Vec<String>,
    /// The classes in the order of its probabilities. Of two, the second is the positive one. A regression has none.
    pub classes: Vec<String>,
    /// The labels of a multilabel probe, in the order of its logits. It has no classes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    /// The column of sentences, if it is a probe of trees and its study named one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sentence: Option<String>,
    /// Whether the label table had types and called the labels text.
    pub typed_text: bool,
    /// How the study read its activations.
    pub reading: Reading,
    /// What is done to each row before the weights read it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub normalize: Option<Normalize>,
    /// Whether the study had no other layer, so that an array without a name can only be this one.
    pub is_only_layer: bool,
    /// The model and the pooling, if `extract` made the activations.
    pub extraction: Option<BTreeMap<String, String>>,
    /// The positive class's logit above which an example is flagged, if the study chose one.
    pub threshold: Option<f64>,
    /// Whether `threshold` lies clear of the benign scores. Earlier releases put it on one of them.
    #[serde(default)]
    pub is_threshold_clear: bool,
    /// The false positive rate that `threshold` holds, if a study recorded it.
    #[serde(default)]
    pub false_positive_rate: Option<f32>,
    /// The logit above which any prefix flags its sequence, if the study had sequences or replies to choose one on.
    #[serde(default)]
    pub stream_threshold: Option<f64>,
    /// The share of benign sequences that this flags.
    #[serde(default)]
    pub stream_false_positive_rate: Option<f32>,
    /// The deviation of each output over the training rows, if a study chose it and it has a direction.
    #[serde(default)]
    pub deviations: Option<Vec<f32>>,
    /// How many training rows its tensors hold, with their labels, as those of a k-NN probe do.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub holds_training_rows: Option<usize>,
    /// The cells of its row of `summary.csv`, by column. A fit that validation did not choose has none.
    pub summary: BTreeMap<String, String>,
}

/// A release refuses a key that it does not know, so a file names only those that its probe has.
fn without_absent_keys<S: Serializer>(spec: &Option<ProbeSpec>, serializer: S) -> Result<S::Ok, S::Error> {
    let unset = serde_json::json!(ProbeSpec::default());
    let mut keys = serde_json::json!(spec);
    keys.as_object_mut().into_iter().for_each(|keys| keys.retain(|key, value| key == "kind" || unset[key] != *value));
    keys.serialize(serializer)
}

impl ProbeDescription {
    /// The earliest layout whose readers apply this probe rightly.
    pub fn least_version(&self) -> u32 {
        let has_new_target = !self.tags.is_empty() || self.kind.tree_measure().is_some();
        if self.normalize.is_some() || self.reading.pairs.is_some() || has_new_target { 2 } else { 1 }
    }

    /// The classes, the tags, or the columns of a regression.
    pub fn outputs(&self) -> &[String] {
        [&self.classes, &self.tags].into_iter().find(|names| !names.is_empty()).unwrap_or(&self.columns)
    }

    /// How many numbers the probe gives for a row. Two classes share one logit, and a probe of trees gives a point.
    pub fn logits(&self) -> usize {
        if self.kind.tree_measure().is_some() {
            return self.architecture.iter().flat_map(|keys| listed(&keys.rank)).next().unwrap_or(0);
        }
        if self.classes.len() == 2 { 1 } else { self.outputs().len() }
    }
}
