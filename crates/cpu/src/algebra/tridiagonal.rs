//! Householder reduction of a symmetric matrix, and QR steps on the result (Golub and Van Loan, section 8.3).

use pulp::{Arch, Simd, WithSimd};

use super::Mat;
use super::line::Line;
use super::mat::{add_scaled, dot};
use crate::IsStopped;

const SIDE: usize = 8;
/// QR steps for each eigenvalue, on average. Two are usual.
const MAX_STEPS: usize = 30;

/// `Qᵀ · matrix · Q`, where Q is the product of the reflections `I − v·vᵀ`.
pub(super) struct Tridiagonal {
    pub diagonal: Vec<f64>,
    beside: Vec<f64>,
    /// Each `v`, from its first entry that need not be 0.
    pub reflections: Vec<Vec<f64>>,
    /// The matrix was divided by this, so that no square overflows.
    pub scale: f64,
}

impl Tridiagonal {
    /// Reads the lower triangle. `None` if that is not finite, or once it `is_stopped`.
    pub fn new(matrix: &Mat, is_stopped: IsStopped) -> Option<Self> {
        let size = matrix.nrows();
        let lower = || (0..size).flat_map(|column| &matrix.column(column)[column..]);
        if !lower().all(|value| value.is_finite()) {
            return None;
        }
        let scale = lower().map(|value| value.abs()).fold(f64::MIN_POSITIVE, f64::max);
        let entry = |a: usize, b: usize| if a.max(b) < size { matrix[(a.max(b), a.min(b))] / scale } else { 0.0 };
        let square = |down: usize, across: usize| {
            std::array::from_fn(|column| {
                Line(std::array::from_fn(|row| entry(down * SIDE + row, across * SIDE + column)))
            })
        };
        let count = size.div_ceil(SIDE);
        let bands = (0..count).map(|across| (across..count).map(|down| square(down, across)).collect()).collect();
        Arch::new().dispatch(Reduction { bands, size, scale, is_stopped })
    }

    /// Leaves the eigenvalues on the diagonal. `sweep(first, rotations)` is given the cosines and sines that turn
    /// columns `first` and `first + 1`, then the next pair, and so on. `None` if that does not converge.
    pub fn diagonalize(&mut self, mut sweep: impl FnMut(usize, &[[f64; 2]])) -> Option<()> {
        let Self { diagonal, beside, .. } = self;
        let negligible = f64::EPSILON * diagonal.iter().chain(&*beside).map(|value| value.abs()).fold(0.0, f64::max);
        let (mut last, mut rotations) = (diagonal.len().saturating_sub(1), Vec::new());
        for _ in 0..=MAX_STEPS * diagonal.len() {
            while last > 0 && beside[last - 1].abs() <= negligible {
                last -= 1;
            }
            if last == 0 {
                return Some(());
            }
            let first = (0..last).rfind(|&at| beside[at].abs() <= negligible).map_or(0, |at| at + 1);
            // Wilkinson's shift is the eigenvalue of the last 2 × 2 block that is nearer to its corner.
            let (half, square) = (0.5 * (diagonal[last - 1] - diagonal[last]), beside[last - 1].powi(2));
            let shift = diagonal[last] - square / (half + (half * half + square).sqrt().copysign(half));
            let (mut kept, mut bulge) = (diagonal[first] - shift, beside[first]);
            rotations.clear();
            for at in first..last {
                let length = (kept * kept + bulge * bulge).sqrt();
                let [cosine, sine] = if length > 0.0 { [kept / length, bulge / length] } else { [1.0, 0.0] };
                if at > first {
                    beside[at - 1] = length;
                }
                let moved = sine * (diagonal[at + 1] - diagonal[at]) + 2.0 * cosine * beside[at];
                diagonal[at] += sine * moved;
                diagonal[at + 1] -= sine * moved;
                beside[at] = cosine * moved - beside[at];
                (kept, bulge) = (beside[at], sine * beside[at + 1]);
                beside[at + 1] *= cosine;
                rotations.push([cosine, sine]);
            }
            sweep(first, &rotations);
        }
        None
    }
}

/// A line for each column.
type Square = [Line<f64, SIDE>; SIDE];

struct Reduction<'a> {
    /// Bands of columns, each from its square on the diagonal down.
    bands: Vec<Vec<Square>>,
    size: usize,
    scale: f64,
    is_stopped: IsStopped<'a>,
}

impl WithSimd for Reduction<'_> {
    type Output = Option<Tridiagonal>;

    /// Each pass over the trailing bands finishes one reflection, as `−v·wᵀ − w·vᵀ`, and multiplies by the next.
    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) -> Option<Tridiagonal> {
        let (mut diagonal, mut beside, mut reflections) = (Vec::new(), Vec::new(), Vec::new());
        let len = SIDE * self.bands.len();
        let [mut v, mut w] = [vec![0.0; len], vec![0.0; len]];
        for step in 0..self.size {
            if (self.is_stopped)() {
                return None;
            }
            let (first, within) = (step / SIDE, step % SIDE);
            let mut next_v = vec![0.0; len];
            for (part, square) in next_v[first * SIDE..].chunks_exact_mut(SIDE).zip(&self.bands[first]) {
                part.copy_from_slice(&square[within].0);
            }
            add_scaled(&mut next_v[step..], -w[step], &v[step..]);
            add_scaled(&mut next_v[step..], -v[step], &w[step..]);
            diagonal.push(next_v[step]);
            next_v[..=step].fill(0.0);
            beside.push(to_reflection(&mut next_v[step + 1..]));
            reflections.push(next_v[step + 1..self.size].to_vec());

            let mut next_w = vec![0.0; len];
            for (index, band) in self.bands.iter_mut().enumerate().skip(first) {
                let vectors = [&v, &w, &next_v].map(|vector| vector[index * SIDE..].as_chunks().0);
                update_and_multiply(simd, band, vectors, next_w[index * SIDE..].as_chunks_mut().0);
            }
            let overlap = dot(&next_v[step + 1..], &next_w[step + 1..]);
            add_scaled(&mut next_w, -0.5 * overlap, &next_v);
            next_w[..=step].fill(0.0);
            [v, w] = [next_v, next_w];
        }
        Some(Tridiagonal { diagonal, beside, reflections, scale: self.scale })
    }
}

/// Updates one band, and adds its share of the product with `next`. All vectors begin at its diagonal.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "constant ranges unroll into registers")]
fn update_and_multiply<S: Simd>(
    simd: S,
    band: &mut [Square],
    [v, w, next]: [&[[f64; SIDE]]; 3],
    product: &mut [[f64; SIDE]],
) {
    let mut mirrored = [Line::zero(); SIDE];
    for (index, square) in band.iter_mut().enumerate() {
        let (v_line, w_line, next_line) = (Line(v[index]), Line(w[index]), Line(next[index]));
        let mut sums = Line(product[index]);
        for column in 0..SIDE {
            let line = square[column].plus_scaled(simd, w_line, -v[0][column]).plus_scaled(simd, v_line, -w[0][column]);
            square[column] = line;
            sums = sums.plus_scaled(simd, line, next[0][column]);
            mirrored[column] = mirrored[column].plus_product(simd, line, next_line);
        }
        // The square on the diagonal is its own mirror image.
        if index > 0 {
            product[index] = sums.0;
        }
    }
    for (sum, line) in product[0].iter_mut().zip(mirrored) {
        *sum += line.0.iter().sum::<f64>();
    }
}

/// Replaces `x` by the `v` whose reflection takes it to its first axis, and returns what it becomes there.
#[inline(always)]
fn to_reflection(x: &mut [f64]) -> f64 {
    let length = dot(x, x).sqrt();
    // Below this the squares lose digits, and beside the matrix's largest entry of 1 it is nothing.
    if length < 1e-100 {
        x.fill(0.0);
        return 0.0;
    }
    let image = -length.copysign(x[0]);
    x[0] -= image;
    let factor = (length * x[0].abs()).sqrt().recip();
    x.iter_mut().for_each(|value| *value *= factor);
    image
}
