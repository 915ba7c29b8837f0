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
    /// The stretch was copied, and the region is the whole copy.
    Gathered(Arc<Gathering>),
}

/// Many regions end to end in one temporary file, which is written when one of them is first read.
#[derive(Debug)]
pub(super) struct Gathering {
    regions: Vec<Arc<Region>>,
    len: usize,
    held: OnceLock<Bytes>,
}

impl Gathering {
    pub fn new(regions: Vec<Arc<Region>>) -> Self {
        Self { len: regions.iter().map(|region| region.len()).sum(), regions, held: OnceLock::new() }
    }

    /// The whole of it, under the name of `region`'s file.
    pub fn in_place_of(self: &Arc<Self>, region: &Region) -> Arc<Region> {
        Region::new(&region.file, region.range.clone(), Packing::Gathered(self.clone()))
    }

    fn map(&self) -> Result<Bytes, Fault> {
        if let Some(held) = self.held.get() {
            return Ok(held.clone());
        }
        let copy = spooled(|out| {
            self.regions.iter().try_for_each(|region| {
                let written = region.unpacked().and_then(|bytes| out.write_all(&bytes).map_err(Fault::NoScratch));
                let outcome = region.check_unchanged().and(written);
                outcome.map_err(|fault| Fault::InOtherFile(fault.at(&region.file)))
            })
        })?;
        Ok(self.held.get_or_init(|| Bytes::new(copy)).clone())
    }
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
            Packing::Gathered(gathering) => gathering.len,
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
        let bytes = self.unpacked()?;
        Ok(if matches!(self.packing, Packing::Plain) { bytes } else { self.held.get_or_init(|| bytes).clone() })
    }

    /// As [`Self::map`], but nothing more is kept.
    fn unpacked(&self) -> Result<Bytes, Fault> {
        if let Some(held) = self.held.get() {
            return Ok(held.clone());
        }
        let stored = || self.file.map(self.range.clone());
        let unpacked = match &self.packing {
            Packing::Plain => return stored(),
            Packing::Gathered(gathering) => return gathering.map(),
            &Packing::Deflated { len, checksum } => inflate(&stored()?, len, checksum),
            Packing::Parquet(column) => column.decode(stored()?),
        };
        self.file.check_unchanged()?;
        Ok(Bytes::new(unpacked?))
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
