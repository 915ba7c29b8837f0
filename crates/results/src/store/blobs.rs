//! The long vectors of a unit, which are stored apart from its header.

use analysis::Predictions;
use memmap2::Mmap;
use serde::{Deserialize, Serialize};

/// Where a vector of 32-bit values lies in a [`BlobBuffer`].
#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Blob {
    start: usize,
    /// The number of values.
    pub len: usize,
}

/// Where some predictions lie in a [`BlobBuffer`].
#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct SavedPredictions {
    /// There is a label for each row.
    pub labels: Blob,
    outputs: Blob,
}

/// The bulk of a unit. Once saved it is read through a map, so memory does not grow with the number of units.
#[derive(Default)]
pub struct BlobBuffer {
    pub(super) unsaved: Vec<u8>,
    /// The file, and where the blobs begin in it.
    pub(super) saved: Option<(Mmap, usize)>,
}

impl BlobBuffer {
    fn put_words(&mut self, words: impl ExactSizeIterator<Item = [u8; 4]>) -> Blob {
        let blob = Blob { start: self.unsaved.len(), len: words.len() };
        self.unsaved.reserve(4 * blob.len);
        self.unsaved.extend(words.flatten());
        blob
    }

    /// Adds a vector.
    pub fn put(&mut self, values: &[f32]) -> Blob {
        self.put_words(values.iter().map(|value| value.to_le_bytes()))
    }

    /// Adds some predictions.
    pub fn put_predictions(&mut self, predictions: &Predictions) -> SavedPredictions {
        let labels = self.put_words(predictions.labels.iter().map(|label| label.to_le_bytes()));
        SavedPredictions { labels, outputs: self.put(&predictions.outputs) }
    }

    /// The little-endian bytes of a vector.
    pub fn bytes(&self, blob: Blob) -> &[u8] {
        &self.all()[blob.start..][..4 * blob.len]
    }

    pub(super) fn all(&self) -> &[u8] {
        self.saved.as_ref().map_or(&self.unsaved[..], |(file, start)| &file[*start..])
    }

    /// Reads what [`Self::put`] added.
    pub fn floats(&self, blob: Blob) -> Vec<f32> {
        self.bytes(blob).as_chunks().0.iter().map(|&word| f32::from_le_bytes(word)).collect()
    }

    /// Reads what [`Self::put_predictions`] added.
    pub fn predictions(&self, saved: SavedPredictions) -> Predictions {
        let labels = self.bytes(saved.labels).as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect();
        Predictions { labels, outputs: self.floats(saved.outputs) }
    }
}
