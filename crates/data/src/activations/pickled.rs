//! The plain values of a pickle: the keys of its dicts, its lists of numbers or texts, and NumPy's scalars and arrays.

use std::borrow::Cow;
use std::sync::Arc;

use super::pickle::{Call, Id, Pickle, Value};
use super::{Array, Bytes, Region, npy};
use crate::file::InputFile;
use crate::{Fault, limits};

impl Pickle {
    pub fn items(&self, id: Id) -> Option<&[Id]> {
        if let Value::Sequence(items) = &self.values[id] { Some(items) } else { None }
    }

    pub fn text(&self, id: Id) -> Option<&str> {
        if let Value::Text(text) | Value::Global(text) = &self.values[id] { Some(text) } else { None }
    }

    pub fn size(&self, id: Id) -> Option<usize> {
        if let Value::Integer(value) = self.values[id] { value.try_into().ok() } else { None }
    }

    pub fn sizes(&self, id: Id) -> Option<Vec<usize>> {
        self.items(id)?.iter().take(limits::AXES.most + 1).map(|&item| self.size(item)).collect()
    }

    /// The arguments and the state of what `id` is, if the name of its maker ends in `maker`.
    fn made_by(&self, id: Id, maker: &str) -> Option<(&[Id], &[Id])> {
        let Value::Call(Call { callee, arguments, state }) = self.values[id] else { return None };
        self.text(callee).filter(|name| name.ends_with(maker))?;
        Some((self.items(arguments)?, state.and_then(|state| self.items(state)).unwrap_or_default()))
    }

    /// Protocol 2 has no code for bytes, so it writes them as text in Latin-1.
    fn bytes(&self, id: Id) -> Option<Cow<'_, [u8]>> {
        if let Value::Bytes(bytes) = &self.values[id] {
            return Some(bytes.into());
        }
        let text = self.text(*self.made_by(id, "_codecs.encode")?.0.first()?)?;
        Some(text.chars().map(|letter| letter as u8).collect())
    }

    /// Whether it is a number, a text or `None`.
    pub fn is_scalar(&self, id: Id) -> bool {
        match self.values[id] {
            Value::Sequence(_) | Value::Mapping(_) => false,
            Value::Call(_) => {
                ["multiarray.scalar", "_codecs.encode"].iter().any(|name| self.made_by(id, name).is_some())
            }
            _ => true,
        }
    }

    /// A whole number, or a text that is short enough to be a name or an id.
    pub fn cell(&self, id: Id) -> Option<String> {
        match &self.values[id] {
            Value::Integer(value) => Some(value.to_string()),
            Value::Text(text) if text.len() <= limits::NAME_BYTES.most => Some(text.clone()),
            _ => self.numpy_scalar(id).filter(|scalar| !scalar.element.is_float())?.cells().ok()?.pop(),
        }
    }

    /// A key of a dict as a name, if it has a short one. A tuple, such as `("resid", 3)`, is joined with dots.
    pub fn key(&self, id: Id) -> Option<String> {
        let parts = self.items(id).unwrap_or(std::slice::from_ref(&id));
        let names: Vec<String> = parts.iter().take(16).map(|&part| self.key_part(part)).collect::<Option<_>>()?;
        Some(names.join(".")).filter(|name| names.len() == parts.len() && name.len() <= limits::NAME_BYTES.most)
    }

    fn key_part(&self, id: Id) -> Option<String> {
        let of_other_type = || match &self.values[id] {
            Value::None => Some("None".into()),
            Value::Float(value) => Some(value.to_string()),
            // A member of an enum is a call of its class with its value.
            Value::Call(call) if !self.is_scalar(id) => match self.items(call.arguments)? {
                &[value] => self.cell(value),
                _ => None,
            },
            _ => match self.numpy_scalar(id) {
                Some(scalar) => scalar.cells().ok()?.pop(),
                None => self.short_bytes(id).map(|bytes| String::from_utf8_lossy(&bytes).into_owned()),
            },
        };
        self.cell(id).or_else(of_other_type)
    }

    /// The length is checked first, since one long value can be referred to many times.
    fn short_bytes(&self, id: Id) -> Option<Cow<'_, [u8]>> {
        let len = match &self.values[id] {
            Value::Bytes(bytes) => bytes.len(),
            _ => self.text(*self.made_by(id, "_codecs.encode")?.0.first()?)?.len(),
        };
        (len <= 4 * limits::NAME_BYTES.most).then(|| self.bytes(id))?
    }

    /// As a `.npy` header has it, such as `<f4`.
    fn numpy_descriptor(&self, dtype: Id) -> Option<String> {
        let (arguments, state) = self.made_by(dtype, "numpy.dtype")?;
        Some(format!("{:.1}{:.16}", self.text(*state.get(1)?)?, self.text(*arguments.first()?)?))
    }

    /// A loop over `np.arange` leaves these as keys.
    fn numpy_scalar(&self, id: Id) -> Option<Array> {
        let (&[dtype, bytes], _) = self.made_by(id, "multiarray.scalar")? else { return None };
        let bytes = Bytes::new(self.short_bytes(bytes)?.into_owned());
        let region = Region::in_memory(&InputFile::named("".as_ref()), bytes);
        npy::laid_out(&self.numpy_descriptor(dtype)?, false, Vec::new(), (region, 0)).ok()
    }

    /// A copy of it, if it is a NumPy array.
    pub fn numpy_array(&self, id: Id, file: &Arc<InputFile>) -> Option<Result<Array, Fault>> {
        let (shape, dtype, is_fortran, content) = match self.made_by(id, "multiarray._reconstruct") {
            Some((_, &[_, shape, dtype, is_fortran, content])) => (shape, dtype, self.size(is_fortran)? == 1, content),
            _ => {
                let (&[content, dtype, shape, order], _) = self.made_by(id, "numeric._frombuffer")? else {
                    return None;
                };
                (shape, dtype, self.text(order)? == "F", content)
            }
        };
        let (shape, descriptor) = (self.sizes(shape)?, self.numpy_descriptor(dtype)?);
        // An array of objects holds a list, which is how pandas gives a column of ids.
        if let (Some(items), [_]) = (self.items(content), &shape[..]) {
            return Some(self.cells(items)?.and_then(|cells| Array::of_cells(cells, file)));
        }
        let region = Region::in_memory(file, Bytes::new(self.bytes(content)?.into_owned()));
        Some(npy::laid_out(&descriptor, is_fortran, shape, (region, 0)))
    }

    /// The items of a list of ids or counts, in which any other scalar is an empty cell.
    pub fn cells(&self, items: &[Id]) -> Option<Result<Vec<String>, Fault>> {
        self.cell(*items.first()?).filter(|_| items.iter().all(|&item| self.is_scalar(item)))?;
        let mut total = 0;
        let cell = |&item: &Id| {
            let cell = self.cell(item).unwrap_or_default();
            total += 1 + cell.len();
            limits::COPIED_BYTES.check(total).map(|()| cell)
        };
        Some(items.iter().map(cell).collect())
    }

    /// A list of lists of whole numbers, which is what a tokenizer gives unless it is asked for tensors.
    pub fn integer_matrix(&self, rows: &[Id], file: &Arc<InputFile>) -> Option<Result<Array, Fault>> {
        let (width, mut values, mut is_even) = (self.items(*rows.first()?)?.len(), Vec::new(), true);
        for &row in rows {
            is_even &= self.items(row)?.len() == width;
            for &item in self.items(row)? {
                values.push(match self.values[item] {
                    Value::Integer(value) => value,
                    Value::Float(flag @ (0.0 | 1.0)) => flag as i64,
                    _ => return None,
                });
            }
            if let Err(fault) = limits::COPIED_BYTES.check(size_of_val(&*values)) {
                return Some(Err(fault));
            }
        }
        (!values.is_empty()).then(|| match is_even {
            true => Array::of_integers(&values, vec![rows.len(), width], file),
            false => Array::unreadable("lists that differ in length", file),
        })
    }
}
