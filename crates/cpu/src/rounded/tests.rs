use super::*;
use crate::Matrix;

/// Rows and blocks of terms whose sizes differ by many orders of magnitude.
fn uneven(rows: usize, depth: usize) -> Matrix {
    let size = |row: usize, term: usize| 10f32.powi((row % 5) as i32 * 3 - 9 + (term / BLOCK % 2) as i32);
    Matrix::from_fn(rows, depth, |row, term| size(row, term) * ((row * 31 + term * term * 17 + rows) as f32).sin())
}

fn blank(depth: usize, width: usize) -> Rounded {
    Rounded { depth, width, lines: Lines::on_heap(panel_len(depth) * width.div_ceil(PANEL)) }
}

fn of_columns(columns: &Matrix) -> Rounded {
    let mut right = blank(columns.shape()[1], columns.shape()[0]);
    right.set_columns(0, &columns.rows().collect::<Vec<_>>());
    right
}

fn product_by(left: &Matrix, right: &Rounded, run: impl Fn(Task) + Sync) -> Matrix {
    let mut out = Matrix::zeros(left.shape()[0], right.width);
    right.multiply_by(&left.rows().collect::<Vec<_>>(), &mut out.rows_mut().collect::<Vec<_>>(), run);
    out
}

fn dot(a: &[f32], b: &[f32]) -> f64 {
    a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum()
}

#[test]
fn ragged_shapes_match_f64_however_they_are_filled() {
    for (rows, depth, width) in [(1, 1, 1), (4, 700, 33), (11, 257, 64), (151, 41, 150)] {
        let (left, columns) = (uneven(rows, depth), uneven(width, depth));
        let (flipped, mut by_rows) = (columns.transposed(), blank(depth, width));
        for (index, rows) in flipped.rows().collect::<Vec<_>>().chunks(BLOCK).enumerate() {
            by_rows.set_rows(index * BLOCK, rows);
        }
        for right in [of_columns(&columns), by_rows] {
            for (left_row, found) in left.rows().zip(product_by(&left, &right, |task| task.run()).rows()) {
                for (column, &found) in columns.rows().zip(found) {
                    let lengths = (dot(left_row, left_row) * dot(column, column)).sqrt();
                    assert!(
                        (f64::from(found) - dot(left_row, column)).abs() < 5e-5 * lengths,
                        "{rows}×{depth}×{width}"
                    );
                }
            }
        }
    }
}

#[test]
fn the_largest_sums_do_not_overflow_and_nan_is_kept_to_its_row() {
    let entry = |row: usize, term: usize| [-3.0, f32::from(term == 7), 0.0, f32::NAN][row];
    let left = Matrix::from_fn(4, BLOCK, entry);
    let found = product_by(&left, &of_columns(&left.slice_rows(0..3)), |task| task.run());
    let expected = [9.0 * BLOCK as f32, -3.0, 0.0, -3.0, 1.0, 0.0, 0.0, 0.0, 0.0];
    assert!(
        found.values().iter().zip(expected).all(|(found, expected)| (found - expected).abs() <= 5e-4 * expected.abs())
    );
    assert!(found.row(3).iter().all(|value| value.is_nan()));
}

#[test]
fn every_instruction_set_gives_the_same_bits() {
    let (left, right) = (uneven(17, 601), of_columns(&uneven(90, 601)));
    let expected = product_by(&left, &right, |task| task.portably());
    assert_eq!(product_by(&left, &right, |task| task.run()), expected);
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx512bw") {
        // SAFETY: a processor with AVX-512 has both.
        let ways: [fn(Task); 2] = [|task| unsafe { task.with_avx2() }, |task| unsafe { task.with_avx512() }];
        assert!(ways.into_iter().all(|run| product_by(&left, &right, run) == expected));
    }
}
