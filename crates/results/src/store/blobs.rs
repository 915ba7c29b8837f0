//! The long vectors of a unit, which are stored apart from its header.

use std::ops::Range;
use std::sync::Arc;

use analysis::{OutputPart, Outputs, Predictions};
use serde::{Deserialize, Serialize};

const _: () = assert!(cfg!(target_endian = "little"), "values are stored and mapped as they lie in memory");

/// The content of a unit's file.
pub(super) type Content = Arc<dyn AsRef<[u8]> + Send + Sync>;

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
    /// Runs of values, each after the byte at which it begins. Outputs are shared with their maker, and not copied.
    unsaved: Vec<(usize, OutputPart)>,
    /// The file, and where the blobs begin in it.
    saved: Option<(Content, usize)>,
}

/// Values that are read where they lie in a unit's file.
struct SavedValues {
    file: Content,
    bytes: Range<usize>,
}

impl AsRef<[f32]> for SavedValues {
    fn as_ref(&self) -> &[f32] {
        bytemuck::cast_slice(&(*self.file).as_ref()[self.bytes.clone()])
    }
}

fn bytes_of(part: &OutputPart) -> &[u8] {
    bytemuck::cast_slice((**part).as_ref())
}

impl BlobBuffer {
    /// The blobs that begin at byte `start` of `file`.
    pub(super) fn saved(file: Content, start: usize) -> Self {
        Self { unsaved: Vec::new(), saved: Some((file, start)) }
    }

    fn end(&self) -> usize {
        self.unsaved.last().map_or(0, |(start, part)| start + bytes_of(part).len())
    }

    pub(super) fn put_parts(&mut self, values: &Outputs) -> Blob {
        let blob = Blob { start: self.end(), len: values.count() };
        for part in values.parts().iter().filter(|part| !bytes_of(part).is_empty()) {
            self.unsaved.push((self.end(), part.clone()));
        }
        blob
    }

    /// Adds a vector.
    pub fn put(&mut self, values: &[f32]) -> Blob {
        self.put_parts(&values.to_vec().into())
    }

    /// Adds a vector without copying it.
    pub fn put_shared(&mut self, values: OutputPart) -> Blob {
        self.put_parts(&Outputs::of_parts(vec![values]))
    }

    /// Adds some predictions.
    pub fn put_predictions(&mut self, predictions: &Predictions) -> SavedPredictions {
        let labels = self.put(bytemuck::cast_slice(&predictions.labels));
        SavedPredictions { labels, outputs: self.put_parts(&predictions.outputs) }
    }

    /// The parts of a blob that is not saved yet. One that [`Self::put`] added has at most one.
    fn unsaved_parts(&self, blob: Blob) -> impl Iterator<Item = &OutputPart> {
        let place = |byte: usize| self.unsaved.partition_point(|&(start, _)| start < byte);
        self.unsaved[place(blob.start)..place(blob.start + 4 * blob.len)].iter().map(|(_, part)| part)
    }

    /// The little-endian bytes of what [`Self::put`] added.
    pub fn bytes(&self, blob: Blob) -> &[u8] {
        match &self.saved {
            Some((file, start)) => &(**file).as_ref()[start + blob.start..][..4 * blob.len],
            None => self.unsaved_parts(blob).next().map_or(&[], bytes_of),
        }
    }

    /// All bytes, in pieces.
    pub(super) fn pieces(&self) -> impl Iterator<Item = &[u8]> {
        let saved = self.saved.iter().map(|(file, start)| &(**file).as_ref()[*start..]);
        saved.chain(self.unsaved.iter().map(|(_, part)| bytes_of(part)))
    }

    /// Reads what [`Self::put`] added.
    pub fn floats(&self, blob: Blob) -> Vec<f32> {
        self.bytes(blob).as_chunks().0.iter().map(|&word| f32::from_le_bytes(word)).collect()
    }

    /// Reads what [`Self::put_predictions`] added.
    pub fn predictions(&self, saved: SavedPredictions) -> Predictions {
        let labels = self.bytes(saved.labels).as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect();
        Predictions { labels, outputs: self.outputs(saved.outputs) }
    }

    /// All values of a file that has been read, as one part.
    pub(super) fn all(&self) -> Outputs {
        self.outputs(Blob { start: 0, len: self.pieces().map(<[u8]>::len).sum::<usize>() / size_of::<f32>() })
    }

    fn outputs(&self, blob: Blob) -> Outputs {
        match &self.saved {
            None => Outputs::of_parts(self.unsaved_parts(blob).cloned().collect()),
            // Earlier releases did not align the blobs in their files.
            Some(_) if !self.bytes(blob).as_ptr().cast::<f32>().is_aligned() => self.floats(blob).into(),
            Some((file, start)) => {
                let bytes = start + blob.start..start + blob.start + 4 * blob.len;
                Outputs::of_parts(vec![Arc::new(SavedValues { file: file.clone(), bytes })])
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blobs_read_back_before_and_after_saving_however_the_file_is_aligned() {
        let mut predictions = Predictions { labels: vec![u32::MAX], outputs: vec![1.0, 2.0].into() };
        predictions.extend(&Predictions::default());
        predictions.extend(&Predictions { labels: vec![7], outputs: vec![3.0, 4.0].into() });
        let mut unsaved = BlobBuffer::default();
        let empty = unsaved.put(&[]);
        let stored = unsaved.put_predictions(&predictions);
        let last = unsaved.put(&[5.0]);
        let saved_at = |start: usize| {
            let file = [vec![0; start], unsaved.pieces().collect::<Vec<_>>().concat()].concat();
            BlobBuffer::saved(Arc::new(file), start)
        };
        for blobs in [&saved_at(3), &saved_at(4), &unsaved] {
            assert_eq!([blobs.floats(empty), blobs.floats(last)], [vec![], vec![5.0]]);
            let rows = [(u32::MAX, &[1.0, 2.0][..]), (7, &[3.0, 4.0])];
            assert_eq!(blobs.predictions(stored).rows().collect::<Vec<_>>(), rows);
        }
    }
}
