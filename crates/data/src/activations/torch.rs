//! What `torch.save` writes: a pickle that describes tensors, and their storages beside it or after it.

use std::collections::HashMap;
use std::sync::Arc;

use super::archive::Members;
use super::array::Array;
use super::element::Element;
use super::pickle::{Call, Id, Pickle, Value};
use super::region::{Packing, Region};
use super::saved_object::arrays;
use crate::file::InputFile;
use crate::{Fault, limits};

/// Files from before PyTorch 1.6 have this integer in their first pickle.
pub(super) const LEGACY_MAGIC: &[u8] = b"\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19";

type Arrays = Vec<(String, Array)>;

/// The folder of the archive's pickle, if it is PyTorch's.
pub(super) fn folder(members: &Members) -> Option<&str> {
    members.iter().find_map(|(name, _)| name.strip_suffix("data.pkl").filter(|folder| folder.matches('/').count() == 1))
}

pub(super) fn archived(file: &Arc<InputFile>, whole: &[u8], members: &Members, folder: &str) -> Result<Arrays, Fault> {
    let content = |name: &str, most| {
        let member = members.iter().find(|(own, _)| own.strip_prefix(folder) == Some(name));
        member.map_or(Ok(Vec::new()), |(_, region)| region.head(whole, most))
    };
    let description = content("data.pkl", limits::PICKLE_BYTES.most + 1)?;
    limits::PICKLE_BYTES.check(description.len())?;
    let storages = members
        .iter()
        .filter_map(|(name, region)| Some((name.strip_prefix(folder)?.strip_prefix("data/")?, region.clone())));
    let (pickle, is_big_endian) = (Pickle::read(&mut &description[..])?, content("byteorder", 8)? == b"big");
    arrays(&Saved { file, pickle: &pickle, storages: storages.collect(), is_big_endian })
}

/// Five pickles, of which the fourth is the object and the fifth lists the storages that follow.
pub(super) fn legacy(file: &Arc<InputFile>, whole: &[u8]) -> Result<Arrays, Fault> {
    let mut rest = whole;
    (0..3).try_for_each(|_| Pickle::read(&mut rest).map(drop))?;
    let (pickle, keys) = (Pickle::read(&mut rest)?, Pickle::read(&mut rest)?);
    let mut saved = Saved { file, pickle: &pickle, storages: HashMap::new(), is_big_endian: false };
    let described = (0..pickle.values.len()).filter_map(|id| saved.storage(id));
    let sizes: HashMap<&str, usize> = described.map(|(key, element)| (key, stored_size(&element))).collect();

    let mut next = whole.len() - rest.len();
    for &key in keys.items(keys.root).unwrap_or_default() {
        let mut place = || {
            let (key, count) = (keys.text(key)?, u64::from_le_bytes(*whole.get(next..)?.first_chunk()?));
            let (start, size) = (next + size_of::<u64>(), sizes.get(key).filter(|&&size| size > 0)?);
            next = start.checked_add(size.checked_mul(count as usize)?).filter(|&end| end <= whole.len())?;
            Some((key, Region::new(file, start..next, Packing::Plain)))
        };
        saved
            .storages
            .extend([place().ok_or_else(|| Fault::damaged("a storage is cut short, or of an unknown type"))?]);
    }
    arrays(&saved)
}

/// A pickle, and the storages that it refers to.
pub(super) struct Saved<'a> {
    pub file: &'a Arc<InputFile>,
    pub pickle: &'a Pickle,
    storages: HashMap<&'a str, Arc<Region>>,
    is_big_endian: bool,
}

impl<'a> Saved<'a> {
    /// The dense tensor that `call` would give, if it would give one.
    pub fn tensor_of(&self, call: &Call) -> Option<Result<Array, Fault>> {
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
    fn storage(&self, id: Id) -> Option<(&'a str, Element)> {
        let Value::Persistent(fields) = self.pickle.values[id] else { return None };
        let (&[_, class, key, _, _], view) = self.pickle.items(fields)?.split_first_chunk()?;
        view.first().is_none_or(|&view| matches!(self.pickle.values[view], Value::None)).then_some(())?;
        let key = self.pickle.text(key).filter(|key| key.len() <= limits::NAME_BYTES.most)?;
        Some((key, element_of(self.pickle.text(class)?)))
    }
}

/// The bytes of an element of a storage, even if it cannot be read; 0 if that is unknown.
fn stored_size(element: &Element) -> usize {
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
