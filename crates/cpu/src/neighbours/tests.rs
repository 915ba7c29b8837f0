use super::shortlist::nearness;
use super::*;
use crate::rounded::groups::relative_error;
use crate::simd::dot;
use crate::{Matrix, Precision, product::product};

/// Rows of length 1 that scatter by `spread` about one direction. Row i is a copy of row i − `period`.
fn unit_rows([rows, width]: [usize; 2], spread: f32, period: usize) -> Matrix {
    let noise = |row: usize, column: usize| ((row % period * 7919 + rows) as f32 * (1.3 + column as f32)).sin();
    let mut matrix = Matrix::from_fn(rows, width, |row, column| 1.0 + spread * noise(row, column));
    for row in matrix.rows_mut() {
        let length = dot(row, row).sqrt();
        row.iter_mut().for_each(|value| *value /= length);
    }
    matrix
}

fn by_sorting(query: &[f32], rows: &Matrix, k: usize) -> Vec<Neighbour> {
    let measured = rows.rows().zip(0..).map(|(values, row)| Neighbour { row, nearness: nearness(query, values) });
    let mut all = Vec::from_iter(measured);
    all.sort_by(|a, b| b.nearness.partial_cmp(&a.nearness).unwrap());
    all[..k].to_vec()
}

#[test]
fn screening_finds_what_sorting_every_cosine_does() {
    for (width, spread, period) in [(300, 100.0, 999), (300, 0.01, 999), (5, 1e-4, 999), (33, 3.0, 4), (1, 9.0, 999)] {
        let rows = unit_rows([700, width], spread, period);
        for (queries, k, block_rows) in [(3, 5, 64), (20, 1, 1), (20, 40, 200), (9, 700, 5000)] {
            let queries = unit_rows([queries, width], spread, 999);
            let mut lists = Vec::from_iter(queries.rows().map(|query| Shortlist::new(query, &rows, k)));
            screen(&rows, &mut lists, block_rows, &|| false);
            for (list, query) in lists.into_iter().zip(queries.rows()) {
                assert_eq!(list.ranked(), by_sorting(query, &rows, k), "{width} wide, spread {spread}, k = {k}");
            }
        }
    }
}

#[test]
fn the_bound_holds_where_every_term_is_rounded_the_same_way() {
    // Equal terms are scaled to 2043.75. These go just past 2044.5 or 2042.5, and so are all rounded up.
    let vector = Matrix::from_fn(1, 256, |_, term| if term % 8 < 5 { 2044.52 } else { 2042.52 } / 32_700.0);
    let rounded = product(&vector, &Precision::Half.pack_columns(&[vector.row(0)])).values()[0];
    let exact = dot(vector.row(0), vector.row(0));
    let share = (rounded / exact - 1.0).abs() / relative_error(256);
    assert!((0.9..1.0).contains(&share), "{share}");
}
