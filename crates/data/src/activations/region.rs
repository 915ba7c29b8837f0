//! Where an array's bytes lie, and mapping them.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use flate2::CrcReader;
use flate2::bufread::DeflateDecoder;
use memmap2::Mmap;

use super::Bytes;
use super::list_column::ListColumn;
use super::spool::spooled;
use crate::Fault;
use crate::file::InputFile;

/// A stretch of a file, perhaps compressed.
#[derive(Debug)]
pub(crate) struct Region {
    pub file: Arc<InputFile>,
    range: Range<usize>,
    packing: Packing,
    /// Its bytes, once they are unpacked or if they were lent.
    held: OnceLock<Bytes>,
}

/// How a stretch holds its array.
#[derive(Debug)]
pub(super) enum Packing {
    Plain,
    /// With the size and the checksum of what it inflates to.
    Deflated {
        len: usize,
        checksum: u32,
    },
    /// The stretch is a whole Parquet file.
    Parquet(ListColumn),
}

impl Region {
    pub(super) fn new(file: &Arc<InputFile>, range: Range<usize>, packing: Packing) -> Arc<Self> {
        Arc::new(Self { file: file.clone(), range, packing, held: OnceLock::new() })
    }

    /// `file` only names it in messages.
    pub fn in_memory(file: &Arc<InputFile>, bytes: Bytes) -> Arc<Self> {
        Arc::new(Self { file: file.clone(), range: 0..bytes.len(), packing: Packing::Plain, held: bytes.into() })
    }

    pub(super) fn len(&self) -> usize {
        match &self.packing {
            Packing::Plain => self.range.len(),
            Packing::Deflated { len, .. } => *len,
            Packing::Parquet(column) => column.byte_count(),
        }
    }

    /// Up to `len` bytes from its start, given the `whole` file.
    pub fn head(&self, whole: &[u8], len: usize) -> Result<Vec<u8>, Fault> {
        let stored = &whole[self.range.clone()];
        let reader: Box<dyn Read> = match self.packing {
            Packing::Deflated { .. } => Box::new(DeflateDecoder::new(stored)),
            _ => Box::new(stored),
        };
        let mut head = Vec::new();
        reader.take(len as u64).read_to_end(&mut head).map_err(Fault::damaged)?;
        Ok(head)
    }

    /// A packed one is unpacked once, into a temporary file, so that it costs no memory either.
    pub(super) fn map(&self) -> Result<Bytes, Fault> {
        if let Some(held) = self.held.get() {
            return Ok(held.clone());
        }
        let stored = self.file.map(self.range.clone())?;
        let unpacked = match &self.packing {
            Packing::Plain => return Ok(stored),
            &Packing::Deflated { len, checksum } => inflate(&stored, len, checksum),
            Packing::Parquet(column) => column.decode(stored),
        };
        self.file.check_unchanged()?;
        let unpacked = Bytes::new(unpacked?);
        Ok(self.held.get_or_init(|| unpacked).clone())
    }

    /// Fails if what [`Self::map`] gave may since have changed.
    pub(super) fn check_unchanged(&self) -> Result<(), Fault> {
        if self.held.get().is_some() { Ok(()) } else { self.file.check_unchanged() }
    }
}

fn inflate(stored: &[u8], len: usize, checksum: u32) -> Result<Mmap, Fault> {
    let mut reader = CrcReader::new(DeflateDecoder::new(stored).take(len as u64));
    let inflated = spooled(|out| {
        io::copy(&mut reader, out).map(drop).map_err(|cause| match cause.kind() {
            io::ErrorKind::InvalidInput | io::ErrorKind::UnexpectedEof => Fault::damaged(cause),
            _ => Fault::NoScratch(cause),
        })
    })?;
    if (inflated.len(), reader.crc().sum()) != (len, checksum) {
        return Err(Fault::damaged("a compressed array fails its checksum"));
    }
    Ok(inflated)
}
