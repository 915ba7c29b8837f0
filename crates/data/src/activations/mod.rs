//! Activations: the tensors of a file, a folder or a pattern, and the layers that they make.

mod archive;
mod array;
mod bytes;
mod companions;
mod element;
mod embeddings;
mod extraction;
mod files;
mod joins;
mod layer;
mod list_column;
pub(crate) mod npy;
mod padding;
mod pickle;
mod pickled;
mod reading;
mod region;
mod safe;
mod saved_object;
mod selection;
mod sequences;
mod shape;
mod sparse_parts;
mod sparse_rows;
mod spool;
mod tensor;
mod torch;
mod torch_tensor;
mod view;

use std::path::{Path, PathBuf};

pub(crate) use array::Array;
pub use bytes::Bytes;
pub(crate) use element::Element;
pub use extraction::{Extraction, is_extracted, without_local_path};
pub use files::is_array_file;
pub use layer::{Layer, StoredType, Verified};
pub use reading::{Axis, Bits, Pool, Reading};
pub(crate) use region::Region;
pub use selection::{Role, Selection};
pub use sequences::Sequences;
pub use sparse_rows::Entry;
pub use tensor::Tensor;
pub use view::LayerEntry;

use crate::InputError;
use crate::names::in_order_of_depth;

/// Tensors whose headers have been read and verified. No file stays open.
#[derive(Clone, Debug)]
pub struct Activations {
    path: PathBuf,
    tensors: Vec<Tensor>,
    /// The record of arrays in memory that were taken from an extraction.
    pub(crate) lent_extraction: Option<Extraction>,
}

impl Activations {
    /// Opens a file, every array file of a folder, or those that fit a pattern with `{layer}` and `{shard}`.
    pub fn open(path: &Path) -> Result<Self, InputError> {
        Ok(Self { path: path.to_owned(), tensors: files::read(path)?, lent_extraction: None })
    }

    pub(crate) fn of(path: &Path, arrays: Vec<(String, Array)>) -> Result<Self, InputError> {
        let tensors = arrays.into_iter().map(|(name, array)| Tensor { name, shards: vec![array] });
        let tensors = sparse_parts::paired(tensors.collect(), "")?;
        Ok(Self {
            path: path.to_owned(),
            tensors: in_order_of_depth(tensors, |tensor| &tensor.name),
            lent_extraction: None,
        })
    }

    /// What it was opened by.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Every tensor; those of files are in natural order.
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
