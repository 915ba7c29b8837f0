//! Finding a layer's principal axes by products on a GPU: all of them, or for a wide layer only the leading ones.

use kernels::Matrix;
use kernels::algebra::{Eigen, Mat};
use kernels::gpu::{Basis, ColumnSums, DeviceMatrix, Gpu};

use super::centred::Centred;
use crate::algebra::thinned;
use crate::input::axes::is_signal;
use crate::input::axes::{EIGEN_FLOPS, LARGEST_WHOLE};
use crate::{TrainError, Workspace};

/// The host's decompositions bound a GPU's speed, so its sketch is smaller than the CPU's.
const SKETCHED_AXES: usize = 384;
const SKETCHED_ROWS: usize = 4096;
/// A sketch gives all that it leaves one curvature. That hides a feature with less than this share of their variance.
const LEAST_EVEN_SHARE: f64 = 1e-2;

/// The axes, and the mean square of each coordinate, as [`Basis`] has them.
type Found = (DeviceMatrix, Vec<f32>);

/// `total_square` is about the mean squared length of a row. `None` if the features are too uneven to sketch.
pub(super) fn find(
    workspace: Workspace,
    features: Centred,
    rows: &[usize],
    total_square: f64,
) -> Result<Option<Found>, TrainError> {
    if features.source.width() <= LARGEST_WHOLE {
        return whole(workspace, features, rows).map(Some);
    }
    let axes = leading(workspace, features, rows, total_square)?;
    Ok(sketched_mean_squares(features, rows, &axes)?.map(|mean_squares| (axes, mean_squares)))
}

/// The eigenvalues of a symmetric matrix, from the smallest up, and its eigenvectors as columns.
fn eigen(workspace: Workspace, matrix: &Mat) -> Result<(Vec<f64>, Mat), TrainError> {
    workspace.device.meter.count_flops(EIGEN_FLOPS * matrix.nrows().pow(3), true);
    let stop = &workspace.device.stop;
    let eigen = Eigen::unless(matrix, &|| stop.is_requested());
    let Eigen { values, vectors } = eigen.ok_or_else(|| TrainError::of_basis(stop))?;
    Ok((values, vectors))
}

fn mean_squares_of(sums: &ColumnSums, rows: usize) -> Vec<f64> {
    sums.squares.iter().map(|square| square / rows as f64).collect()
}

fn whole(workspace: Workspace, features: Centred, rows: &[usize]) -> Result<Found, TrainError> {
    let (gpu, width) = (features.gpu, features.source.width());
    let gram = gpu.matrix([1, 1 + width, 1 + width])?;
    for tile in features.tiles(rows) {
        let tile = tile?;
        gpu.add_product(&tile.t(), &tile, &gram, 1.0 / rows.len() as f32)?;
    }
    let gram = gpu.download(&gram)?;
    let gram = Mat::from_fn(width, width, |row, column| f64::from(gram.row(1 + row)[1 + column]));
    let (_, vectors) = eigen(workspace, &gram)?;
    let entry = |axis: usize, feature: usize| match axis.min(feature) {
        0 => f32::from(axis == feature),
        _ => vectors[(feature - 1, axis - 1)] as f32,
    };
    let axes = gpu.upload_matrix(&Matrix::from_fn(1 + width, 1 + width, entry))?;

    // The small eigenvalues of a Gram matrix in `f32` are rounding error, so the variances are measured.
    let mut sums = ColumnSums::new(1 + width);
    for tile in features.tiles(rows) {
        gpu.add_columns(&gpu.product(&tile?, &axes.t())?, &mut sums)?;
    }
    let kept = mean_squares_of(&sums, rows.len()).into_iter().skip(1).enumerate().map(|(axis, variance)| {
        let mixed = (0..width).map(|feature| vectors[(feature, axis)].powi(2) * gram[(feature, feature)]).sum();
        if is_signal(variance, mixed) { variance as f32 } else { 0.0 }
    });
    Ok((axes, [1.0].into_iter().chain(kept).collect()))
}

/// Orthonormal rows near the leading axes, by a randomised range finder with one power step and then Rayleigh–Ritz
/// (Halko, Martinsson and Tropp 2011). A poor subspace slows the solver and leaves its optimum where it is.
fn leading(
    workspace: Workspace,
    features: Centred,
    rows: &[usize],
    total_square: f64,
) -> Result<DeviceMatrix, TrainError> {
    let gpu = features.gpu;
    let sample = thinned(rows, SKETCHED_ROWS.min(gpu.largest_rows(1 + features.source.width())));
    let x = features.tile(&sample)?;
    let count = SKETCHED_AXES.min(sample.len());
    // Each product with the rows is scaled back, so that no Gram matrix overflows.
    let scale = (total_square * sample.len() as f64).max(1e-30).sqrt().recip() as f32;
    let times = |left: &DeviceMatrix, right: &DeviceMatrix, columns: usize| {
        let out = gpu.matrix([1, count, columns])?;
        gpu.add_product(left, right, &out, scale).map(|()| out)
    };
    let along_features = |left: &DeviceMatrix| times(left, &x, x.shape()[1]);
    let along_rows = |left: &DeviceMatrix| times(left, &x.t(), sample.len());

    let rough = along_features(&gpu.random_signs([count, sample.len()])?)?;
    let rough = orthonormal(workspace, gpu, &rough, Weak::Raised)?;
    let refined = orthonormal(workspace, gpu, &along_features(&along_rows(&rough)?)?, Weak::Raised)?;
    let refined = orthonormal(workspace, gpu, &refined, Weak::Dropped)?;
    let (_, vectors) = eigen(workspace, &gram_of(gpu, &along_rows(&refined)?)?)?;
    let turn = Matrix::from_fn(count, count, |axis, row| vectors[(row, axis)] as f32);
    Ok(gpu.product(&gpu.upload_matrix(&turn)?, &refined)?)
}

fn gram_of(gpu: &Gpu, rows: &DeviceMatrix) -> Result<Mat, TrainError> {
    let gram = gpu.download(&gpu.product(rows, &rows.t())?)?;
    Ok(Mat::from_fn(gram.shape()[0], gram.shape()[0], |row, column| gram.row(row)[column].into()))
}

/// What becomes of a direction that a Gram matrix in `f32` resolves too poorly to normalise.
#[derive(Clone, Copy)]
enum Weak {
    /// The direction is lengthened as far as is safe, for a further pass to finish.
    Raised,
    /// The direction becomes 0, so that all others are orthonormal to rounding.
    Dropped,
}

/// Rows with the same span, from the eigenvectors of their Gram matrix (SVQB; Stathopoulos and Wu 2002).
fn orthonormal(workspace: Workspace, gpu: &Gpu, rows: &DeviceMatrix, weak: Weak) -> Result<DeviceMatrix, TrainError> {
    let gram = gram_of(gpu, rows)?;
    let count = gram.nrows();
    let scales: Vec<f64> = (0..count).map(|row| gram[(row, row)].max(1e-30).sqrt().recip()).collect();
    let (values, vectors) = eigen(workspace, &Mat::from_fn(count, count, |a, b| gram[(a, b)] * scales[a] * scales[b]))?;
    let largest = values[count - 1].max(1.0);
    let length = |axis: usize| match weak {
        Weak::Raised => values[axis].max(1e-6 * largest).sqrt().recip(),
        Weak::Dropped if values[axis] > 1e-2 * largest => values[axis].sqrt().recip(),
        Weak::Dropped => 0.0,
    };
    let mixing = Matrix::from_fn(count, count, |axis, row| (length(axis) * vectors[(row, axis)] * scales[row]) as f32);
    Ok(gpu.product(&gpu.upload_matrix(&mixing)?, rows)?)
}

fn sketched_mean_squares(
    features: Centred,
    rows: &[usize],
    axes: &DeviceMatrix,
) -> Result<Option<Vec<f32>>, TrainError> {
    let (gpu, [count, width]) = (features.gpu, axes.shape());
    let [mut original, mut along, mut left] = [width, count, width].map(ColumnSums::new);
    for tile in features.tiles(rows) {
        let tile = tile?;
        let coordinates = gpu.product(&tile, &axes.t())?;
        gpu.add_columns(&tile, &mut original)?;
        gpu.add_columns(&coordinates, &mut along)?;
        gpu.add_product(&coordinates, axes, &tile, -1.0)?;
        gpu.add_columns(&tile, &mut left)?;
    }
    let [original, along, left] = [original, along, left].map(|sums| mean_squares_of(&sums, rows.len()));
    let mean_variance = original.iter().sum::<f64>() / width as f64;
    let kept = |variance: f64| if is_signal(variance, mean_variance) { variance as f32 } else { 0.0 };

    // With few rows, what is left lies in fewer dimensions than there are features.
    let varying = || original.iter().filter(|&&variance| variance > 0.0);
    let dimensions =
        varying().count().min(rows.len() - 1).saturating_sub(along.iter().filter(|&&along| kept(along) > 0.0).count());
    let total_left: f64 = left.iter().sum();
    if dimensions > 0 && varying().any(|&variance| variance < LEAST_EVEN_SHARE * total_left / width as f64) {
        return Ok(None);
    }
    let mut mean_squares = vec![0.0; Basis::first_axis(width)];
    mean_squares[0] = 1.0;
    mean_squares[1..width].fill(if kept(total_left / width as f64) > 0.0 {
        (total_left / dimensions.max(1) as f64) as f32
    } else {
        0.0
    });
    mean_squares.extend(along.into_iter().map(kept));
    Ok(Some(mean_squares))
}
