//! Finding a layer's principal axes: all of them, or for a wide layer only the leading ones.

use faer::{Mat, Side};
use kernels::{Matrix, Operator, Rows, lower_gram};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

use crate::algebra::{columns_of, matrix_of, operator_of, parallel_product, thinned};
use crate::{Source, TrainError};

/// Rows that are read at a time. Their products are summed in `f32` before they join an `f64` total.
pub(crate) const TILE_ROWS: usize = 2048;
/// An eigendecomposition's time grows with the cube of this, and past it outweighs the iterations that it saves.
pub(crate) const LARGEST_WHOLE: usize = 2048;
pub(crate) const SKETCHED_AXES: usize = 384;
pub(crate) const SKETCHED_ROWS: usize = 4096;
/// About the operations of a symmetric eigendecomposition, over the cube of its size (Golub and Van Loan, 8.3).
pub(crate) const EIGEN_FLOPS: usize = 9;
/// Eigenvalues below this share of the largest are zero to an `f64` eigensolver.
const ZERO_EIGENVALUE: f64 = 1e-13;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Method {
    /// The eigenvectors of XᵀX.
    Columns,
    /// The axes that the rows span, from the eigenvectors of XXᵀ.
    Rows,
    Sketch,
}

impl Method {
    pub fn new([rows, width]: [usize; 2], exact: bool) -> Self {
        match rows.min(width) {
            size if size > LARGEST_WHOLE && !exact => Self::Sketch,
            _ if rows < width => Self::Rows,
            _ => Self::Columns,
        }
    }

    pub fn rank(self, [rows, width]: [usize; 2]) -> usize {
        if self == Self::Rows { rows } else { width }
    }

    /// About the arithmetic of finding the axes and rotating the rows onto them.
    pub fn flops(self, shape @ [rows, width]: [usize; 2]) -> usize {
        match self {
            Self::Columns => 3 * rows * width * width + EIGEN_FLOPS * width.pow(3),
            Self::Rows => 6 * rows * rows * width + EIGEN_FLOPS * rows.pow(3),
            Self::Sketch => 2 * self.multiplications(shape) as usize,
        }
    }

    /// Its time, in multiplications of a fast product. An eigensolver's are far slower, and count for more.
    pub fn multiplications(self, [rows, width]: [usize; 2]) -> u64 {
        let (rows, width) = (rows as u64, width as u64);
        match self {
            Self::Columns => 2 * rows * width * width + 15 * width.pow(3),
            Self::Rows => 5 * rows * rows * width + 15 * rows.pow(3),
            Self::Sketch => SKETCHED_AXES as u64 * width * (2 * rows + 8 * SKETCHED_ROWS as u64),
        }
    }

    /// What finding and applying the axes takes, and what they take once found.
    pub fn bytes(self, [rows, width]: [usize; 2]) -> [usize; 2] {
        let tiles = 3 * 4 * rows.min(TILE_ROWS) * width;
        match self {
            Self::Columns => [tiles + 40 * width * width, 8 * width * width],
            Self::Rows => [28 * rows * width + 40 * rows * rows, 8 * rows * width],
            Self::Sketch => {
                [12 * rows.min(SKETCHED_ROWS) * width + 48 * SKETCHED_AXES * width, 8 * SKETCHED_AXES * width]
            }
        }
    }
}

/// An orthogonal map from centred features to coordinates.
pub(crate) enum Axes {
    /// `[rank, width]`. Each row has length 1, or is 0.
    Whole(Operator),
    /// The reflection `I − 2·mirrorsᵀ·mirrors` brings the leading subspace to the first coordinates, and `head` turns
    /// those onto its axes. The other coordinates are left correlated, which costs iterations and no accuracy.
    Sketched { mirrors: Operator, head: Operator },
}

impl Axes {
    /// With each feature's mean and variance.
    pub fn find(source: &dyn Source, rows: &[usize], method: Method) -> Result<(Self, Vec<f32>, Vec<f64>), TrainError> {
        let (width, count) = (source.width(), rows.len() as f64);
        let mut gram = (method == Method::Columns).then(|| Mat::<f64>::zeros(width, width));
        // Sums are taken about the first tile's mean, so that a large mean does not swamp a small spread.
        let (mut origin, mut moments) = (Vec::new(), [vec![0.0; width], vec![0.0; width]]);
        for tile in rows.chunks(TILE_ROWS) {
            let mut values = source.read(tile)?.dense()?;
            if origin.is_empty() {
                origin = values.centre();
            } else {
                values.subtract(&origin);
            }
            let own = [values.column_means(f64::from), values.column_means(|value| f64::from(value).powi(2))];
            for (totals, own) in moments.iter_mut().zip(own) {
                totals.iter_mut().zip(own).for_each(|(total, own)| *total += own * tile.len() as f64 / count);
            }
            gram.iter_mut().for_each(|gram| add_gram(gram, &values));
        }
        let [offsets, squares] = moments;
        let means: Vec<f32> =
            origin.iter().zip(&offsets).map(|(&at, offset)| (f64::from(at) + offset) as f32).collect();
        let variances = squares.iter().zip(&offsets).map(|(square, offset)| square - offset * offset).collect();

        let centred = |rows: &[usize]| {
            let mut values = source.read(rows)?.dense()?;
            values.subtract(&means);
            Ok::<_, TrainError>(values)
        };
        let axes = match gram {
            Some(mut gram) => {
                for (column, offset) in offsets.iter().enumerate() {
                    let entries = gram.col_as_slice_mut(column).iter_mut().zip(&offsets);
                    entries.for_each(|(entry, other)| *entry -= count * offset * other);
                }
                Self::Whole(eigenvectors(&gram)?)
            }
            None if method == Method::Rows => Self::Whole(span_of(centred(rows)?)?),
            None => sketch(centred(&thinned(rows, SKETCHED_ROWS))?)?,
        };
        Ok((axes, means, variances))
    }

    pub fn rank(&self) -> usize {
        match self {
            Self::Whole(axes) => axes.shape()[0],
            Self::Sketched { mirrors, .. } => mirrors.shape()[1],
        }
    }

    /// `[k, width]` to `[k, rank]`
    pub fn rotate(&self, centred: Matrix) -> Matrix {
        match self {
            Self::Whole(axes) => axes.outputs(&centred),
            Self::Sketched { mirrors, head } => with_head(reflected(centred, mirrors), |first| head.outputs(first)),
        }
    }

    /// `[k, rank]` to `[k, width]`
    pub fn restore(&self, coordinates: Matrix) -> Matrix {
        match self {
            Self::Whole(axes) => axes.gradients(&coordinates),
            Self::Sketched { mirrors, head } => {
                reflected(with_head(coordinates, |first| head.gradients(first)), mirrors)
            }
        }
    }

    /// What each coordinate's variance would be if the features were uncorrelated. Its rounding error follows that.
    pub fn mixed_variances(&self, variances: &[f64]) -> Vec<f64> {
        let Self::Whole(axes) = self else { return vec![0.0; self.rank()] };
        let mixed =
            |axis| axes.row(axis).iter().zip(variances).map(|(&share, own)| f64::from(share).powi(2) * own).sum();
        (0..self.rank()).into_par_iter().map(mixed).collect()
    }
}

/// Adds to the upper triangle.
fn add_gram(gram: &mut Mat<f64>, x: &Matrix) {
    for (column, terms) in lower_gram(x).rows().enumerate() {
        gram.col_as_slice_mut(column)
            .iter_mut()
            .zip(&terms[..=column])
            .for_each(|(sum, &term)| *sum += f64::from(term));
    }
}

/// Any complete rotation is exact, so `f32` products in `gram` cost no accuracy.
fn eigenvectors(gram: &Mat<f64>) -> Result<Operator, TrainError> {
    Ok(operator_of(gram.self_adjoint_eigen(Side::Upper).map_err(|_| TrainError::Basis)?.U()))
}

/// XᵀU/√λ, which is orthonormal only if XXᵀ is in `f64`.
fn span_of(x: Matrix) -> Result<Operator, TrainError> {
    let (rows, transposed) = (x.shape()[0], columns_of(&x));
    drop(x);
    let gram = parallel_product(transposed.transpose(), transposed.as_ref());
    let eigen = gram.self_adjoint_eigen(Side::Lower).map_err(|_| TrainError::Basis)?;
    let (values, vectors) = (eigen.S().column_vector(), eigen.U());
    let scale =
        |axis: usize| if values[axis] > ZERO_EIGENVALUE * values[rows - 1] { values[axis].sqrt().recip() } else { 0.0 };
    let scales: Vec<f64> = (0..rows).map(scale).collect();
    let mixing = Mat::from_fn(rows, rows, |row, axis| vectors[(row, axis)] * scales[axis]);
    let axes = parallel_product(transposed.as_ref(), mixing.as_ref());
    drop(transposed);
    Ok(operator_of(axes.as_ref()))
}

/// A randomised range finder on centred rows. A poor subspace slows the solver and leaves its optimum where it is.
fn sketch(sample: Matrix) -> Result<Axes, TrainError> {
    let mut random = ChaCha8Rng::seed_from_u64(0);
    let signs = Matrix::from_fn(SKETCHED_AXES, sample.shape()[0], |_, _| if random.random() { 1.0 } else { -1.0 });
    let sample = Rows::Dense(sample);
    let x = Operator::new(&sample);
    let orthonormal = |rows: Matrix| columns_of(&rows).qr().compute_thin_Q();
    let rough = matrix_of(orthonormal(x.gradients(&signs)).as_ref());
    let leading = orthonormal(x.gradients(&x.outputs(&rough)));
    drop(x);

    // Pairs of unit vectors, one in the subspace and one in the first coordinates; each pair's bisector is a mirror.
    let pairs = leading.subrows(0, SKETCHED_AXES).svd().map_err(|_| TrainError::Basis)?;
    let mut mirrors = parallel_product(leading.as_ref(), pairs.V());
    for axis in 0..SKETCHED_AXES {
        let (mirror, length) = (mirrors.col_as_slice_mut(axis), (2.0 + 2.0 * pairs.S().column_vector()[axis]).sqrt());
        (0..SKETCHED_AXES).for_each(|at| mirror[at] += pairs.U()[(at, axis)]);
        mirror.iter_mut().for_each(|value| *value /= length);
    }
    let (mirrors, mut gram) = (operator_of(mirrors.as_ref()), Mat::zeros(SKETCHED_AXES, SKETCHED_AXES));
    add_gram(&mut gram, &head_of(&reflected(sample.dense()?, &mirrors)));
    Ok(Axes::Sketched { head: eigenvectors(&gram)?, mirrors })
}

fn reflected(mut rows: Matrix, mirrors: &Operator) -> Matrix {
    let along = mirrors.gradients(&mirrors.outputs(&rows));
    rows.par_rows_mut().enumerate().for_each(|(row, values)| {
        values.iter_mut().zip(along.row(row)).for_each(|(value, along)| *value -= 2.0 * along);
    });
    rows
}

fn head_of(rows: &Matrix) -> Matrix {
    Matrix::new(rows.shape()[0], SKETCHED_AXES, rows.rows().flat_map(|row| &row[..SKETCHED_AXES]).copied().collect())
}

fn with_head(mut rows: Matrix, turn: impl Fn(&Matrix) -> Matrix) -> Matrix {
    let head = turn(&head_of(&rows));
    rows.rows_mut().zip(head.rows()).for_each(|(row, head)| row[..SKETCHED_AXES].copy_from_slice(head));
    rows
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sketch_is_a_rotation_that_gathers_the_leading_variance() {
        let mut random = ChaCha8Rng::seed_from_u64(1);
        let mut noise = |rows, columns| Matrix::from_fn(rows, columns, |_, _| random.random_range(-1.0..1.0));
        let (factors, faint) = (Operator::new(&Rows::Dense(noise(20, 500))), noise(450, 500));
        let strong = factors.gradients(&noise(450, 20));
        let x = Matrix::from_fn(450, 500, |row, at| strong.row(row)[at] + 0.1 * faint.row(row)[at]);
        let axes = sketch(x.clone()).unwrap();
        let rotated = axes.rotate(x.clone());
        assert!(axes.restore(rotated.clone()).values().iter().zip(x.values()).all(|(a, b)| (a - b).abs() < 1e-4));

        let [before, after] = [&x, &rotated].map(|rows| rows.column_means(|value| f64::from(value).powi(2)));
        let total: f64 = before.iter().sum();
        assert!((after.iter().sum::<f64>() / total - 1.0).abs() < 1e-6);
        assert!(after[SKETCHED_AXES - 20..SKETCHED_AXES].iter().sum::<f64>() > 0.99 * total);
    }
}
