//! The keys that say how tensors become `[rows, width]` layers.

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

/// The floats whose bits a tensor of 16-bit integers holds.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs, reason = "the names say it")]
pub enum Bits {
    F16,
    Bf16,
}

/// How to read some activations. The default takes `[row, feature]` floats.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Reading {
    /// One for each axis of the tensors that are layers.
    pub axes: Option<Vec<Axis>>,
    /// Needed if and only if there is a token axis.
    pub pool: Option<Pool>,
    /// The `[row, token]` tensor that is 0 under padding, or each row's length; empty to say that there is no padding.
    pub mask: Option<String>,
    /// Needed for 16-bit integers.
    pub bits: Option<Bits>,
    /// The tensor that has each row's id.
    pub ids: Option<String>,
}

impl Reading {
    pub(super) fn axes(&self) -> &[Axis] {
        self.axes.as_deref().unwrap_or(&[Axis::Row, Axis::Feature])
    }

    pub(super) fn row_axes(&self) -> usize {
        self.axes().iter().filter(|&&axis| axis == Axis::Row).count()
    }

    /// With `other`'s keys where it has none. One that names its own axes takes no pooling or mask.
    pub fn or(self, other: Self) -> Self {
        let (pool, mask) = if self.axes.is_some() { (None, None) } else { (other.pool, other.mask) };
        let (axes, bits, ids) = (self.axes.or(other.axes), self.bits.or(other.bits), self.ids.or(other.ids));
        Self { axes, pool: self.pool.or(pool), mask: self.mask.or(mask), bits, ids }
    }

    /// The key at fault and the cause, if the keys do not go together.
    pub fn check(&self) -> Result<(), (&'static str, &'static str)> {
        let count = |axis| self.axes().iter().filter(|&&own| own == axis).count();
        let has_tokens = count(Axis::Token) > 0;
        if count(Axis::Row) == 0 || count(Axis::Feature) == 0 || count(Axis::Layer) > 1 {
            Err(("axes", "must have \"row\" and \"feature\", and \"layer\" once at most"))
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
