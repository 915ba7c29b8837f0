//! The tensors that a PyTorch pickle describes, in the storages that it refers to.

use std::collections::HashMap;
use std::sync::Arc;

use super::array::{Array, Layout, SparseParts};
use super::element::Element;
use super::pickle::{Call, Id, Pickle, Value};
use super::region::Region;
use crate::file::InputFile;
use crate::{Fault, limits};

/// A pickle, and the storages that it refers to.
pub(super) struct Saved<'a> {
    pub file: &'a Arc<InputFile>,
    pub pickle: &'a Pickle,
    pub storages: HashMap<&'a str, Arc<Region>>,
    pub is_big_endian: bool,
}

impl<'a> Saved<'a> {
    /// The tensor that `call` would give, if it would give one that can be read.
    pub fn tensor_of(&self, call: &Call) -> Option<Result<Array, Fault>> {
        match self.pickle.text(call.callee)? {
            "torch._utils._rebuild_sparse_tensor" => self.sparse_tensor_of(call),
            _ => self.dense_tensor_of(call),
        }
    }

    /// One that is sparse on every axis: COO, or a matrix in CSR or CSC.
    fn sparse_tensor_of(&self, call: &Call) -> Option<Result<Array, Fault>> {
        let pickle = self.pickle;
        let call_at = |id: Id| if let Value::Call(call) = &pickle.values[id] { Some(call) } else { None };
        let argument_of = |id: Id| pickle.items(call_at(id)?.arguments)?.first().copied();
        let dense = |id: Id| self.dense_tensor_of(call_at(id)?)?.ok();
        let compressed =
            |axis, starts, indices| Some(Layout::Compressed { axis, starts: dense(starts)?, indices: dense(indices)? });
        let &[layout, parts] = pickle.items(call.arguments)? else { return None };
        let (layout, values, shape) = match (pickle.text(argument_of(layout)?)?, pickle.items(parts)?) {
            ("torch.sparse_coo", &[indices, values, shape, ..]) => {
                (Layout::Coordinates(dense(indices)?.rows()), values, shape)
            }
            ("torch.sparse_csr", &[starts, indices, values, shape]) => (compressed(0, starts, indices)?, values, shape),
            ("torch.sparse_csc", &[starts, indices, values, shape]) => (compressed(1, starts, indices)?, values, shape),
            _ => return None,
        };
        let shape = pickle.sizes(argument_of(shape).unwrap_or(shape))?;
        let values = dense(values).filter(|values| values.shape.len() == 1 && shape.len() > 1)?;
        Some(Array::sparse(SparseParts { layout, values, is_width_stated: true }, shape))
    }

    fn dense_tensor_of(&self, call: &Call) -> Option<Result<Array, Fault>> {
        let (mut callee, mut arguments) = (call.callee, call.arguments);
        // A parameter or a subclass wraps a plain tensor.
        for _ in 0..limits::NESTING.most {
            (callee, arguments) = match (self.pickle.text(callee)?, self.pickle.items(arguments)?) {
                ("torch._utils._rebuild_parameter" | "torch._utils._rebuild_parameter_with_state", &[inner, ..]) => {
                    let Value::Call(inner) = self.pickle.values[inner] else { return None };
                    (inner.callee, inner.arguments)
                }
                ("torch._tensor._rebuild_from_type_v2", &[callee, _, arguments, ..]) => (callee, arguments),
                (
                    "torch._utils._rebuild_tensor"
                    | "torch._utils._rebuild_tensor_v2"
                    | "torch._utils._rebuild_tensor_v3",
                    arguments,
                ) => {
                    let missing = || Err(Fault::damaged("a tensor's description or storage is missing"));
                    return Some(self.tensor(arguments).unwrap_or_else(missing));
                }
                _ => return None,
            };
        }
        None
    }

    fn tensor(&self, arguments: &[Id]) -> Option<Result<Array, Fault>> {
        let (&[storage, first, shape, strides], rest) = arguments.split_first_chunk()?;
        let ((key, mut element), pickle) = (self.storage(storage)?, self.pickle);
        for &further in rest.iter().skip(2).take(2) {
            match &pickle.values[further] {
                Value::Global(dtype) => element = element_of(dtype),
                Value::Mapping(flags) if !flags.is_empty() => {
                    element = Element::Other("a negated or conjugated view".into())
                }
                _ => {}
            }
        }
        let place = (self.storages.get(key)?.clone(), pickle.size(first)?.checked_mul(element.size())?);
        let array = Array::new(element, (pickle.sizes(shape)?, pickle.sizes(strides)?), place);
        Some(array.map(|array| Array { is_big_endian: self.is_big_endian, ..array }))
    }

    /// Its key and type. Storages that are views of others, which PyTorch stopped writing in 0.4, are not read.
    pub fn storage(&self, id: Id) -> Option<(&'a str, Element)> {
        let Value::Persistent(fields) = self.pickle.values[id] else { return None };
        let (&[_, class, key, _, _], view) = self.pickle.items(fields)?.split_first_chunk()?;
        view.first().is_none_or(|&view| matches!(self.pickle.values[view], Value::None)).then_some(())?;
        let key = self.pickle.text(key).filter(|key| key.len() <= limits::NAME_BYTES.most)?;
        Some((key, element_of(self.pickle.text(class)?)))
    }
}

/// The bytes of an element of a storage, even if it cannot be read; 0 if that is unknown.
pub(super) fn stored_size(element: &Element) -> usize {
    let Element::Other(class) = element else { return element.size() };
    match class.as_str() {
        "ComplexDoubleStorage" => 16,
        "ComplexFloatStorage" => 8,
        "QInt32Storage" => 4,
        "QInt8Storage" | "QUInt8Storage" | "QUInt4x2Storage" | "QUInt2x4Storage" | "storage.UntypedStorage" => 1,
        _ => 0,
    }
}

/// From a storage's class, or a dtype.
fn element_of(name: &str) -> Element {
    let (signed, unsigned) =
        (|size| Element::Integer { size, is_signed: true }, |size| Element::Integer { size, is_signed: false });
    match name.strip_prefix("torch.").unwrap_or(name) {
        "HalfStorage" => Element::F16,
        "BFloat16Storage" => Element::BF16,
        "FloatStorage" => Element::F32,
        "DoubleStorage" => Element::F64,
        "BoolStorage" => Element::Bool,
        "ByteStorage" => unsigned(1),
        "uint16" => unsigned(2),
        "uint32" => unsigned(4),
        "uint64" => unsigned(8),
        "CharStorage" => signed(1),
        "ShortStorage" => signed(2),
        "IntStorage" => signed(4),
        "LongStorage" => signed(8),
        other => Element::Other(other.chars().take(40).collect()),
    }
}
