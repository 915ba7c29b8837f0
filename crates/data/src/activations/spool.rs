//! Unpacking into a temporary file, which costs no memory.

use std::io::{BufWriter, Write};

use memmap2::Mmap;

use crate::Fault;

/// Floats in a nameless temporary file.
pub struct SpooledFloats(Mmap);

impl AsRef<[f32]> for SpooledFloats {
    fn as_ref(&self) -> &[f32] {
        bytemuck::cast_slice(&self.0)
    }
}

/// Writes `pieces` end to end, so that only one is in memory at a time.
pub fn spool_floats(mut pieces: impl Iterator<Item = Vec<f32>>) -> Result<SpooledFloats, Fault> {
    spooled(|out| pieces.try_for_each(|piece| out.write_all(bytemuck::cast_slice(&piece)).map_err(Fault::NoScratch)))
        .map(SpooledFloats)
}

/// What `write` writes, in a nameless temporary file.
pub(super) fn spooled(write: impl FnOnce(&mut dyn Write) -> Result<(), Fault>) -> Result<Mmap, Fault> {
    let mut out = BufWriter::with_capacity(1 << 16, tempfile::tempfile().map_err(Fault::NoScratch)?);
    write(&mut out)?;
    let file = out.into_inner().map_err(|failure| Fault::NoScratch(failure.into_error()))?;
    // SAFETY: the file has no name, so nothing else can change it.
    unsafe { Mmap::map(&file) }.map_err(Fault::NoScratch)
}
