//! Unpacking into a temporary file, which costs no memory.

use std::io::{BufWriter, Write};

use memmap2::Mmap;

use crate::Fault;

/// What `write` writes, in a nameless temporary file.
pub(super) fn spooled(write: impl FnOnce(&mut dyn Write) -> Result<(), Fault>) -> Result<Mmap, Fault> {
    let mut out = BufWriter::with_capacity(1 << 16, tempfile::tempfile().map_err(Fault::NoScratch)?);
    write(&mut out)?;
    let file = out.into_inner().map_err(|failure| Fault::NoScratch(failure.into_error()))?;
    // SAFETY: the file has no name, so nothing else can change it.
    unsafe { Mmap::map(&file) }.map_err(Fault::NoScratch)
}
