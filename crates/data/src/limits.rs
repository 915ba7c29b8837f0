//! Bounds well above real use, so that a damaged file is refused before it fills the memory.

use crate::Fault;

pub(crate) struct Limit {
    pub most: usize,
    what: &'static str,
}

impl Limit {
    pub fn check(&self, found: usize) -> Result<(), Fault> {
        if found > self.most { Err(Fault::PastLimit { what: self.what, found, most: self.most }) } else { Ok(()) }
    }
}

pub(crate) const SAFETENSORS_HEADER_BYTES: Limit = Limit { most: 100_000_000, what: "bytes in its header" };
pub(crate) const NPY_HEADER_BYTES: Limit = Limit { most: 1 << 16, what: "bytes in a NumPy header" };
pub(crate) const PICKLE_BYTES: Limit =
    Limit { most: 1 << 25, what: "or more bytes of pickle, which holds all but its torch tensors, NumPy arrays too" };
pub(crate) const COPIED_BYTES: Limit = Limit { most: 1 << 30, what: "bytes in its lists and NumPy arrays" };
pub(crate) const NESTING: Limit = Limit { most: 16, what: "levels of nested lists and dicts" };
pub(crate) const NAME_BYTES: Limit = Limit { most: 512, what: "bytes in a tensor's name" };
pub(crate) const TENSORS: Limit = Limit { most: 500_000, what: "tensors, or entries of lists and dicts" };
pub(crate) const AXES: Limit = Limit { most: 16, what: "axes in a tensor" };
pub(crate) const ELEMENTS: Limit = Limit { most: 1 << 42, what: "values in a tensor" };
pub(crate) const REPEATED_ELEMENTS: Limit = Limit { most: 1 << 24, what: "values in a view that repeats its storage" };
pub(crate) const INFLATED_BYTES: Limit = Limit { most: 1 << 36, what: "bytes in a compressed array" };
pub(crate) const LAYERS: Limit = Limit { most: 10_000, what: "layers in a stack" };
pub(crate) const ROWS: Limit = Limit { most: 1_000_000_000, what: "rows" };
pub(crate) const SPARSE_ROWS: Limit = Limit { most: 1 << 27, what: "rows in a sparse matrix" };
pub(crate) const WIDTH: Limit = Limit { most: 1 << 22, what: "features in a layer" };
pub(crate) const COLUMNS: Limit = Limit { most: 100_000, what: "columns" };
pub(crate) const CELLS: Limit = Limit { most: 1_000_000_000, what: "cells in a table or a mask" };
pub(crate) const ABSENT_CELLS: Limit = Limit { most: 50_000_000, what: "keys absent from its records" };
pub(crate) const TABLE_BYTES: Limit = Limit { most: 1 << 34, what: "bytes once it is decompressed" };
