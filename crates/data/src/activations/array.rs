//! A strided array in a file, whichever format described it.

use std::sync::Arc;

use half::{bf16, f16};

use super::shape::{count, row_major_strides};
use super::{Bytes, Element, Region};
use crate::file::InputFile;
use crate::spelling::float_cell;
use crate::{Fault, InputError, limits};

/// Every element lies within the region.
#[derive(Clone, Debug)]
pub(crate) struct Array {
    pub element: Element,
    pub is_big_endian: bool,
    pub shape: Vec<usize>,
    /// In bytes, like `start`.
    pub strides: Vec<usize>,
    pub start: usize,
    pub region: Arc<Region>,
    /// Whether a PyTorch file has it as a list, a NumPy array or part of an object. Beside tensors, those are no layers.
    pub is_incidental: bool,
    /// A sparse array's strides count the vectors along its last axis, and no bytes.
    pub sparse: Option<Arc<SparseParts>>,
}

/// The arrays that a sparse one is stored as.
#[derive(Debug)]
pub(crate) struct SparseParts {
    pub layout: Layout,
    pub values: Array,
    /// If not, the width is what the largest index needs.
    pub is_width_stated: bool,
}

/// Where each of a sparse array's values belongs.
#[derive(Debug)]
pub(crate) enum Layout {
    /// Its index on each axis.
    Coordinates(Vec<Array>),
    /// Where each row's values begin, or for `axis` 1 each column's, and their indices on the other axis.
    Compressed { axis: usize, starts: Array, indices: Array },
    /// Each row has as many values as the next, as from a top-k encoder.
    ByRow(Array),
}

/// The offset of the element at a row-major `index` into `(length, stride)` axes.
pub(super) fn offset(axes: &[(usize, usize)], index: usize) -> usize {
    axes.iter().rev().fold((0, index), |(offset, rest), &(len, stride)| (offset + rest % len * stride, rest / len)).0
}

impl Array {
    /// Takes `strides` in elements and `start` in bytes.
    pub(crate) fn new(
        element: Element,
        (shape, strides): (Vec<usize>, Vec<usize>),
        (region, start): (Arc<Region>, usize),
    ) -> Result<Self, Fault> {
        limits::AXES.check(shape.len())?;
        limits::ELEMENTS.check(shape.iter().map(|&len| len.max(1)).fold(1, usize::saturating_mul))?;
        let strides: Vec<usize> = strides.iter().map(|stride| stride.saturating_mul(element.size())).collect();
        let reach = shape.iter().zip(&strides).map(|(len, stride)| len.saturating_sub(1).saturating_mul(*stride));
        let end = reach.chain([element.size()]).fold(start, usize::saturating_add);
        if shape.len() != strides.len() || (count(&shape) > 0 && end > region.len()) {
            return Err(Fault::damaged(format!(
                "an array of shape {shape:?} runs past its data; it was probably cut short"
            )));
        }
        if element.size() > 0 && count(&shape) > region.len() {
            limits::REPEATED_ELEMENTS.check(count(&shape))?;
        }
        Ok(Self { element, is_big_endian: false, shape, strides, start, region, is_incidental: false, sparse: None })
    }

    /// Checks that the parts fit each other and `shape`. Their indices are checked when they are read.
    pub(super) fn sparse(parts: SparseParts, shape: Vec<usize>) -> Result<Self, Fault> {
        let (values, rows) = (&parts.values, &shape[..shape.len().saturating_sub(1)]);
        let are_indices =
            |array: &Self, shape: &[usize]| matches!(array.element, Element::Integer { .. }) && array.shape == shape;
        let is_listed = |indices: &Self| values.shape.len() == 1 && are_indices(indices, &values.shape);
        let fits = match &parts.layout {
            Layout::Coordinates(axes) => axes.len() == shape.len() && axes.iter().all(is_listed),
            Layout::Compressed { axis, starts, indices } => {
                shape.len() == 2 && are_indices(starts, &[shape[*axis].saturating_add(1)]) && is_listed(indices)
            }
            Layout::ByRow(indices) => {
                are_indices(indices, &values.shape) && values.shape[..values.shape.len() - 1] == *rows
            }
        };
        if !(values.element.is_float() || matches!(values.element, Element::Bool | Element::Integer { .. })) {
            return Err(Fault::BadSparse(format!("has values that are {}, and not real numbers", values.element)));
        }
        if !fits || rows.is_empty() {
            let cause =
                format!("needs whole indices that fit its values, {:?}, and its shape, {shape:?}", values.shape);
            return Err(Fault::BadSparse(cause));
        }
        let strides = [row_major_strides(rows), vec![0]].concat();
        let blank = Self::without_bytes(Element::Sparse, shape, &values.region.file)?;
        Ok(Self { strides, sparse: Some(parts.into()), ..blank })
    }

    /// Each row of a matrix as an array of its own. Any other array has none.
    pub(super) fn rows(&self) -> Vec<Self> {
        let (&[rows, len], &[step, stride]) = (&self.shape[..], &self.strides[..]) else { return Vec::new() };
        let row = |row| Self {
            shape: vec![len],
            strides: vec![stride],
            start: self.start.saturating_add(step.saturating_mul(row)),
            ..self.clone()
        };
        (0..rows.min(limits::AXES.most + 1)).map(row).collect()
    }

    /// One that has no bytes in `file`.
    pub(super) fn without_bytes(element: Element, shape: Vec<usize>, file: &Arc<InputFile>) -> Result<Self, Fault> {
        let strides = vec![0; shape.len()];
        Self::new(element, (shape, strides), (Region::in_memory(file, Bytes::new([])), 0))
    }

    /// A stand-in that only says `what` the file has in its place.
    pub(super) fn unreadable(what: &str, file: &Arc<InputFile>) -> Result<Self, Fault> {
        Self::without_bytes(Element::Other(what.into()), Vec::new(), file)
    }

    pub(super) fn of_integers(values: &[i64], shape: Vec<usize>, file: &Arc<InputFile>) -> Result<Self, Fault> {
        let bytes: Vec<u8> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
        let (element, strides) = (Element::Integer { size: 8, is_signed: true }, row_major_strides(&shape));
        Self::new(element, (shape, strides), (Region::in_memory(file, Bytes::new(bytes)), 0))
    }

    /// A vector of integers if all cells are, so that it can be a list of lengths as well as of ids.
    pub(super) fn of_cells(cells: Vec<String>, file: &Arc<InputFile>) -> Result<Self, Fault> {
        let integer = |cell: &String| cell.parse::<i64>().ok().filter(|value| value.to_string() == *cell);
        let shape = vec![cells.len()];
        match cells.iter().map(integer).collect::<Option<Vec<_>>>() {
            Some(values) => Self::of_integers(&values, shape, file),
            None => Self::without_bytes(Element::Listed(cells.into()), shape, file),
        }
    }

    /// The region's bytes. They leave the process when the result is dropped.
    pub fn map(&self) -> Result<Bytes, InputError> {
        self.region.map().map_err(|fault| fault.at(&self.region.file))
    }

    /// Fails if what [`Self::map`] gave may since have changed.
    pub fn check_unchanged(&self) -> Result<(), InputError> {
        self.sparse.iter().try_for_each(|parts| parts.values.check_unchanged())?;
        self.region.check_unchanged().map_err(|fault| fault.at(&self.region.file))
    }

    /// Where each element begins, in row-major order.
    pub(super) fn places(&self) -> impl Iterator<Item = usize> {
        let axes: Vec<_> = self.shape.iter().copied().zip(self.strides.iter().copied()).collect();
        (0..count(&self.shape)).map(move |index| self.start + offset(&axes, index))
    }

    /// An element of at most 8 bytes.
    fn bits(&self, bytes: &[u8], place: usize, size: usize) -> u64 {
        let push = |bits: u64, &byte: &u8| bits << 8 | u64::from(byte);
        let element_bytes = bytes[place..place + size].iter();
        if self.is_big_endian { element_bytes.fold(0, push) } else { element_bytes.rev().fold(0, push) }
    }

    fn integer(&self, bytes: &[u8], place: usize) -> i128 {
        let (size, bits) = (self.element.size(), self.bits(bytes, place, self.element.size()));
        let is_negative =
            matches!(self.element, Element::Integer { is_signed: true, .. }) && bits >> (8 * size - 1) == 1;
        i128::from(bits) - (i128::from(is_negative) << (8 * size))
    }

    /// NaN for what is not a number.
    pub(super) fn number(&self, bytes: &[u8], place: usize) -> f64 {
        match self.element {
            Element::F16 => f16::from_bits(self.bits(bytes, place, 2) as u16).into(),
            Element::BF16 => bf16::from_bits(self.bits(bytes, place, 2) as u16).into(),
            Element::F32 => f32::from_bits(self.bits(bytes, place, 4) as u32).into(),
            Element::F64 => f64::from_bits(self.bits(bytes, place, 8)),
            Element::Bool | Element::Integer { .. } => self.integer(bytes, place) as f64,
            _ => f64::NAN,
        }
    }

    /// Every element, in row-major order.
    pub fn numbers(&self) -> Result<Vec<f64>, InputError> {
        limits::CELLS.check(count(&self.shape)).map_err(|fault| fault.at(&self.region.file))?;
        let bytes = self.map()?;
        let numbers = match (&self.shape[..], &self.strides[..]) {
            (&[len], &[stride]) => (0..len).map(|index| self.number(&bytes, self.start + index * stride)).collect(),
            _ => self.places().map(|place| self.number(&bytes, place)).collect(),
        };
        self.check_unchanged().map(|()| numbers)
    }

    /// Every element as a table would show it, in row-major order. NaN is an empty cell.
    pub fn cells(&self) -> Result<Vec<String>, InputError> {
        let at_fault = |fault: Fault| fault.at(&self.region.file);
        match &self.element {
            Element::Listed(items) => return Ok(items.to_vec()),
            Element::Other(name) => return Err(at_fault(Fault::UnreadableElement(name.clone()))),
            Element::Sparse => return Err(at_fault(Fault::UnreadableElement("a sparse matrix".into()))),
            _ => limits::CELLS.check(count(&self.shape)).map_err(at_fault)?,
        }
        let bytes = self.map()?;
        let cell = |place: usize| {
            let text = match self.element {
                Element::Text { size, is_wide: true } => {
                    let codes = (place..place + size).step_by(4).map(|at| self.bits(&bytes, at, 4) as u32);
                    codes.map(char::from_u32).collect::<Option<String>>()?
                }
                Element::Text { size, .. } => str::from_utf8(&bytes[place..place + size]).ok()?.to_owned(),
                Element::Bool => (bytes[place] != 0).to_string(),
                Element::Integer { .. } => self.integer(&bytes, place).to_string(),
                Element::F64 => float_cell(self.number(&bytes, place)),
                _ => float_cell(self.number(&bytes, place) as f32),
            };
            Some(text.trim_end_matches('\0').to_owned())
        };
        let cells: Option<_> = self.places().map(cell).collect();
        self.check_unchanged()?;
        cells.ok_or_else(|| at_fault(Fault::damaged("its text is not Unicode")))
    }
}
