//! Activations: the tensors of a file, a folder or a pattern, and the layers that they make.

mod archive;
mod array;
mod bytes;
mod companions;
mod copies;
mod element;
mod embeddings;
mod examples;
mod extraction;
mod files;
mod ids;
mod joins;
mod layer;
mod list_column;
mod near_copies;
pub(crate) mod npy;
mod padding;
mod pairs;
mod pickle;
mod pickled;
mod reading;
mod recorded;
mod region;
mod safe;
mod saved_object;
mod selection;
mod sequences;
mod shape;
mod sparse_parts;
mod sparse_rows;
mod spool;
mod stacking;
mod tensor;
mod torch;
mod torch_tensor;
mod view;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use array::Array;
pub use bytes::Bytes;
pub use copies::{RowSet, first_equal_rows};
pub(crate) use element::Element;
pub use extraction::{Extraction, is_extracted, without_local_path};
pub use files::is_array_file;
pub(crate) use files::{arrays_of, has_named_arrays};
pub use ids::Ids;
pub use layer::{Layer, StoredType, Verified};
pub use near_copies::nearly_equal_rows;
pub use pairs::Pairs;
pub use reading::{Axis, Bits, Combine, Normalize, Pool, Reading};
pub(crate) use region::Region;
pub(crate) use selection::is_named_like_labels;
pub use selection::{Role, Selection};
pub use sequences::Sequences;
pub use sparse_rows::Entry;
pub use spool::{SpooledFloats, spool_floats};
pub use tensor::Tensor;
pub use view::LayerEntry;

use crate::InputError;
use crate::depth::{in_order_of_depth, in_order_of_numbers};
use crate::names::natural_key;

/// Tensors whose headers have been read and verified. No file stays open.
#[derive(Clone, Debug)]
pub struct Activations {
    path: PathBuf,
    tensors: Vec<Tensor>,
    /// The record of arrays in memory that were taken from an extraction.
    pub(crate) lent_extraction: Option<Extraction>,
    /// The names of arrays in memory, in the order in which they were given.
    lent_names: Option<Vec<String>>,
    /// The name of each shard, if each is the file of one example.
    examples: Option<Arc<[String]>>,
}

impl Activations {
    /// Opens a file, every array file of a folder, or those that fit a pattern with `{layer}`, `{shard}` or `{id}`.
    pub fn open(path: &Path) -> Result<Self, InputError> {
        let files::Contents { tensors, examples } = files::read(path)?;
        Ok(Self { path: path.to_owned(), tensors, examples, lent_extraction: None, lent_names: None })
    }

    pub(crate) fn of(path: &Path, arrays: Vec<(String, Array)>) -> Result<Self, InputError> {
        let tensors = arrays.into_iter().map(|(name, array)| Tensor { name, shards: vec![array] });
        let tensors = sparse_parts::paired(tensors.collect(), "")?;
        Ok(Self {
            path: path.to_owned(),
            lent_names: Some(tensors.iter().map(|tensor| tensor.name.clone()).collect()),
            tensors: in_order_of_depth(tensors, |tensor| &tensor.name),
            examples: None,
            lent_extraction: None,
        })
    }

    /// Its tensors in the order that the first releases gave them, which knew no fractions and no hooks.
    pub fn in_first_order(mut self) -> Self {
        match self.lent_names.as_deref().map(|names| in_order_of_numbers(names, names)) {
            Some(order) => self.tensors.sort_by_cached_key(|tensor| order.iter().position(|name| *name == tensor.name)),
            None => self.tensors.sort_by_cached_key(|tensor| natural_key(&tensor.name)),
        }
        self
    }

    /// What it was opened by.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Every tensor; those of files are in order of depth.
    pub fn tensors(&self) -> &[Tensor] {
        &self.tensors
    }

    /// The one called `name`.
    pub fn tensor(&self, name: &str) -> Option<&Tensor> {
        self.tensors.iter().find(|tensor| tensor.name == name)
    }

    /// Every file that has some of them.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.tensors.iter().flat_map(|tensor| &tensor.shards).map(|array| &**array.region.file)
    }
}
