//! Whole cache lines, in memory or in a scratch file.

use std::io::{self, Read, Write};
use std::ops::{Deref, DerefMut};
use std::path::Path;

use bytemuck::{Pod, Zeroable};
use memmap2::MmapMut;

/// Columns that lie side by side: one cache line.
pub(crate) const PANEL: usize = 16;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub(crate) struct PanelRow(pub [f32; PANEL]);

pub(crate) enum Lines {
    Heap(Vec<PanelRow>),
    Mapped(MmapMut),
}

/// `len` zero bytes in memory, or in a nameless file in `scratch`.
pub(crate) fn zeroed_map(len: usize, scratch: Option<&Path>) -> io::Result<MmapMut> {
    let map = if let Some(folder) = scratch {
        let file = tempfile::tempfile_in(folder)?;
        // Written out now, so that a full disk is an error here and not a signal at a later store.
        let mut out = io::BufWriter::with_capacity(1 << 20, &file);
        io::copy(&mut io::repeat(0).take(len as u64), &mut out)?;
        out.flush()?;
        // SAFETY: the file has no name, so nothing else can change it.
        unsafe { MmapMut::map_mut(&file)? }
    } else {
        MmapMut::map_anon(len)?
    };
    #[cfg(target_os = "linux")]
    let _ = map.advise(memmap2::Advice::HugePage);
    Ok(map)
}

impl Lines {
    pub fn on_heap(count: usize) -> Self {
        Self::Heap(vec![PanelRow::zeroed(); count])
    }

    /// Zeros in memory, or in a nameless file in `scratch` whose pages the system may drop and read again.
    pub fn mapped(count: usize, scratch: Option<&Path>) -> io::Result<Self> {
        Ok(Self::Mapped(zeroed_map(count.max(1) * size_of::<PanelRow>(), scratch)?))
    }
}

impl Deref for Lines {
    type Target = [PanelRow];

    fn deref(&self) -> &[PanelRow] {
        match self {
            Self::Heap(lines) => lines,
            Self::Mapped(map) => bytemuck::cast_slice(map),
        }
    }
}

impl DerefMut for Lines {
    fn deref_mut(&mut self) -> &mut [PanelRow] {
        match self {
            Self::Heap(lines) => lines,
            Self::Mapped(map) => bytemuck::cast_slice_mut(map),
        }
    }
}

/// Asks for a line that will be needed soon. It need not be a valid address.
#[inline(always)]
pub(crate) fn prefetch(_line: *const PanelRow) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch reads nothing and cannot fault, and every x86-64 processor has it.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(_line.cast());
    }
}
