//! The tensors that describe a layer's rows, such as its mask.

use super::shape::count;
use super::{Activations, Element, Tensor};
use crate::names::suggestion;
use crate::{Fault, InputError, limits};

/// Which of each row's tokens are not padding.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Mask {
    /// Where each row's flags end. Shards may be padded to different lengths.
    ends: Vec<usize>,
    flags: Vec<bool>,
}

impl Mask {
    pub fn rows(&self) -> usize {
        self.ends.len()
    }

    pub fn of_row(&self, row: usize) -> &[bool] {
        &self.flags[row.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[row]]
    }

    pub fn all_rows(&self) -> impl Iterator<Item = &[bool]> {
        (0..self.rows()).map(|row| self.of_row(row))
    }

    /// Whether it is for rows that have these numbers of tokens.
    pub fn fits(&self, token_counts: &[usize]) -> bool {
        self.all_rows().map(<[bool]>::len).eq(token_counts.iter().copied())
    }

    /// From each row's length, where padding follows the tokens.
    fn of_lengths(tensor: &Tensor, token_counts: &[usize]) -> Result<Self, InputError> {
        let at_fault = |fault: Fault| fault.at(&tensor.shards[0].region.file);
        let refuse = |cause: String| at_fault(Fault::BadMask { mask: tensor.to_string(), cause });
        let (lengths, mut mask) = (tensor.numbers()?, Self::default());
        if lengths.len() != token_counts.len() {
            return Err(refuse(format!("has {} lengths, but there are {} rows", lengths.len(), token_counts.len())));
        }
        limits::CELLS.check(token_counts.iter().sum()).map_err(at_fault)?;
        for (row, (&length, &tokens)) in lengths.iter().zip(token_counts).enumerate() {
            if length.fract() != 0.0 || !(0.0..=tokens as f64).contains(&length) {
                return Err(refuse(format!("has the length {length} in row {row}, which has {tokens} tokens")));
            }
            mask.flags.extend((0..tokens).map(|token| token < length as usize));
            mask.ends.push(mask.flags.len());
        }
        Ok(mask)
    }

    /// The first `row_axes` of its axes run over rows.
    pub fn read(tensor: &Tensor, row_axes: usize) -> Result<Self, InputError> {
        let mut mask = Self::default();
        for array in &tensor.shards {
            let refuse = |cause: String| Fault::BadMask { mask: tensor.to_string(), cause }.at(&array.region.file);
            if array.shape.len() <= row_axes || count(&array.shape) == 0 || array.element.size() == 0 {
                return Err(refuse("is not a [row, token] tensor of numbers, nor a length for each row".into()));
            }
            limits::CELLS
                .check(mask.flags.len() + count(&array.shape))
                .map_err(|fault| fault.at(&array.region.file))?;
            let (tokens, bytes) = (count(&array.shape[row_axes..]), array.map()?);
            for (index, value) in array.places().map(|place| array.number(&bytes, place)).enumerate() {
                if value != 0.0 && value != 1.0 {
                    array.check_unchanged()?;
                    return Err(refuse(format!(
                        "has {value} in row {}, where 1 keeps a token and 0 is padding",
                        mask.rows()
                    )));
                }
                mask.flags.push(value == 1.0);
                mask.ends.extend((index % tokens == tokens - 1).then_some(mask.flags.len()));
            }
            array.check_unchanged()?;
        }
        Ok(mask)
    }
}

impl Tensor {
    /// In a folder, each file may have its own copy.
    pub(super) fn is_called(&self, name: &str) -> bool {
        self.name == name || self.name.rsplit_once('/').is_some_and(|(_, key)| key == name)
    }
}

impl Activations {
    /// For rows that have these numbers of tokens.
    pub(super) fn mask(&self, name: &str, row_axes: usize, token_counts: &[usize]) -> Result<Mask, InputError> {
        self.companion("mask", name, |tensor| {
            let element = &tensor.shards[0].element;
            let is_number = element.is_float() || matches!(element, Element::Integer { .. });
            match is_number && tensor.shape().len() == row_axes {
                true => Mask::of_lengths(tensor, token_counts),
                false => Mask::read(tensor, row_axes),
            }
        })
    }

    /// Copies that differ would mean that the files' rows do not line up.
    pub(super) fn companion<T: PartialEq>(
        &self,
        key: &'static str,
        name: &str,
        read: impl Fn(&Tensor) -> Result<T, InputError>,
    ) -> Result<T, InputError> {
        let mut copies = self.tensors.iter().filter(|tensor| tensor.is_called(name));
        let Some(first) = copies.next() else {
            let known: Vec<_> = self.tensors.iter().map(|tensor| &tensor.name).collect();
            return Err(Fault::UnknownTensor { key, name: name.into(), hint: suggestion(name, &known) }.at(&self.path));
        };
        let content = read(first)?;
        for other in copies {
            if read(other)? != content {
                return Err(Fault::CopiesDiffer([first.name.clone(), other.name.clone()]).at(&self.path));
            }
        }
        Ok(content)
    }
}
