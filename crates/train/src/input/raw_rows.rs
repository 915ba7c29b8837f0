//! What the standardiser reads.

/// A layer's values as they were given.
pub trait RawRows: Sync {
    /// What it says of a value that cannot be used.
    type Error: std::error::Error + Send + Sync + 'static;

    /// The number of features.
    fn width(&self) -> usize;

    /// The relative rounding of the arithmetic that made the values.
    fn epsilon(&self) -> f64;

    /// Whether it is read by [`Self::entries`].
    fn is_sparse(&self) -> bool;

    /// Fills `out` with one row.
    fn read_row(&self, row: usize, out: &mut [f64]);

    /// Each stored `(feature, value)` of one row of a sparse layer.
    fn entries(&self, row: usize) -> Vec<(u32, f64)>;

    /// The refusal of a feature that has a value that is not finite, or that `f32` cannot hold once it is scaled.
    fn too_extreme(&self, feature: usize) -> Self::Error;

    /// The refusal of a row of zeros where rows are to have length 1.
    fn without_length(&self, row: usize) -> Self::Error;
}
