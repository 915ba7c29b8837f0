//! safetensors, whose own library reads and verifies the header.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use memmap2::MmapOptions;
use safetensors::{Dtype, SafeTensorError, SafeTensors};

use super::array::{Array, row_major_strides};
use super::element::Element;
use super::region::{Region, map};
use crate::Fault;

pub(super) fn arrays(file: &Arc<Path>, whole: &[u8]) -> Result<Vec<(String, Array)>, Fault> {
    let (header_len, header) = SafeTensors::read_metadata(whole).map_err(|error| match error {
        SafeTensorError::MetadataIncompleteBuffer | SafeTensorError::InvalidHeaderLength => {
            Fault::WrongSize(whole.len())
        }
        other => Fault::damaged(other),
    })?;
    let first = size_of::<u64>() + header_len;
    let array = |(name, info): (String, &safetensors::tensor::TensorInfo)| {
        let (size, (start, end)) = (info.dtype.bitsize() / 8, info.data_offsets);
        let element = match info.dtype {
            Dtype::F16 => Element::F16,
            Dtype::BF16 => Element::BF16,
            Dtype::F32 => Element::F32,
            Dtype::F64 => Element::F64,
            Dtype::BOOL => Element::Bool,
            Dtype::I8 | Dtype::I16 | Dtype::I32 | Dtype::I64 => Element::Integer { size, is_signed: true },
            Dtype::U8 | Dtype::U16 | Dtype::U32 | Dtype::U64 => Element::Integer { size, is_signed: false },
            other => Element::Other(format!("{other:?}").to_lowercase()),
        };
        let region = Region::new(file, first + start..first + end, None);
        Ok((name, Array::new(element, (info.shape.clone(), row_major_strides(&info.shape)), (region, 0))?))
    };
    header.tensors().into_iter().map(array).collect()
}

/// `None` for anything but a safetensors file that has some.
pub(super) fn metadata(path: &Path) -> Option<BTreeMap<String, String>> {
    let whole = map(&File::open(path).ok()?, &MmapOptions::new()).ok()?;
    Some(SafeTensors::read_metadata(&whole).ok()?.1.metadata().clone()?.into_iter().collect())
}
