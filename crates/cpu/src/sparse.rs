//! Matrices that are mostly zero before they are centred, such as a bag of words.

use rayon::prelude::*;

use crate::Matrix;
use crate::algebra::Mat;
use crate::simd::{dot, vectorized};

/// Vectors that share a pass over the entries.
const LANES: usize = 16;
const BLOCK_ROWS: usize = 4096;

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

    /// Every value of `matrix` as an entry.
    pub fn of_dense(matrix: &Matrix) -> Self {
        Self::new(
            matrix.rows().map(|row| (0..).zip(row.iter().copied()).collect()).collect(),
            vec![0.0; matrix.shape()[1]],
        )
    }

    /// Every value, whether or not it has an entry.
    pub fn to_dense(&self) -> Matrix {
        let mut matrix = Matrix::from_fn(self.left.len(), self.right.len(), |row, at| -self.left[row] * self.right[at]);
        for (values, entries) in matrix.rows_mut().zip(&self.entries) {
            entries.iter().for_each(|&(column, value)| values[column as usize] += value);
        }
        matrix
    }

    /// Each row's `(column, value)` entries, which are not centred.
    pub fn entries(&self) -> &[Vec<(u32, f32)>] {
        &self.entries
    }

    /// What each column's entries exceed its values by, unless the matrix was transposed.
    pub fn centres(&self) -> &[f32] {
        &self.right
    }

    /// Only `columns`, which are in rising order.
    pub fn select_columns(mut self, columns: &[u32]) -> Self {
        for row in &mut self.entries {
            row.retain_mut(|(column, _)| columns.binary_search(column).map(|place| *column = place as u32).is_ok());
        }
        Self { right: columns.iter().map(|&column| self.right[column as usize]).collect(), ..self }
    }

    /// A copy of these columns of a transpose, whose entries are in order.
    pub(crate) fn column_range(&self, columns: std::ops::Range<usize>) -> Self {
        let within = |row: &Vec<(u32, f32)>| {
            let [start, end] = [columns.start, columns.end].map(|at| row.partition_point(|entry| entry.0 < at as u32));
            row[start..end].iter().map(|&(column, value)| (column - columns.start as u32, value)).collect()
        };
        let entries = self.entries.iter().map(within).collect();
        Self { entries, left: self.left.clone(), right: self.right[columns].to_vec() }
    }

    /// With the columns of `other` after its own. Neither was transposed.
    pub fn beside(mut self, other: Self) -> Self {
        let width = self.right.len() as u32;
        for (row, more) in self.entries.iter_mut().zip(other.entries) {
            row.extend(more.into_iter().map(|(column, value)| (width + column, value)));
        }
        self.right.extend(other.right);
        self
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

    /// This matrix times `vectors`, with every term in `f64`.
    pub fn times(&self, vectors: &Mat) -> Mat {
        let of_vector = |column| {
            let vector = vectors.column(column);
            let shift: f64 = self.right.iter().zip(vector).map(|(&right, factor)| f64::from(right) * factor).sum();
            let of_row = |(entries, &left): (&Vec<(u32, f32)>, &f32)| {
                let terms = entries.iter().map(|&(column, value)| f64::from(value) * vector[column as usize]);
                terms.sum::<f64>() - f64::from(left) * shift
            };
            self.entries.iter().zip(&self.left).map(of_row).collect()
        };
        let columns: Vec<Vec<f64>> = (0..vectors.ncols()).into_par_iter().map(of_vector).collect();
        Mat::from_fn(self.left.len(), columns.len(), |row, column| columns[column][row])
    }

    /// Overwrites each of `out` with this matrix times that one of `vectors`.
    pub(crate) fn apply(&self, vectors: Vec<&[f32]>, mut out: Vec<&mut [f32]>) {
        // Laying the vectors side by side pays only if their values are then used often. The bits are the same.
        if vectors.len() > 2 && self.entries.iter().map(Vec::len).sum::<usize>() > 2 * self.right.len() {
            let groups = vectors.par_chunks(LANES).zip(out.par_chunks_mut(LANES));
            return groups.for_each(|(vectors, out)| self.apply_together(vectors, out));
        }
        vectors.into_par_iter().zip(out).for_each(|(vector, out)| {
            let shift = f64::from(dot(vector, &self.right));
            for ((out, entries), &left) in out.iter_mut().zip(&self.entries).zip(&self.left) {
                let sum: f64 = entries.iter().map(|&(column, value)| f64::from(value * vector[column as usize])).sum();
                *out = (sum - f64::from(left) * shift) as f32;
            }
        });
    }

    fn apply_together(&self, vectors: &[&[f32]], out: &mut [&mut [f32]]) {
        let side_by_side =
            |column: usize| std::array::from_fn(|lane| vectors.get(lane).map_or(0.0, |vector| vector[column]));
        let table: Vec<[f32; LANES]> = (0..self.right.len()).into_par_iter().map(side_by_side).collect();
        let of_row = |entries: &Vec<(u32, f32)>| {
            vectorized(
                #[inline(always)]
                || {
                    let mut sums = [-0.0; LANES];
                    for &(column, value) in entries {
                        for (sum, factor) in sums.iter_mut().zip(&table[column as usize]) {
                            *sum += f64::from(value * factor);
                        }
                    }
                    sums
                },
            )
        };
        let shifts: Vec<f64> = vectors.iter().map(|vector| dot(vector, &self.right).into()).collect();
        // A block at a time, so that the sums of a million rows are never all in memory.
        for (block, (entries, left)) in self.entries.chunks(BLOCK_ROWS).zip(self.left.chunks(BLOCK_ROWS)).enumerate() {
            let sums: Vec<[f64; LANES]> = entries.par_iter().with_min_len(64).map(of_row).collect();
            for (lane, (out, shift)) in out.iter_mut().zip(&shifts).enumerate() {
                for ((out, sums), &left) in out.iter_mut().skip(BLOCK_ROWS * block).zip(&sums).zip(left) {
                    *out = (sums[lane] - f64::from(left) * shift) as f32;
                }
            }
        }
    }
}
