//! The tensors that describe a layer's rows: its mask and its ids.

use super::array::count;
use super::{Activations, Tensor};
use crate::names::suggestion;
use crate::{Fault, InputError, limits};

/// Which of each row's tokens are not padding.
#[derive(Debug, Default, PartialEq)]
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

    /// The first `row_axes` of its axes run over rows.
    fn read(tensor: &Tensor, row_axes: usize) -> Result<Self, InputError> {
        let mut mask = Self::default();
        for array in &tensor.shards {
            let refuse = |cause: String| Fault::BadMask { mask: tensor.to_string(), cause }.at(&array.region.file);
            if array.shape.len() <= row_axes || count(&array.shape) == 0 || array.element.size() == 0 {
                return Err(refuse("is not a [row, token] tensor of numbers".into()));
            }
            limits::CELLS
                .check(mask.flags.len() + count(&array.shape))
                .map_err(|fault| fault.at(&array.region.file))?;
            let (tokens, bytes) = (count(&array.shape[row_axes..]), array.map()?);
            for (index, value) in array.places().map(|place| array.number(&bytes, place)).enumerate() {
                if value != 0.0 && value != 1.0 {
                    return Err(refuse(format!(
                        "has {value} in row {}, where 1 keeps a token and 0 is padding",
                        mask.rows()
                    )));
                }
                mask.flags.push(value == 1.0);
                mask.ends.extend((index % tokens == tokens - 1).then_some(mask.flags.len()));
            }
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
    pub(super) fn mask(&self, name: &str, row_axes: usize) -> Result<Mask, InputError> {
        self.companion("mask", name, |tensor| Mask::read(tensor, row_axes))
    }

    pub(super) fn ids(&self, name: &str) -> Result<Vec<String>, InputError> {
        let cells = |tensor: &Tensor| tensor.shards.iter().map(|array| array.cells()).collect::<Result<Vec<_>, _>>();
        self.companion("ids", name, |tensor| Ok(cells(tensor)?.concat()))
    }

    /// Copies that differ would mean that the files' rows do not line up.
    fn companion<T: PartialEq>(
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
