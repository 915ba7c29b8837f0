//! The members of a zip file, which is what `.npz` and `.pt` files are.

use std::io::Cursor;
use std::sync::Arc;

use zip::{CompressionMethod, ZipArchive};

use super::region::{Packing, Region};
use crate::file::InputFile;
use crate::{Fault, limits};

/// Deflate cannot shrink anything by more than this.
const MAX_RATIO: usize = 1032;

pub(super) type Members = Vec<(String, Arc<Region>)>;

pub(super) fn members(file: &Arc<InputFile>, whole: &[u8]) -> Result<Members, Fault> {
    let cut_short = |cause| Fault::damaged(format!("{cause}; it was probably cut short"));
    let mut archive = ZipArchive::new(Cursor::new(whole)).map_err(cut_short)?;
    let count = archive.len();
    limits::TENSORS.check(count)?;
    if archive.has_duplicate_names() {
        return Err(Fault::damaged("two of its members have one name"));
    }
    let member = |index| {
        let member = archive.by_index_raw(index).map_err(cut_short)?;
        let name = member.name().map_err(Fault::damaged)?.into_owned();
        let (start, stored) = (member.data_start().unwrap_or(u64::MAX) as usize, member.compressed_size() as usize);
        let size = member.size() as usize;
        if start.saturating_add(stored) > whole.len() || size / MAX_RATIO > stored {
            return Err(Fault::damaged(format!("member {name:?} is not the size that it claims")));
        }
        let packing = match member.compression() {
            CompressionMethod::STORE if !member.encrypted() => Packing::Plain,
            CompressionMethod::DEFLATE if !member.encrypted() => {
                limits::INFLATED_BYTES.check(size)?;
                Packing::Deflated { len: size, checksum: member.crc32() }
            }
            _ => {
                return Err(Fault::damaged(format!(
                    "member {name:?} is encrypted, or compressed other than by deflate"
                )));
            }
        };
        Ok((name, Region::new(file, start..start + stored, packing)))
    };
    (0..count).map(member).collect()
}
