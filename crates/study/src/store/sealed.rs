//! Files that are either whole and as they were written, or known not to be: a header in CBOR, then a shelf of numbers.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use analysis::Predictions;
use memmap2::Mmap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

const MAGIC: &[u8] = b"burnprobe\0";

/// Some 32-bit values on a [`Shelf`].
#[derive(Clone, Copy, Deserialize, Serialize)]
pub(crate) struct Span {
    start: usize,
    pub len: usize,
}

/// Predictions on a [`Shelf`].
#[derive(Clone, Copy, Deserialize, Serialize)]
pub(crate) struct Shelved {
    pub labels: Span,
    outputs: Span,
}

/// The bulk of a unit. Once saved it is read through a map, so memory does not grow with the number of units.
#[derive(Default)]
pub(crate) struct Shelf {
    fresh: Vec<u8>,
    /// The file, and where the shelf begins in it.
    saved: Option<(Mmap, usize)>,
}

impl Shelf {
    fn put_words(&mut self, words: impl ExactSizeIterator<Item = [u8; 4]>) -> Span {
        let span = Span { start: self.fresh.len(), len: words.len() };
        self.fresh.reserve(4 * span.len);
        words.for_each(|word| self.fresh.extend(word));
        span
    }

    pub fn put(&mut self, values: &[f32]) -> Span {
        self.put_words(values.iter().map(|value| value.to_le_bytes()))
    }

    pub fn put_predictions(&mut self, predictions: &Predictions) -> Shelved {
        let labels = self.put_words(predictions.labels.iter().map(|label| label.to_le_bytes()));
        Shelved { labels, outputs: self.put(&predictions.outputs) }
    }

    /// Little-endian.
    pub fn bytes(&self, span: Span) -> &[u8] {
        let all = self.saved.as_ref().map_or(&self.fresh[..], |(file, start)| &file[*start..]);
        &all[span.start..][..4 * span.len]
    }

    pub fn floats(&self, span: Span) -> Vec<f32> {
        self.bytes(span).as_chunks().0.iter().map(|&word| f32::from_le_bytes(word)).collect()
    }

    pub fn predictions(&self, shelved: Shelved) -> Predictions {
        let labels = self.bytes(shelved.labels).as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect();
        Predictions { labels, outputs: self.floats(shelved.outputs) }
    }
}

pub(super) enum Unsealed {
    /// Missing, cut short, changed, or written under another key.
    Damaged,
    /// Of this format.
    Newer(u32),
}

/// The checksum covers `key`, so a file that is moved to another study or name reads as damaged.
fn checksum(key: &str, header: &[u8], shelf: &[u8]) -> [u8; 32] {
    *blake3::Hasher::new().update(key.as_bytes()).update(header).update(shelf).finalize().as_bytes()
}

pub(super) fn write(out: &mut dyn Write, key: &str, content: &impl Serialize, shelf: &Shelf) -> io::Result<()> {
    let mut header = Vec::new();
    ciborium::into_writer(content, &mut header).map_err(io::Error::other)?;
    let (version, len) = (report::FORMAT_VERSION.to_le_bytes(), (header.len() as u64).to_le_bytes());
    [MAGIC, &version, &len, &checksum(key, &header, &shelf.fresh), &header, &shelf.fresh]
        .iter()
        .try_for_each(|part| out.write_all(part))
}

pub(super) fn read<T: DeserializeOwned>(path: &Path, key: &str) -> Result<(T, Shelf), Unsealed> {
    // SAFETY: these files are replaced by rename and never written in place.
    let file = File::open(path).and_then(|file| unsafe { Mmap::map(&file) }).map_err(|_| Unsealed::Damaged)?;
    let (&version, rest) = file.strip_prefix(MAGIC).and_then(<[u8]>::split_first_chunk).ok_or(Unsealed::Damaged)?;
    if u32::from_le_bytes(version) > report::FORMAT_VERSION {
        return Err(Unsealed::Newer(u32::from_le_bytes(version)));
    }
    let parse = || {
        let (&len, rest) = rest.split_first_chunk()?;
        let (&expected, rest) = rest.split_first_chunk()?;
        let (header, shelf) = rest.split_at_checked(u64::from_le_bytes(len) as usize)?;
        (checksum(key, header, shelf) == expected).then_some(())?;
        Some((ciborium::from_reader(header).ok()?, file.len() - shelf.len()))
    };
    let (content, start) = parse().ok_or(Unsealed::Damaged)?;
    Ok((content, Shelf { fresh: Vec::new(), saved: Some((file, start)) }))
}
