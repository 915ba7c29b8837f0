//! The keys of a study file and their defaults, before any check.

use std::fmt;
use std::path::PathBuf;

use data::Shares;
use serde::de::value::MapAccessDeserializer;
use serde::{Deserialize, Deserializer, Serialize, de};

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Settings {
    #[serde(default)]
    pub seed: u64,
    pub data: Data,
    pub task: Vec<Task>,
    #[serde(default)]
    pub probe: Vec<Probe>,
    #[serde(default)]
    pub controls: Controls,
    #[serde(default)]
    pub evaluate: Evaluate,
    #[serde(default)]
    pub output: Output,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Data {
    pub activations: PathBuf,
    pub labels: PathBuf,
    pub layers: Option<Vec<String>>,
    pub group: Option<String>,
    #[serde(default)]
    pub split: SplitSource,
    pub stratify: Option<String>,
    #[serde(default = "empty_cell")]
    pub missing: Vec<String>,
    #[serde(default = "yes")]
    pub standardize: bool,
}

impl Data {
    pub fn new(activations: PathBuf, labels: PathBuf, group: Option<String>) -> Self {
        let (split, missing) = (SplitSource::default(), empty_cell());
        Self { activations, labels, layers: None, group, split, stratify: None, missing, standardize: yes() }
    }
}

fn empty_cell() -> Vec<String> {
    vec![String::new()]
}

fn yes() -> bool {
    true
}

#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub(crate) enum SplitSource {
    Column(String),
    Drawn(Shares),
}

impl Default for SplitSource {
    fn default() -> Self {
        Self::Drawn(Shares::default())
    }
}

// A derived untagged enum would hide which key of the table is wrong.
impl<'de> Deserialize<'de> for SplitSource {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl<'de> de::Visitor<'de> for Visitor {
            type Value = SplitSource;

            fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
                out.write_str("a column name, or shares such as { train = 0.7, val = 0.15, test = 0.15 }")
            }

            fn visit_str<E: de::Error>(self, column: &str) -> Result<SplitSource, E> {
                Ok(SplitSource::Column(column.into()))
            }

            fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<SplitSource, A::Error> {
                Shares::deserialize(MapAccessDeserializer::new(map)).map(SplitSource::Drawn)
            }
        }
        deserializer.deserialize_any(Visitor)
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Task {
    pub label: String,
    /// Empty until the check fills in the column's name.
    #[serde(default)]
    pub name: String,
    #[serde(rename = "type")]
    pub type_column: Option<String>,
    #[serde(default)]
    pub target: TargetKind,
    #[serde(default)]
    pub balance: bool,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum TargetKind {
    #[default]
    Classes,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct Probe {
    pub kind: ProbeKind,
    pub name: String,
    pub l2: Vec<f64>,
    pub tolerance: f64,
    pub max_iterations: u32,
}

impl Default for Probe {
    fn default() -> Self {
        let l2 = vec![10.0, 1.0, 0.1, 0.01, 0.001, 0.0001];
        Self { kind: ProbeKind::Linear, name: "linear".into(), l2, tolerance: 1e-4, max_iterations: 1000 }
    }
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum ProbeKind {
    Linear,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct Controls {
    pub tasks: u64,
    pub permutations: u64,
    pub permute: Permute,
}

impl Default for Controls {
    fn default() -> Self {
        Self { tasks: 5, permutations: 19, permute: Permute::Auto }
    }
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Permute {
    Auto,
    Rows,
    Within,
    Groups,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct Evaluate {
    pub select: Select,
    pub test: TestMode,
    pub bootstrap: u64,
}

impl Default for Evaluate {
    fn default() -> Self {
        Self { select: Select::Loss, test: TestMode::Layers, bootstrap: 1000 }
    }
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Select {
    Loss,
    Accuracy,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum TestMode {
    Layers,
    Selected,
    None,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct Output {
    pub weights: Weights,
    pub assignments: bool,
    pub report: bool,
}

impl Default for Output {
    fn default() -> Self {
        Self { weights: Weights::Chosen, assignments: false, report: true }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Weights {
    Chosen,
    All,
    None,
}
