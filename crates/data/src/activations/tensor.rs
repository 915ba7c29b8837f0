//! One named array of some activations.

use std::fmt;

use super::{Array, Element};
use crate::InputError;

/// A named array, in one piece or in a shard for each stretch of rows.
#[derive(Clone, Debug)]
pub struct Tensor {
    /// Its name.
    pub name: String,
    /// There is at least one shard.
    pub(super) shards: Vec<Array>,
}

impl Tensor {
    /// The shape of its first shard.
    pub fn shape(&self) -> &[usize] {
        &self.shards[0].shape
    }

    /// How many pieces it is in.
    pub fn shard_count(&self) -> usize {
        self.shards.len()
    }

    /// The element type, such as `bf16`.
    pub fn type_name(&self) -> String {
        self.shards[0].element.to_string()
    }

    /// Its values in row-major order, shard after shard.
    pub(super) fn numbers(&self) -> Result<Vec<f64>, InputError> {
        Ok(self.shards.iter().map(Array::numbers).collect::<Result<Vec<_>, _>>()?.concat())
    }

    /// Its values in row-major order, if it is one piece of `f32` that can be read.
    pub fn floats(&self) -> Option<Vec<f32>> {
        let [array @ Array { element: Element::F32, .. }] = &self.shards[..] else { return None };
        Some(array.numbers().ok()?.into_iter().map(|value| value as f32).collect())
    }
}

impl fmt::Display for Tensor {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:?} ({} {:?})", self.name, self.type_name(), self.shape())
    }
}
