//! Counting the elements of a shape.

/// The strides in elements, with the last axis fastest. They saturate, so that a wild shape fails its check.
pub(super) fn row_major_strides(shape: &[usize]) -> Vec<usize> {
    (0..shape.len()).map(|axis| count(&shape[axis + 1..])).collect()
}

pub(super) fn count(shape: &[usize]) -> usize {
    shape.iter().copied().fold(1, usize::saturating_mul)
}
