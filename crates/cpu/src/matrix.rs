use rayon::prelude::*;

use crate::simd::vectorized;

/// A row-major matrix in host memory.
#[derive(Clone, Debug, PartialEq)]
pub struct Matrix {
    rows: usize,
    columns: usize,
    values: Vec<f32>,
}

impl Matrix {
    /// Wraps `rows × columns` values.
    pub fn new(rows: usize, columns: usize, values: Vec<f32>) -> Self {
        assert_eq!(values.len(), rows * columns, "the values do not fill the matrix");
        Self { rows, columns, values }
    }

    /// A matrix of zeros.
    pub fn zeros(rows: usize, columns: usize) -> Self {
        Self::new(rows, columns, vec![0.0; rows * columns])
    }

    /// A matrix of `entry(row, column)`.
    pub fn from_fn(rows: usize, columns: usize, mut entry: impl FnMut(usize, usize) -> f32) -> Self {
        let mut values = Vec::with_capacity(rows * columns);
        for row in 0..rows {
            values.extend((0..columns).map(|column| entry(row, column)));
        }
        Self::new(rows, columns, values)
    }

    /// The transpose.
    pub fn transposed(&self) -> Self {
        // A band of columns is one cache line of each row.
        const BAND: usize = 16;
        let mut out = Self::zeros(self.columns, self.rows);
        out.values.par_chunks_mut(BAND * self.rows.max(1)).enumerate().for_each(|(band, out)| {
            for (row, values) in self.rows().enumerate() {
                for (offset, &value) in values[band * BAND..].iter().take(BAND).enumerate() {
                    out[offset * self.rows + row] = value;
                }
            }
        });
        out
    }

    /// `[rows, columns]`
    #[inline]
    pub fn shape(&self) -> [usize; 2] {
        [self.rows, self.columns]
    }

    /// All values, row after row.
    #[inline]
    pub fn values(&self) -> &[f32] {
        &self.values
    }

    /// The values, row after row.
    pub fn into_values(self) -> Vec<f32> {
        self.values
    }

    /// One row.
    #[inline]
    pub fn row(&self, row: usize) -> &[f32] {
        &self.values[row * self.columns..][..self.columns]
    }

    /// A copy of some rows.
    pub fn slice_rows(&self, rows: std::ops::Range<usize>) -> Self {
        let width = self.shape()[1];
        Self::new(rows.len(), width, self.values[rows.start * width..rows.end * width].to_vec())
    }

    /// Every row.
    pub fn rows(&self) -> impl Iterator<Item = &[f32]> {
        (0..self.rows).map(|row| self.row(row))
    }

    /// Each column's mean of `term`, summed in an order that does not depend on the thread count.
    pub fn column_means(&self, term: impl Fn(f32) -> f64 + Sync) -> Vec<f64> {
        const BLOCK: usize = 128;
        let add_up = |block: &[f32]| {
            let mut sums = vec![0.0; self.columns];
            vectorized(
                #[inline(always)]
                || {
                    for row in block.chunks_exact(self.columns) {
                        sums.iter_mut().zip(row).for_each(|(sum, &value)| *sum += term(value));
                    }
                },
            );
            sums
        };
        let blocks: Vec<Vec<f64>> = self.values.par_chunks(BLOCK * self.columns.max(1)).map(add_up).collect();
        (0..self.columns).map(|column| blocks.iter().map(|sums| sums[column]).sum::<f64>() / self.rows as f64).collect()
    }

    /// Gives each column the mean 0, and returns the means that they had.
    pub fn centre(&mut self) -> Vec<f32> {
        let means: Vec<f32> = self.column_means(f64::from).into_iter().map(|mean| mean as f32).collect();
        self.subtract(&means);
        means
    }

    /// Takes `origin` from every row.
    pub fn subtract(&mut self, origin: &[f32]) {
        self.par_rows_mut().for_each(|row| row.iter_mut().zip(origin).for_each(|(value, origin)| *value -= origin));
    }

    /// [`Self::rows_mut`], shared among threads.
    pub fn par_rows_mut(&mut self) -> impl IndexedParallelIterator<Item = &mut [f32]> {
        self.values.par_chunks_exact_mut(self.columns.max(1))
    }

    /// Every row, to write to. A matrix without columns yields nothing.
    pub fn rows_mut(&mut self) -> impl Iterator<Item = &mut [f32]> {
        self.values.chunks_exact_mut(self.columns.max(1))
    }
}
