//! Where an array's bytes lie, and mapping them.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use flate2::CrcReader;
use flate2::bufread::DeflateDecoder;
use memmap2::{Mmap, MmapOptions};

use super::Bytes;
use crate::Fault;

/// A stretch of a file, perhaps compressed.
#[derive(Debug)]
pub(crate) struct Region {
    pub file: Arc<Path>,
    pub range: Range<usize>,
    /// The size and the checksum of what the stretch inflates to.
    pub deflated: Option<(usize, u32)>,
    /// Its bytes, once they are inflated or if they were lent.
    held: OnceLock<Bytes>,
}

impl Region {
    pub fn new(file: &Arc<Path>, range: Range<usize>, deflated: Option<(usize, u32)>) -> Arc<Self> {
        Arc::new(Self { file: file.clone(), range, deflated, held: OnceLock::new() })
    }

    /// `file` only names it in messages.
    pub fn lent(file: &Arc<Path>, bytes: Bytes) -> Arc<Self> {
        Arc::new(Self { file: file.clone(), range: 0..bytes.len(), deflated: None, held: bytes.into() })
    }

    pub(super) fn len(&self) -> usize {
        self.deflated.map_or(self.range.len(), |(len, _)| len)
    }

    /// Up to `len` bytes from its start, given the `whole` file.
    pub fn head(&self, whole: &[u8], len: usize) -> Result<Vec<u8>, Fault> {
        let stored = &whole[self.range.clone()];
        let reader: Box<dyn Read> =
            if self.deflated.is_some() { Box::new(DeflateDecoder::new(stored)) } else { Box::new(stored) };
        let mut head = Vec::new();
        reader.take(len as u64).read_to_end(&mut head).map_err(Fault::damaged)?;
        Ok(head)
    }

    /// A compressed one is inflated once, into a temporary file, so that it costs no memory either.
    pub(super) fn map(&self) -> Result<Bytes, Fault> {
        if let Some(held) = self.held.get() {
            return Ok(held.clone());
        }
        let file = File::open(&self.file).map_err(Fault::Unreadable)?;
        let size = file.metadata().map_err(Fault::Unreadable)?.len() as usize;
        if size < self.range.end {
            return Err(Fault::WrongSize(size));
        }
        let stored = map(&file, MmapOptions::new().offset(self.range.start as u64).len(self.range.len()));
        let stored = stored.map_err(Fault::Unreadable)?;
        let Some((len, checksum)) = self.deflated else { return Ok(Bytes::new(stored)) };
        let mut reader = CrcReader::new(DeflateDecoder::new(&stored[..]).take(len as u64));
        let inflated = spooled(|out| io::copy(&mut reader, out).map(drop)).map_err(|cause| match cause.kind() {
            io::ErrorKind::InvalidInput | io::ErrorKind::UnexpectedEof => Fault::damaged(cause),
            _ => Fault::NoScratch(cause),
        })?;
        if (inflated.len(), reader.crc().sum()) != (len, checksum) {
            return Err(Fault::damaged("a compressed array fails its checksum"));
        }
        Ok(self.held.get_or_init(|| Bytes::new(inflated)).clone())
    }
}

pub(super) fn map(file: &File, options: &MmapOptions) -> io::Result<Mmap> {
    // SAFETY: the map is only read, and the manual says that inputs must not change during a run.
    unsafe { options.map(file) }
}

/// What `write` writes, in a nameless temporary file.
pub(super) fn spooled(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<Mmap> {
    let mut out = BufWriter::with_capacity(1 << 16, tempfile::tempfile()?);
    write(&mut out)?;
    map(&out.into_inner()?, &MmapOptions::new())
}
