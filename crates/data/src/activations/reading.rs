//! The keys that say how tensors become `[rows, width]` layers.

use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// What an axis of a stored tensor runs over. Several axes may have one name, except `layer`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(transform = add_aliases)]
pub enum Axis {
    /// The rows of the label table.
    Row,
    /// What is pooled: positions in a text or in an image.
    #[serde(alias = "height", alias = "width")]
    Token,
    /// What a probe reads.
    #[serde(alias = "channel")]
    Feature,
    /// Layers stacked in one tensor.
    Layer,
}

/// A derived schema leaves out serde's aliases.
fn add_aliases(schema: &mut Schema) {
    if let Some(Value::Array(names)) = schema.get_mut("oneOf") {
        names.push(json!({ "enum": ["channel", "height", "width"], "description": "The axes of an image." }));
    }
}

/// How a row's unmasked tokens become one vector.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs, reason = "the names say it")]
pub enum Pool {
    First,
    Last,
    Mean,
    Max,
    /// Each becomes a row.
    None,
}

impl Pool {
    /// Every way to pool.
    pub const ALL: [Self; 5] = [Self::First, Self::Last, Self::Mean, Self::Max, Self::None];

    /// Its name in a study.
    pub fn name(self) -> &'static str {
        match self {
            Self::First => "first",
            Self::Last => "last",
            Self::Mean => "mean",
            Self::Max => "max",
            Self::None => "none",
        }
    }
}

/// What is done to each row before a probe reads it.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Normalize {
    /// It is divided by its length.
    Unit,
}

/// The floats whose bits a tensor of 16-bit integers holds.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs, reason = "the names say it")]
pub enum Bits {
    F16,
    Bf16,
}

/// How the two rows of a pair become one vector.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs, reason = "comments here would take the plain list of names out of the schema")]
pub enum Combine {
    Concatenate,
    Difference,
    Product,
}

impl Combine {
    /// Its name in a study.
    pub fn name(self) -> &'static str {
        match self {
            Self::Concatenate => "concatenate",
            Self::Difference => "difference",
            Self::Product => "product",
        }
    }

    /// How many features these `ways`, side by side, make of each feature of a row.
    pub fn widening(ways: &[Self]) -> usize {
        ways.iter().map(|&way| if way == Self::Concatenate { 2 } else { 1 }).sum()
    }
}

/// How to read some activations. The default takes `[row, feature]` floats.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Reading {
    /// One for each axis of the tensors that are layers. The file of one example needs no `row`.
    pub axes: Option<Vec<Axis>>,
    /// Needed for a token axis. Runs of rows have their mean by default.
    pub pool: Option<Pool>,
    /// The `[row, token]` tensor that is 0 under padding, or each row's length; empty to say that there is no padding.
    pub mask: Option<String>,
    /// Needed for 16-bit integers.
    pub bits: Option<Bits>,
    /// The tensor that has each row's id.
    pub ids: Option<String>,
    /// The tensor that lists 0 and then where each sequence ends, if rows are tokens.
    pub offsets: Option<String>,
    /// Or else the column of a table in which each run of one value is a sequence. The table's reader applies it.
    pub sequence: Option<String>,
    /// Further layers, each made of others side by side.
    #[serde(default)]
    pub join: BTreeMap<String, Vec<String>>,
    /// The two columns that number the rows of each pair, if a table lists pairs. The table's reader applies them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pairs: Option<[String; 2]>,
    /// The ways in which a pair is combined, side by side. Single rows have none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub combine: Vec<Combine>,
}

impl Reading {
    pub(super) fn axes(&self) -> &[Axis] {
        self.axes.as_deref().unwrap_or(&[Axis::Row, Axis::Feature])
    }

    pub(super) fn row_axes(&self) -> usize {
        self.axes().iter().filter(|&&axis| axis == Axis::Row).count()
    }

    /// Whether `axes` names one for tokens.
    pub fn has_token_axis(&self) -> bool {
        self.axes().contains(&Axis::Token)
    }

    /// The column of sequences, unless there is none or it is turned off by an empty name.
    pub fn sequence_column(&self) -> Option<&str> {
        self.sequence.as_deref().filter(|name| !name.is_empty())
    }

    fn has_offsets(&self) -> bool {
        self.offsets.as_ref().is_some_and(|name| !name.is_empty())
    }

    /// Whether rows are pooled from sequences of tokens.
    pub fn has_sequences(&self) -> bool {
        self.has_offsets()
            || self.sequence_column().is_some()
            || (self.has_token_axis() && self.pool != Some(Pool::None))
    }

    /// With `other`'s keys where it has none. One that names its own axes or sequences takes none of `other`'s.
    pub fn or(mut self, other: Self) -> Self {
        if self.join.is_empty() {
            self.join.clone_from(&other.join);
        }
        if self.pairs.is_none() {
            self.pairs.clone_from(&other.pairs);
            self.combine.clone_from(&other.combine);
        }
        let (bits, ids) = (self.bits.or(other.bits), self.ids.clone().or(other.ids.clone()));
        if self.has_offsets() || self.sequence_column().is_some() {
            let axes = self.axes.clone().or(other.axes.clone().filter(|_| !other.has_token_axis()));
            return Self { axes, pool: self.pool.or(other.pool.filter(|&pool| pool != Pool::None)), bits, ids, ..self };
        }
        if self.axes.is_some() {
            return Self { bits, ids, ..self };
        }
        let (offsets, sequence) = (self.offsets.or(other.offsets), self.sequence.or(other.sequence));
        let whole = Self {
            axes: other.axes,
            pool: self.pool,
            mask: self.mask.or(other.mask),
            bits,
            ids,
            offsets,
            sequence,
            ..self
        };
        // An empty name turns the runs off, and their pooling with them.
        let pools = whole.has_token_axis() || whole.has_sequences();
        Self { pool: whole.pool.or(other.pool.filter(|_| pools)), ..whole }
    }

    /// The key at fault and the cause, if the keys do not go together.
    pub fn check(&self) -> Result<(), (&'static str, &'static str)> {
        let count = |axis| self.axes().iter().filter(|&&named| named == axis).count();
        let has_tokens = self.has_token_axis();
        let runs = [("offsets", self.has_offsets()), ("sequence", self.sequence_column().is_some())];
        let mut runs = runs.into_iter().filter_map(|(key, is_set)| is_set.then_some(key));
        if count(Axis::Feature) == 0 || count(Axis::Layer) > 1 {
            Err(("axes", "must have \"feature\", and \"layer\" once at most"))
        } else if self.pairs.is_some() && self.sequence_column().is_some() {
            Err((
                "pairs",
                "need a table of pairs, and `sequence` one of tokens; give sequences by `offsets` or a token axis",
            ))
        } else if self.pairs.is_some() && self.ids.is_some() {
            Err(("pairs", "name rows by their numbers, so the table cannot be joined on `id`"))
        } else if let Some(key) = runs.next() {
            if has_tokens || runs.next().is_some() || self.mask.as_ref().is_some_and(|mask| !mask.is_empty()) {
                Err((
                    key,
                    "is one of three ways to give sequences; keep one of `sequence`, `offsets` and a \"token\" axis with its mask",
                ))
            } else if self.pool == Some(Pool::None) {
                Err(("pool", "must be \"first\", \"last\", \"mean\" or \"max\" for sequences"))
            } else {
                Ok(())
            }
        } else if has_tokens && self.pool.is_none() {
            Err((
                "pool",
                "is needed for a token axis: \"first\", \"last\", \"mean\", \"max\", or \"none\" for a row per token",
            ))
        } else if !has_tokens && (self.pool.is_some() || self.mask.as_ref().is_some_and(|mask| !mask.is_empty())) {
            Err(("axes", "must name a \"token\" axis for `pool` and `mask` to apply to"))
        } else {
            Ok(())
        }
    }
}
