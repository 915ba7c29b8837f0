//! safetensors. Its library refuses a whole file for one type that is newer than itself, so the header is read here.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;

use super::array::Array;
use super::element::Element;
use super::region::{Packing, Region};
use super::shape::{count, row_major_strides};
use crate::file::InputFile;
use crate::{Fault, limits};

#[derive(Deserialize)]
struct Header {
    #[serde(rename = "__metadata__")]
    metadata: Option<BTreeMap<String, String>>,
    #[serde(flatten)]
    tensors: BTreeMap<String, Entry>,
}

#[derive(Deserialize)]
struct Entry {
    dtype: String,
    shape: Vec<usize>,
    data_offsets: (usize, usize),
}

/// The header, and where the data begin.
fn header(whole: &[u8]) -> Result<(Header, usize), Fault> {
    let cut_short = || Fault::WrongSize(whole.len());
    let (&len, rest) = whole.split_first_chunk().ok_or_else(cut_short)?;
    let len = u64::from_le_bytes(len) as usize;
    limits::SAFETENSORS_HEADER_BYTES.check(len)?;
    let header = serde_json::from_slice(rest.get(..len).ok_or_else(cut_short)?);
    Ok((header.map_err(|cause| Fault::damaged(format!("in its header, {cause}")))?, size_of::<u64>() + len))
}

pub(super) fn arrays(file: &Arc<InputFile>, whole: &[u8]) -> Result<Vec<(String, Array)>, Fault> {
    let (header, first) = header(whole)?;
    let mut entries = Vec::from_iter(header.tensors);
    entries.sort_by_key(|(_, entry)| entry.data_offsets);
    let (mut arrays, mut covered) = (Vec::new(), 0);
    for (name, Entry { dtype, shape, data_offsets: (start, end) }) in entries {
        let element = Element::named(&dtype.chars().take(40).collect::<String>().to_lowercase());
        let is_sized = element.size() == 0 || count(&shape).checked_mul(element.size()) == end.checked_sub(start);
        if start != covered || end < start || !is_sized {
            return Err(Fault::damaged(format!(
                "the offsets of tensor {name:?} do not fit its shape or its neighbours"
            )));
        }
        if end > whole.len() - first {
            return Err(Fault::WrongSize(whole.len()));
        }
        covered = end;
        let (region, strides) =
            (Region::new(file, first + start..first + end, Packing::Plain), row_major_strides(&shape));
        arrays.push((name, Array::new(element, (shape, strides), (region, 0))?));
    }
    if first + covered == whole.len() { Ok(arrays) } else { Err(Fault::WrongSize(whole.len())) }
}

/// `None` for anything but a safetensors file that has some.
pub(super) fn metadata(path: &Path) -> Option<BTreeMap<String, String>> {
    header(&InputFile::open(path).ok()?.1).ok()?.0.metadata
}
