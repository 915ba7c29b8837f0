//! The tables of directions, erasure and similarity.

use analysis::Interval;

use crate::codec::{Cell, named, table};

table! {
    /// One principal angle between two subspaces.
    pub struct AngleRow in "angles.csv";
    task: String,
    layer: String,
    method: String,
    other_layer: String,
    other_method: String,
    index: usize,
    degrees: Option<f64>,
}

table! {
    /// One measure of a direction or a refit, alone or against another.
    pub struct StabilityRow in "stability.csv";
    task: String,
    layer: String,
    variation: Variation,
    variant: String,
    against: Option<String>,
    dataset: Option<String>,
    measure: GeometryMeasure,
    value: Option<f64>,
    interval as "": Option<Interval>,
    note: String,
}

table! {
    /// One measure of a layer after an eraser or its random control.
    pub struct ErasureRow in "erasure.csv";
    task: String,
    layer: String,
    method: Eraser,
    matched_to: Option<Eraser>,
    repeat: Option<u64>,
    rank: Option<usize>,
    measure: GeometryMeasure,
    value: Option<f64>,
    interval as "": Option<Interval>,
    note: String,
}

table! {
    /// A held-out row on the first two principal components.
    pub struct ViewRow in "view.csv";
    task: String,
    layer: String,
    row: usize,
    label: Option<String>,
    x: f32,
    y: f32,
}

table! {
    /// How alike two layers are on one set of stimuli.
    pub struct SimilarityRow in "similarity.csv";
    layer_a: String,
    layer_b: String,
    stimuli: String,
    metric: SimilarityMetric,
    value: Option<f64>,
    note: String,
}

named! {
    /// A measure of representational similarity.
    pub enum SimilarityMetric {
        Cka = "cka",
        CkaUnbiased = "cka_unbiased",
        Cca = "cca",
        Procrustes = "procrustes",
        Rsa = "rsa",
    }
}

named! {
    /// What was done to a layer before it was measured.
    pub enum Eraser {
        /// The layer was left as it is.
        Unedited = "none",
        /// Each row was moved as far as an eraser moves it, in a random direction.
        RandomEdit = "random-edit",
        .. Other
    }
}

named! {
    /// What a row of `stability.csv` or `erasure.csv` measures. `docs/geometry.md` defines each.
    pub enum GeometryMeasure {
        Rank = "rank",
        Angle = "angle",
        Agreement = "agreement",
        FlipRate = "flip_rate",
        Disagreement = "disagreement",
        Accuracy = "accuracy",
        R2 = "r2",
        LinearAccuracy = "linear_accuracy",
        LinearR2 = "linear_r2",
        MlpAccuracy = "mlp_accuracy",
        VarianceShare = "variance_share",
        NullShare = "null_share",
        NeighbourhoodPreservation = "neighbourhood_preservation",
        Distortion = "distortion",
        .. Other
    }
}

/// What is varied in a row of `stability.csv`.
#[derive(Clone, Debug, PartialEq)]
pub enum Variation {
    /// The method that finds the direction is varied.
    Method,
    /// The probe is refitted on half of the training groups.
    Resample,
    /// A further probe, of this name, is refitted on those halves.
    ResampleOf(String),
    /// The probe is refitted at other penalties.
    Penalty,
    /// The probe loses its weights along the axes where the training rows barely vary.
    WithoutNull,
    /// A row is exchanged for its twin.
    Twins,
    /// The two-dimensional view is checked against the whole layer.
    View,
    /// The seed of the probe of this name is varied.
    Seed(String),
    /// A probe is fitted for each value of this column.
    By(String),
    /// Any other is shown as it is written, and no conclusion rests on it.
    Other(String),
}

impl std::fmt::Display for Variation {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Method => out.write_str("method"),
            Self::Resample => out.write_str("resample"),
            Self::ResampleOf(probe) => write!(out, "resample:{probe}"),
            Self::Penalty => out.write_str("penalty"),
            Self::WithoutNull => out.write_str("without-null"),
            Self::Twins => out.write_str("twins"),
            Self::View => out.write_str("view"),
            Self::Seed(probe) => write!(out, "seed:{probe}"),
            Self::By(column) => write!(out, "by:{column}"),
            Self::Other(text) => out.write_str(text),
        }
    }
}

impl From<&str> for Variation {
    fn from(text: &str) -> Self {
        match (text, text.split_once(':')) {
            ("method", _) => Self::Method,
            ("resample", _) => Self::Resample,
            ("penalty", _) => Self::Penalty,
            ("without-null", _) => Self::WithoutNull,
            ("twins", _) => Self::Twins,
            ("view", _) => Self::View,
            (_, Some(("resample", probe))) => Self::ResampleOf(probe.into()),
            (_, Some(("seed", probe))) => Self::Seed(probe.into()),
            (_, Some(("by", column))) => Self::By(column.into()),
            _ => Self::Other(text.into()),
        }
    }
}

impl Cell for Variation {
    const EXPECTED: &'static str = "text";

    fn text(&self) -> String {
        self.to_string()
    }

    fn parse(text: &str) -> Option<Self> {
        Some(text.into())
    }
}
