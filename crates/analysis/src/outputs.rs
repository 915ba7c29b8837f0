//! A probe's outputs, wherever they lie. Those of many classes stay in a mapped file, and are never copied whole.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

/// The outputs of some whole rows, in memory or in a mapped file.
pub type OutputPart = Arc<dyn AsRef<[f32]> + Send + Sync>;

/// Logits or standardised values, row after row. Clones share their values.
#[derive(Clone, Default)]
pub struct Outputs {
    parts: Vec<OutputPart>,
}

impl Outputs {
    /// The rows of each of `parts` in turn.
    pub fn of_parts(parts: Vec<OutputPart>) -> Self {
        Self { parts }
    }

    /// The parts that it is made of.
    pub fn parts(&self) -> &[OutputPart] {
        &self.parts
    }

    /// The values of each part.
    pub fn slices(&self) -> impl Iterator<Item = &[f32]> + Clone {
        self.parts.iter().map(|part| (**part).as_ref())
    }

    /// The number of values.
    pub fn count(&self) -> usize {
        self.slices().map(<[f32]>::len).sum()
    }

    /// A copy of all values.
    pub fn to_vec(&self) -> Vec<f32> {
        self.slices().collect::<Vec<_>>().concat()
    }

    /// Some of the values of outputs that have at most one part. They are shared, and not copied.
    pub fn within(&self, range: Range<usize>) -> Self {
        let stretch = |part: &OutputPart| Arc::new(Stretch { part: part.clone(), range: range.clone() }) as OutputPart;
        Self { parts: self.parts.iter().map(stretch).collect() }
    }

    /// Adds the rows of `other`.
    pub(crate) fn extend(&mut self, other: &Self) {
        self.parts.extend_from_slice(&other.parts);
    }
}

struct Stretch {
    part: OutputPart,
    range: Range<usize>,
}

impl AsRef<[f32]> for Stretch {
    fn as_ref(&self) -> &[f32] {
        &(*self.part).as_ref()[self.range.clone()]
    }
}

impl From<Vec<f32>> for Outputs {
    fn from(values: Vec<f32>) -> Self {
        Self { parts: vec![Arc::new(values)] }
    }
}

impl FromIterator<f32> for Outputs {
    fn from_iter<I: IntoIterator<Item = f32>>(values: I) -> Self {
        Vec::from_iter(values).into()
    }
}

impl fmt::Debug for Outputs {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_list().entries(self.slices().flatten()).finish()
    }
}
