use std::f64::consts::PI;

use super::*;

fn wavy(rows: usize, columns: usize) -> Mat {
    Mat::from_fn(rows, columns, |row, column| ((row * row * 31 + column * column * 17 + row * column + 1) as f64).sin())
}

fn diagonal(values: &[f64]) -> Mat {
    Mat::from_fn(values.len(), values.len(), |row, column| if row == column { values[row] } else { 0.0 })
}

fn assert_close(found: Mat, expected: &Mat, tolerance: f64) {
    let error = (expected - found).norm();
    assert!(error <= tolerance * expected.norm(), "{error} of {}", expected.norm());
}

fn assert_orthonormal(vectors: &Mat, tolerance: f64) {
    assert_close(vectors.transposed() * vectors, &diagonal(&vec![1.0; vectors.ncols()]), tolerance);
}

#[test]
fn ragged_products_match_their_definition() {
    for (rows, depth, columns) in [(1, 1, 1), (3, 0, 2), (0, 4, 2), (37, 300, 7), (5, 9, 101)] {
        let (left, right) = (wavy(rows, depth), wavy(depth, columns));
        let entry = |row, column| (0..depth).map(|term| left[(row, term)] * right[(term, column)]).sum();
        assert_close(&left * &right, &Mat::from_fn(rows, columns, entry), 1e-14);
    }
}

#[test]
fn the_second_difference_has_its_known_eigenvalues() {
    let matrix = Mat::from_fn(50, 50, |row, column| [2.0, -1.0].get(row.abs_diff(column)).copied().unwrap_or(0.0));
    let known: Vec<f64> = (1..=50).map(|mode| 2.0 - 2.0 * (f64::from(mode) * PI / 51.0).cos()).collect();
    let mut alone = eigenvalues(&matrix).unwrap();
    alone.sort_by(f64::total_cmp);
    for values in [alone, Eigen::new(&matrix).unwrap().values] {
        assert_close(diagonal(&values), &diagonal(&known), 1e-14);
    }
}

#[test]
fn eigenvectors_are_orthonormal_and_rebuild_hard_matrices() {
    let gram = |x: Mat| x.transposed() * &x;
    let graded: Vec<f64> = (0..70).map(|feature| 10f64.powi(feature % 9 - 4)).collect();
    let matrices = [
        gram(wavy(90, 70)),
        gram(wavy(5, 70)),
        gram(wavy(90, 70) * &diagonal(&graded)),
        gram(wavy(90, 70)) * 1e140,
        diagonal(&[3.0, -1.0, 3.0, 0.0]),
        Mat::from_fn(67, 67, |_, _| 1.0),
        Mat::zeros(3, 3),
        wavy(1, 1),
        wavy(0, 0),
    ];
    for matrix in matrices {
        // What is above the diagonal must not be read.
        let size = matrix.nrows();
        let lower = Mat::from_fn(size, size, |row, column| if row < column { f64::NAN } else { matrix[(row, column)] });
        let (exact, rounded) = (Eigen::new(&lower).unwrap(), RoundedEigen::new(&lower).unwrap());
        assert!(exact.values.is_sorted() && exact.values == rounded.values);
        for (vectors, tolerance) in [(exact.vectors, 1e-13), (Mat::of_rows(&rounded.vectors), 3e-6)] {
            assert_orthonormal(&vectors, tolerance);
            assert_close(&vectors * &diagonal(&exact.values) * &vectors.transposed(), &matrix, tolerance);
        }
    }
    assert!(Eigen::new(&diagonal(&[1.0, f64::NAN])).is_none());
}

#[test]
fn planted_singular_values_and_vectors_are_found() {
    let planted = [7.0, 2.0, 1e-3, 1e-5];
    let basis = |rows| Svd::new(&wavy(rows, 4)).unwrap().vectors(4);
    for (rows, columns) in [(30, 9), (9, 30)] {
        let (left, right) = (basis(rows), basis(columns));
        let svd = Svd::new(&(&left * &diagonal(&planted) * &right.transposed())).unwrap();
        assert_close(diagonal(&svd.values), &diagonal(&[&planted[..], &[0.0; 5]].concat()), 1e-7);
        assert_orthonormal(&svd.vectors(4), 1e-13);
        let overlaps = svd.vectors(4).transposed() * &left;
        assert!((0..4).all(|axis| overlaps[(axis, axis)].abs() > 0.9999));
    }
}

#[test]
fn cholesky_solves_and_refuses_an_indefinite_matrix() {
    let (x, solution) = (wavy(60, 35), wavy(35, 20));
    let matrix = x.transposed() * &x;
    let factor = Cholesky::new(&matrix).unwrap();
    assert_close(factor.solve(&matrix * &solution), &solution, 1e-12);
    assert_orthonormal(&factor.whiten(x.transposed()).transposed(), 1e-12);
    assert!(Cholesky::new(&diagonal(&[1.0, -1.0])).is_none());
}
