//! Files that are either whole and as they were written, or known not to be. Each has a header in CBOR, then its blobs.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use memmap2::Mmap;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::blobs::BlobBuffer;
use crate::files::FORMAT_VERSION;

const MAGIC: &[u8] = b"burnprobe\0";
/// The magic, the version, the header's length and the checksum take this many bytes.
const PREAMBLE_LEN: usize = MAGIC.len() + 4 + 8 + 32;

pub(super) enum OpenError {
    /// The file is missing, cut short, changed, or was written under another key.
    Damaged,
    /// The file has this format, which is a later release's.
    NewerFormat(u32),
}

/// The checksum covers `key`, so a file that is moved to another study or name reads as damaged.
fn checksum<'a>(key: &str, header: &[u8], blobs: impl IntoIterator<Item = &'a [u8]>) -> [u8; 32] {
    let mut hasher = blake3::Hasher::new();
    hasher.update(key.as_bytes()).update(header);
    for piece in blobs {
        hasher.update(piece);
    }
    *hasher.finalize().as_bytes()
}

pub(super) fn write(out: &mut dyn Write, key: &str, content: &impl Serialize, blobs: &BlobBuffer) -> io::Result<()> {
    let mut header = Vec::new();
    ciborium::into_writer(content, &mut header).map_err(io::Error::other)?;
    // Zeros after the header align the blobs, so that they can be read where they lie.
    header.resize((PREAMBLE_LEN + header.len()).next_multiple_of(size_of::<f32>()) - PREAMBLE_LEN, 0);
    let len = (header.len() as u64).to_le_bytes();
    let checksum = checksum(key, &header, blobs.pieces());
    let parts = [MAGIC, &FORMAT_VERSION.to_le_bytes(), &len, &checksum, &header];
    parts.into_iter().chain(blobs.pieces()).try_for_each(|part| out.write_all(part))
}

pub(super) fn read<T: DeserializeOwned>(path: &Path, key: &str) -> Result<(T, BlobBuffer), OpenError> {
    // SAFETY: these files are replaced by rename and never written in place.
    let file = File::open(path).and_then(|file| unsafe { Mmap::map(&file) }).map_err(|_| OpenError::Damaged)?;
    let (header, start) = parse(&file, key)?;
    Ok((header, BlobBuffer::saved(Arc::new(file), start)))
}

/// The header of a file, and where its blobs begin.
pub(super) fn parse<T: DeserializeOwned>(file: &[u8], key: &str) -> Result<(T, usize), OpenError> {
    let (&version, rest) = file.strip_prefix(MAGIC).and_then(<[u8]>::split_first_chunk).ok_or(OpenError::Damaged)?;
    if u32::from_le_bytes(version) > FORMAT_VERSION {
        return Err(OpenError::NewerFormat(u32::from_le_bytes(version)));
    }
    let checked = || {
        let (&len, rest) = rest.split_first_chunk()?;
        let (&expected, rest) = rest.split_first_chunk()?;
        let (header, blobs) = rest.split_at_checked(u64::from_le_bytes(len) as usize)?;
        if checksum(key, header, [blobs]) != expected {
            return None;
        }
        Some((ciborium::from_reader(header).ok()?, file.len() - blobs.len()))
    };
    checked().ok_or(OpenError::Damaged)
}
