//! Products against sums in `f64`.

use cubecl::ir::features::MmaConfig;
use cubecl::ir::{ElemType, FloatKind};

use super::{MatrixUnits, Tiling};
use crate::Matrix;
use crate::gpu::{DeviceMatrix, Gpu};

fn wavy(rows: usize, columns: usize, phase: usize) -> Matrix {
    Matrix::from_fn(rows, columns, |row, column| ((row * 131 + column * column % 977 + phase) as f32).sin())
}

fn batch_of(gpu: &Gpu, matrices: &[Matrix], is_transposed: bool) -> DeviceMatrix {
    let stored: Vec<Matrix> =
        matrices.iter().map(|matrix| if is_transposed { matrix.transposed() } else { matrix.clone() }).collect();
    let [rows, columns] = stored[0].shape();
    let batch = gpu.matrix([stored.len(), rows, columns]).unwrap();
    for (index, matrix) in stored.iter().enumerate() {
        gpu.copy(&gpu.upload_matrix(matrix).unwrap(), &batch.matrices(index..index + 1));
    }
    if is_transposed { batch.t() } else { batch }
}

/// The worst error, as a share of the root of the sum of an entry's squared terms.
fn worst_error(found: &Matrix, lefts: &[Matrix], rights: &[Matrix], factor: f64) -> f64 {
    let rows = lefts.iter().zip(rights).flat_map(|(left, right)| left.rows().map(move |row| (row, right)));
    let errors = rows.zip(found.rows()).flat_map(|((row, right), found)| {
        found.iter().enumerate().map(move |(column, &found)| {
            let terms = || row.iter().zip(right.rows()).map(|(&a, b)| f64::from(a) * f64::from(b[column]));
            (f64::from(found) / factor - terms().sum::<f64>()).abs()
                / terms().map(|term| term * term).sum::<f64>().sqrt()
        })
    });
    errors.fold(0.0, |worst, error| if error.is_nan() { f64::INFINITY } else { error.max(worst) })
}

#[test]
fn every_layout_and_ragged_shape_matches_f64() {
    let Some(device) = crate::test_devices::gpu() else { return };
    // The small limit leaves room for two tiles a launch.
    for gpu in [device.gpu().unwrap(), Gpu { binding_limit: 80_000, ..device.gpu().unwrap() }] {
        for [rows, depth, columns] in [[1, 1, 1], [70, 37, 131], [3, 1100, 5]] {
            let (lefts, rights) =
                ([0, 1].map(|at| wavy(rows, depth, at + 1)), [2, 3].map(|at| wavy(depth, columns, at)));
            for [left, right] in [[false, false], [false, true], [true, false], [true, true]] {
                let (left, right) = (batch_of(&gpu, &lefts, left), batch_of(&gpu, &rights, right));
                let out = gpu.product(&left, &right).unwrap();
                gpu.add_product(&left, &right, &out, -3.0).unwrap();
                let error = worst_error(&gpu.download(&out).unwrap(), &lefts, &rights, -2.0);
                assert!(error < 2e-5, "{rows} × {depth} × {columns}: {error}");
            }
        }
    }
}

#[test]
fn matrix_units_take_rows_of_any_size_without_overflow() {
    let Some(gpu) = crate::test_devices::gpu().and_then(|device| device.gpu()).filter(|gpu| gpu.units.is_some()) else {
        return;
    };
    // The small memory makes one stretch of all terms, which is longer than a turn of the threads that round it.
    let small = Gpu { capacity: 500_000, ..gpu.clone() };
    for (gpu, [rows, depth, columns]) in [(&gpu, [70, 300, 131]), (&gpu, [5, 3, 7]), (&small, [6, 601, 9])] {
        let lefts = [0, 1].map(|phase| {
            let values = wavy(rows, depth, phase);
            // Each stretch of a row has a scale of its own.
            let size = |row: usize, column: usize| 10f32.powi(row as i32 % 30 - 15) * (1 + column / 100) as f32;
            Matrix::from_fn(rows, depth, |row, column| values.row(row)[column] * size(row, column))
        });
        let rights = [2, 3].map(|phase| {
            let values = wavy(depth, columns, phase);
            Matrix::from_fn(depth, columns, |row, column| values.row(row)[column] * if column == 5 { 1e9 } else { 1e4 })
        });
        for is_transposed in [false, true] {
            let stored = batch_of(gpu, &rights, is_transposed);
            let narrow = gpu.half_matrix([2, stored.shape()[0], stored.shape()[1]], 1e9 / super::LARGEST_HALF).unwrap();
            gpu.narrow(&stored, &narrow);
            let right = if is_transposed { narrow.t() } else { narrow };
            let out = gpu.product(&batch_of(gpu, &lefts, false), &right).unwrap();
            let error = worst_error(&gpu.download(&out).unwrap(), &lefts, &rights, 1.0);
            assert!((1e-5..3e-3).contains(&error), "{rows} × {depth} × {columns}: {error} is not the rounding of f16");
        }
    }
}

#[test]
fn no_stretch_is_left_with_a_single_term() {
    let tiling = Tiling::new(19, [52, 10_000], 4097, 4096);
    assert_eq!([tiling.stretches, tiling.stretch], [2, 2080]);
}

#[test]
fn of_cudas_three_shapes_the_square_one_is_taken() {
    let Some(gpu) = crate::test_devices::gpu().and_then(|device| device.gpu()) else { return };
    let [half, single] = [FloatKind::F16, FloatKind::F32].map(ElemType::Float);
    let chosen = |shapes: &[[u32; 2]]| {
        let mut properties = gpu.client().properties().clone();
        properties.hardware.plane_size_min = 32;
        properties.hardware.plane_size_max = 32;
        let config = |&[m, n]: &[u32; 2]| MmaConfig { a_type: half, b_type: half, cd_type: single, m, n, k: 16 };
        properties.features.matmul.cmma = shapes.iter().map(config).collect();
        MatrixUnits::of(&properties).unwrap()
    };
    assert_eq!(chosen(&[[8, 32], [16, 16], [32, 8]]), chosen(&[[16, 16]]));
}
