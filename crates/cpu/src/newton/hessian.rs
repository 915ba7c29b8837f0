//! The Hessian of the loss by one output's weights.
//!
//! Columns are centred on their means under the rows' curvatures, which parts the intercept from the weights.

use crate::columns::Column;
use crate::product::multiply;
use crate::simd::{add_scaled, vectorized};
use crate::{Matrix, Packed};

/// Dense columns' Hessian is estimated from this many rows for each, and from no fewer than [`SAMPLE_TILE`].
const SAMPLED_PER_COLUMN: usize = 8;
const SAMPLE_TILE: usize = 1024;
/// Rows of the lower triangle that are one product.
const BAND: usize = 48;
/// The diagonal is raised by this share, so that rounding leaves the matrix positive definite.
const DAMPING: f32 = 1e-5;
/// Forming sparse columns' Hessian may cost as much as this many passes over them.
const SPARSE_PASSES: usize = 48;

pub(super) struct Hessian<'a> {
    /// The curvature along the intercept.
    pub total: f64,
    pub means: Vec<f64>,
    pub diagonal: Vec<f64>,
    form: Form<'a>,
    /// The matrix times the move so far, or for [`Form::Implicit`] each row's curvature times its move.
    product: Vec<f32>,
    /// The mean move of the rows, which centring takes out.
    mean_move: f64,
}

enum Form<'a> {
    Explicit(Matrix),
    /// The columns and each row's curvature, where a matrix would be too large.
    Implicit(Vec<Column<'a>>, Vec<f32>),
}

impl<'a> Hessian<'a> {
    /// It is formed as a matrix if that pays, and has at most `most_values`.
    #[inline(always)]
    pub fn new(columns: Vec<Column<'a>>, curvatures: Vec<f32>, most_values: usize) -> Self {
        let (width, rows) = (columns.len(), curvatures.len());
        let total = curvatures.chunks(512).map(|stretch| f64::from(crate::simd::sum(stretch))).sum::<f64>();
        let entries: usize = columns.iter().map(|column| column.values().len()).sum();
        let is_dense = matches!(columns.first(), Some(Column::Dense(_)));
        let is_cheap = is_dense || width * width + entries * (entries / rows) / 2 <= SPARSE_PASSES * entries;
        let is_explicit = is_cheap && width * width <= most_values;

        let (mut means, mut diagonal) = (Vec::new(), Vec::new());
        // A row's share in the diagonal. Sampling by it keeps the few rows on which a rare neuron fires.
        let mut leverages = vec![1.0 / total as f32; if is_dense && is_explicit { rows } else { 0 }];
        for column in &columns {
            let [sum, square] = column.moments(&curvatures);
            let (mean, spread) = (sum / total, (square - sum * sum / total).max(f64::from(DAMPING) * square));
            let scale = spread.max(1e-30).recip() as f32;
            for (leverage, value) in leverages.iter_mut().zip(column.values()) {
                *leverage += scale * (value - mean as f32) * (value - mean as f32);
            }
            means.push(mean);
            diagonal.push(spread);
        }
        if !is_explicit {
            let form = Form::Implicit(columns, curvatures);
            return Self { total, means, diagonal, form, product: vec![0.0; rows], mean_move: 0.0 };
        }

        let mut lower = match is_dense {
            true => of_dense(&columns, &means, &sample(&curvatures, leverages, SAMPLED_PER_COLUMN * width)),
            false => of_sparse(&columns, &means, &curvatures, total),
        };
        for (place, diagonal) in diagonal.iter_mut().enumerate() {
            let damped = lower[place * width + place].max(0.5 * *diagonal as f32) * (1.0 + DAMPING);
            (lower[place * width + place], *diagonal) = (damped, damped.into());
            (0..place).for_each(|other| lower[other * width + place] = lower[place * width + other]);
        }
        let form = Form::Explicit(Matrix::new(width, width, lower));
        Self { total, means, diagonal, form, product: vec![0.0; width], mean_move: 0.0 }
    }

    pub fn is_explicit(&self) -> bool {
        matches!(self.form, Form::Explicit(_))
    }

    /// Forgets the move so far.
    pub fn reset(&mut self) {
        self.product.fill(0.0);
        self.mean_move = 0.0;
    }

    /// Adds `change` to the move along one weight.
    #[inline(always)]
    pub fn advance(&mut self, place: usize, change: f64) {
        match &self.form {
            Form::Explicit(matrix) => add_scaled(&mut self.product, change as f32, matrix.row(place)),
            Form::Implicit(columns, curvatures) => {
                columns[place].add_weighted_to(&mut self.product, change as f32, curvatures);
                self.mean_move += change * self.means[place];
            }
        }
    }

    /// One entry of the matrix times the move so far.
    #[inline(always)]
    pub fn slope(&self, place: usize) -> f64 {
        match &self.form {
            Form::Explicit(_) => self.product[place].into(),
            Form::Implicit(columns, _) => {
                columns[place].dot(&self.product) - self.total * self.means[place] * self.mean_move
            }
        }
    }
}

/// A systematic sample of about `count` rows, each with the root of the weight that makes its sum unbiased.
#[inline(always)]
fn sample(curvatures: &[f32], mut importances: Vec<f32>, count: usize) -> Vec<(usize, f32)> {
    let count = count.max(SAMPLE_TILE);
    if 2 * count > curvatures.len() {
        return curvatures.iter().map(|curvature| curvature.sqrt()).enumerate().filter(|row| row.1 > 0.0).collect();
    }
    importances.iter_mut().zip(curvatures).for_each(|(importance, curvature)| *importance *= curvature);
    let (scale, mut due, mut rows) = (count as f32 / crate::simd::sum(&importances), 0.5, Vec::with_capacity(count));
    for (row, importance) in importances.iter().enumerate() {
        let chance = (scale * importance).min(1.0);
        due += chance;
        if due >= 1.0 {
            due -= 1.0;
            rows.push((row, (curvatures[row] / chance).sqrt()));
        }
    }
    rows
}

/// The lower triangle, row after row.
fn of_dense(columns: &[Column], means: &[f64], sample: &[(usize, f32)]) -> Vec<f32> {
    let width = columns.len();
    let (mut lower, mut part) = (vec![0.0; width * width], Matrix::zeros(BAND, width));
    for tile in sample.chunks(SAMPLE_TILE) {
        let mut gathered = Matrix::zeros(width, tile.len());
        for ((out, column), &mean) in gathered.rows_mut().zip(columns).zip(means) {
            let values = column.values();
            out.iter_mut().zip(tile).for_each(|(out, &(row, root))| *out = root * (values[row] - mean as f32));
        }
        let right = Packed::transposed(&gathered);
        for first in (0..width).step_by(BAND) {
            let end = width.min(first + BAND);
            let out = part.rows_mut().take(end - first).map(|row| &mut row[..end]).collect();
            multiply((first..end).map(|row| gathered.row(row)).collect(), &right, out);
            vectorized(
                #[inline(always)]
                || {
                    for (row, part) in (first..end).zip(part.rows()) {
                        add_scaled(&mut lower[row * width..][..=row], 1.0, part);
                    }
                },
            );
        }
    }
    lower
}

/// The lower triangle, row after row.
fn of_sparse(columns: &[Column], means: &[f64], curvatures: &[f32], total: f64) -> Vec<f32> {
    let width = columns.len();
    let stored = || {
        columns.iter().filter_map(|column| match *column {
            Column::Sparse(rows, values) => Some(rows.iter().map(|&row| row as usize).zip(values)),
            Column::Dense(_) => None,
        })
    };
    // The start of each row's entries, and the end of those that earlier columns have.
    let mut spans = vec![[0u32; 2]; curvatures.len()];
    stored().flatten().for_each(|(row, _)| spans[row][1] += 1);
    let mut count = 0;
    for span in &mut spans {
        (*span, count) = ([count; 2], count + span[1]);
    }
    let (mut entries, mut sums) = (vec![(0u32, 0.0f32); count as usize], vec![0.0f64; width]);
    let mut lower = vec![0.0; width * width];
    for (place, column) in stored().enumerate() {
        for (row, &value) in column {
            let [start, end] = &mut spans[row];
            entries[*end as usize] = (place as u32, value);
            *end += 1;
            let weighted = curvatures[row] * value;
            for &(other, value) in &entries[*start as usize..*end as usize] {
                sums[other as usize] += f64::from(weighted * value);
            }
        }
        for ((out, sum), mean) in lower[place * width..][..=place].iter_mut().zip(&mut sums).zip(means) {
            *out = (std::mem::take(sum) - total * means[place] * mean) as f32;
        }
    }
    lower
}
