//! What `torch.save` writes: a pickle that describes tensors, and their storages beside it or after it.

use std::collections::HashMap;
use std::sync::Arc;

use super::archive::Members;
use super::array::Array;
use super::pickle::Pickle;
use super::region::{Packing, Region};
use super::saved_object::arrays;
use super::torch_tensor::{Saved, stored_size};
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
        let member = members.iter().find(|(member_name, _)| member_name.strip_prefix(folder) == Some(name));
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
