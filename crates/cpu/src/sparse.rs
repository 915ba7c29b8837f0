//! Matrices that are mostly zero before they are centred, such as a bag of words.

use rayon::prelude::*;

use crate::simd::dot;

/// `entries − left · rightᵀ`. Holding the centring apart as one outer product keeps the entries sparse.
#[derive(Clone, Debug)]
pub struct Sparse {
    /// Each row's `(column, value)`, with no column twice.
    entries: Vec<Vec<(u32, f32)>>,
    left: Vec<f32>,
    right: Vec<f32>,
}

impl Sparse {
    /// Each row's `(column, value)` entries, with no column twice, less the `centre` of every column.
    pub fn new(entries: Vec<Vec<(u32, f32)>>, centre: Vec<f32>) -> Self {
        Self { left: vec![1.0; entries.len()], right: centre, entries }
    }

    /// `[rows, columns]`
    pub fn shape(&self) -> [usize; 2] {
        [self.left.len(), self.right.len()]
    }

    /// A copy of these rows, in this order.
    pub fn select(&self, rows: &[usize]) -> Self {
        let (entries, left) = rows.iter().map(|&row| (self.entries[row].clone(), self.left[row])).unzip();
        Self { entries, left, right: self.right.clone() }
    }

    /// With a first column of ones.
    pub fn with_ones(mut self) -> Self {
        for row in &mut self.entries {
            row.iter_mut().for_each(|(column, _)| *column += 1);
            row.push((0, 1.0));
        }
        self.right.insert(0, 0.0);
        self
    }

    /// Centres the columns on these rows, and returns the means that they had.
    pub fn centre(&mut self) -> Vec<f32> {
        let means: Vec<f32> = self.column_means(f64::from).into_iter().map(|mean| mean as f32).collect();
        let shifts = means.iter().zip(&self.right).map(|(mean, centre)| mean - centre).collect();
        self.right = means;
        shifts
    }

    /// Each column's variance.
    pub fn variances(&self) -> Vec<f64> {
        let squares = self.column_means(|value| f64::from(value).powi(2));
        squares.iter().zip(self.column_means(f64::from)).map(|(square, mean)| (square - mean * mean).max(0.0)).collect()
    }

    fn column_means(&self, term: impl Fn(f32) -> f64) -> Vec<f64> {
        let mut sums = vec![0.0; self.right.len()];
        self.entries.iter().flatten().for_each(|&(column, value)| sums[column as usize] += term(value));
        sums.into_iter().map(|sum| sum / self.entries.len() as f64).collect()
    }

    /// The transpose.
    pub fn transposed(&self) -> Self {
        let mut entries = vec![Vec::new(); self.right.len()];
        for (row, values) in (0..).zip(&self.entries) {
            values.iter().for_each(|&(column, value)| entries[column as usize].push((row, value)));
        }
        Self { entries, left: self.right.clone(), right: self.left.clone() }
    }

    /// Overwrites each of `out` with this matrix times that one of `vectors`.
    pub(crate) fn apply(&self, vectors: Vec<&[f32]>, out: Vec<&mut [f32]>) {
        vectors.into_par_iter().zip(out).for_each(|(vector, out)| {
            let shift = f64::from(dot(vector, &self.right));
            for ((out, entries), &left) in out.iter_mut().zip(&self.entries).zip(&self.left) {
                let sum: f64 = entries.iter().map(|&(column, value)| f64::from(value * vector[column as usize])).sum();
                *out = (sum - f64::from(left) * shift) as f32;
            }
        });
    }
}
