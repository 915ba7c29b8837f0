//! What `torch.save` writes: a pickle that describes tensors, and their storages beside it or after it.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use super::archive::Members;
use super::array::Array;
use super::element::Element;
use super::pickle::{Id, Pickle, Value};
use super::region::Region;
use crate::{Fault, limits};

/// Files from before PyTorch 1.6 have this integer in their first pickle.
pub(super) const LEGACY_MAGIC: &[u8] = b"\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19";

type Arrays = Vec<(String, Array)>;

/// The folder of the archive's pickle, if it is PyTorch's.
pub(super) fn folder(members: &Members) -> Option<&str> {
    members.iter().find_map(|(name, _)| name.strip_suffix("data.pkl").filter(|folder| folder.matches('/').count() == 1))
}

pub(super) fn archived(file: &Arc<Path>, whole: &[u8], members: &Members, folder: &str) -> Result<Arrays, Fault> {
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
    Saved { file, pickle: &pickle, storages: storages.collect(), is_big_endian }.arrays()
}

/// Five pickles, of which the fourth is the object and the fifth lists the storages that follow.
pub(super) fn legacy(file: &Arc<Path>, whole: &[u8]) -> Result<Arrays, Fault> {
    let mut rest = whole;
    (0..3).try_for_each(|_| Pickle::read(&mut rest).map(drop))?;
    let (pickle, keys) = (Pickle::read(&mut rest)?, Pickle::read(&mut rest)?);
    let mut saved = Saved { file, pickle: &pickle, storages: HashMap::new(), is_big_endian: false };
    let described = (0..pickle.values.len()).filter_map(|id| saved.storage(id));
    let sizes: HashMap<&str, usize> = described.map(|(key, element)| (key, element.size())).collect();

    let mut next = whole.len() - rest.len();
    for &key in keys.items(keys.root).unwrap_or_default() {
        let mut place = || {
            let (key, count) = (keys.text(key)?, u64::from_le_bytes(*whole.get(next..)?.first_chunk()?));
            let (start, size) = (next + size_of::<u64>(), sizes.get(key).filter(|&&size| size > 0)?);
            next = start.checked_add(size.checked_mul(count as usize)?).filter(|&end| end <= whole.len())?;
            Some((key, Region::new(file, start..next, None)))
        };
        saved
            .storages
            .extend([place().ok_or_else(|| Fault::damaged("a storage is cut short, or of an unknown type"))?]);
    }
    saved.arrays()
}

impl Pickle {
    fn items(&self, id: Id) -> Option<&[Id]> {
        if let Value::Sequence(items) = &self.values[id] { Some(items) } else { None }
    }

    fn text(&self, id: Id) -> Option<&str> {
        if let Value::Text(text) | Value::Global(text) = &self.values[id] { Some(text) } else { None }
    }

    fn size(&self, id: Id) -> Option<usize> {
        if let Value::Integer(value) = self.values[id] { value.try_into().ok() } else { None }
    }

    fn sizes(&self, id: Id) -> Option<Vec<usize>> {
        self.items(id)?.iter().take(limits::AXES.most + 1).map(|&item| self.size(item)).collect()
    }

    /// A key, or an item of a list of ids.
    fn cell(&self, id: Id) -> Option<String> {
        match &self.values[id] {
            Value::Integer(value) => Some(value.to_string()),
            Value::Text(text) if text.len() <= limits::NAME_BYTES.most => Some(text.clone()),
            _ => self.numpy_integer(id).map(|value| value.to_string()),
        }
    }

    /// What a loop over `np.arange` leaves as a key: `scalar(dtype("i8"), encode(bytes, "latin1"))`.
    fn numpy_integer(&self, id: Id) -> Option<u64> {
        let arguments = |id: Id, maker: &str| match self.values[id] {
            Value::Call { callee, arguments } if self.text(callee)?.ends_with(maker) => self.items(arguments),
            _ => None,
        };
        let &[dtype, bytes] = arguments(id, "multiarray.scalar")? else { return None };
        self.text(*arguments(dtype, "numpy.dtype")?.first()?).filter(|code| code.starts_with(['i', 'u']))?;
        let bytes = self.text(*arguments(bytes, "_codecs.encode")?.first()?).filter(|bytes| bytes.len() <= 16)?;
        Some(bytes.chars().rev().fold(0, |value, byte| value << 8 | u64::from(byte)))
    }
}

struct Saved<'a> {
    file: &'a Arc<Path>,
    pickle: &'a Pickle,
    storages: HashMap<&'a str, Arc<Region>>,
    is_big_endian: bool,
}

impl<'a> Saved<'a> {
    /// Each is named by the keys and places that lead to it, with dots between. A number at the root is a layer's.
    fn arrays(&self) -> Result<Arrays, Fault> {
        let (pickle, mut arrays) = (self.pickle, Vec::new());
        let (mut pending, mut visits, mut listed) = (vec![(pickle.root, String::new(), 0)], 0, 0);
        while let Some((id, name, depth)) = pending.pop() {
            limits::NESTING.check(depth)?;
            limits::NAME_BYTES.check(name.len())?;
            let children: Vec<(String, Id)> = match &pickle.values[id] {
                &Value::Call { callee, arguments } => {
                    arrays.push((name, self.called(callee, arguments, depth)?));
                    continue;
                }
                Value::Sequence(items) if items.first().is_some_and(|&first| pickle.cell(first).is_some()) => {
                    let mut cells = Vec::new();
                    for cell in items.iter().map(|&item| pickle.cell(item).unwrap_or_default()) {
                        listed += 1 + cell.len();
                        limits::PICKLE_BYTES.check(listed)?;
                        cells.push(cell);
                    }
                    arrays.push((
                        name,
                        Array::without_bytes(Element::Listed(cells.into()), vec![items.len()], self.file)?,
                    ));
                    continue;
                }
                // Plain numbers and text are no tensors, however many there are.
                Value::Sequence(items)
                    if items.first().is_some_and(|&first| matches!(pickle.values[first], Value::Ignored)) =>
                {
                    continue;
                }
                Value::Sequence(items) | Value::Mapping(items) => {
                    visits += items.len();
                    limits::TENSORS.check(visits)?;
                    match pickle.values[id] {
                        Value::Sequence(_) => {
                            (0..).zip(items).map(|(place, &item)| (format!("{place}"), item)).collect()
                        }
                        _ => items.as_chunks().0.iter().map(|&[key, value]| (self.key(key), value)).collect(),
                    }
                }
                _ => continue,
            };
            pending.extend(children.into_iter().map(|(key, child)| {
                let name = match depth {
                    0 if key.parse::<i64>().is_ok() => format!("layer_{key}"),
                    0 => key,
                    _ => format!("{name}.{key}"),
                };
                (child, name, depth + 1)
            }));
        }
        Ok(arrays)
    }

    /// A tuple, such as `("resid", 3)`, is joined with dots too.
    fn key(&self, id: Id) -> String {
        let parts = self.pickle.items(id).unwrap_or(std::slice::from_ref(&id));
        let parts = parts.iter().take(4).map(|&part| self.pickle.cell(part).unwrap_or_else(|| "?".into()));
        parts.collect::<Vec<_>>().join(".")
    }

    /// What a call would give: a tensor, or else an object that is known only by its maker's name.
    fn called(&self, callee: Id, arguments: Id, depth: usize) -> Result<Array, Fault> {
        limits::NESTING.check(depth)?;
        let maker = self.pickle.text(callee).unwrap_or("an unknown function");
        match (maker, self.pickle.items(arguments).unwrap_or_default()) {
            ("torch._utils._rebuild_parameter" | "torch._utils._rebuild_parameter_with_state", &[inner, ..]) => {
                if let Value::Call { callee, arguments } = self.pickle.values[inner] {
                    return self.called(callee, arguments, depth + 1);
                }
            }
            ("torch._tensor._rebuild_from_type_v2", &[callee, _, arguments, ..]) => {
                return self.called(callee, arguments, depth + 1);
            }
            (
                "torch._utils._rebuild_tensor" | "torch._utils._rebuild_tensor_v2" | "torch._utils._rebuild_tensor_v3",
                arguments,
            ) => {
                return self
                    .tensor(arguments)
                    .unwrap_or_else(|| Err(Fault::damaged("a tensor's description or storage is missing")));
            }
            _ => {}
        }
        let maker: String = maker.chars().take(80).collect();
        Array::without_bytes(Element::Other(format!("a Python object from {maker}")), Vec::new(), self.file)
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
