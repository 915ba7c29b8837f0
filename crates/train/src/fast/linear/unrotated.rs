//! A large layer's training rows for logistic regression on the CPU: as they are, with a basis beside them.
//!
//! They are usually rounded to 16 bits, and then each path is judged again on the source's own values.

use kernels::algebra::{Mat, RoundedEigen};
use kernels::{Basis, Features, Matrix, Operator, Precision, Problem, Problems, Solution, Stop};

use crate::algebra::thinned;
use crate::input::axes::{ColumnMoments, Method, add_gram};
use crate::input::sketch::Sketch;
use crate::{Dense, Job, Source, TrainError, Workspace};

const TILE_ROWS: usize = 512;
/// Rounding adds noise to the gradient, so a rounded fit must come closer than its certificate asks.
const MARGIN: f32 = 0.9;
/// The stop weighs that noise more heavily in the directions that a sketch leaves.
const SKETCH_MARGIN: f32 = 0.5;
/// A variance below this share of the features' mean is lost in the rounding of the basis.
const LEAST_SHARE: f64 = 1e-7;

pub(crate) struct Unrotated {
    /// `[rows, 1 + width]`: a column of ones, then the features less `origin`.
    pub features: Features,
    /// The origin is near the features' mean, so that a large mean does not swamp a small spread.
    origin: Vec<f32>,
    pub precision: Precision,
}

/// A column of ones, then these rows less `origin`.
pub(crate) fn read(source: &dyn Source, rows: &[usize], origin: &[f32]) -> Result<Matrix, TrainError> {
    let values = source.read(rows)?.dense()?;
    let mut wider = Vec::with_capacity(rows.len() * (1 + origin.len()));
    for row in values.rows() {
        wider.push(1.0);
        wider.extend(row.iter().zip(origin).map(|(value, origin)| value - origin));
    }
    Ok(Matrix::new(rows.len(), 1 + origin.len(), wider))
}

impl Unrotated {
    /// `method` is the sketch, or else all axes of fewer features than rows.
    pub fn new(
        workspace: Workspace,
        source: &dyn Source,
        rows: &[usize],
        method: Method,
        precision: Precision,
    ) -> Result<Self, TrainError> {
        let width = source.width();
        let stop = &workspace.device.stop;
        let origin = source.read(&thinned(rows, TILE_ROWS))?.dense()?.centre();
        let sketch =
            (method == Method::Sketch).then(|| Sketch::new(source, rows, &origin, precision, stop)).transpose()?;
        let mut gram = if sketch.is_some() { Mat::zeros(0, 0) } else { Mat::zeros(1 + width, 1 + width) };
        let mut values = workspace.blank([rows.len(), 1 + width], precision)?;
        let mut moments = ColumnMoments::new(1 + width);
        // Products of a few rows would not repay the additions to a Gram matrix.
        let tile_rows = if sketch.is_some() { TILE_ROWS } else { 2 * TILE_ROWS };
        for (index, tile) in rows.chunks(tile_rows).enumerate() {
            stop.check()?;
            let tile = read(source, tile, &origin)?;
            moments.add(&tile);
            values.fill(index * tile_rows, &tile);
            if sketch.is_none() {
                add_gram(&mut gram, &tile, precision);
            }
        }
        workspace.device.meter.count_flops(method.flops([rows.len(), width]), true);

        let (means, variances) = moments.finish();
        let least = (LEAST_SHARE * variances.iter().sum::<f64>() / width as f64).max(1e-30);
        let (axes, squares) = match sketch {
            Some(sketch) => from_sketch(sketch, &variances[1..], rows.len()),
            None => from_gram(&gram, &means, rows.len(), stop)?,
        };
        let mean_squares =
            [1.0].into_iter().chain(squares.into_iter().map(|square| square.max(least) as f32)).collect();
        let means = [0.0].into_iter().chain(means[1..].iter().map(|&mean| mean as f32)).collect();
        let basis = Some(Basis { axes: Operator::dense(&axes, precision), means });
        Ok(Self { features: Features { values, basis, mean_squares }, origin, precision })
    }

    /// Every fit. Those that rounding keeps from their tolerance are `Stalled`.
    pub fn solve(&self, job: Job, problems: &Problems) -> Result<Vec<Solution>, TrainError> {
        let device = job.workspace.device;
        if self.precision == Precision::Full {
            return Ok(problems.solve(device, &self.features)?);
        }
        let is_sketched = self.features.basis.as_ref().is_some_and(|basis| basis.unresolved() > 0);
        let margin = if is_sketched { SKETCH_MARGIN } else { MARGIN };
        let make = |index| {
            let problem = (problems.make)(index);
            Problem { tolerance: margin * problem.tolerance, ..problem }
        };
        let stricter = Problems { make: &make, outputs: problems.outputs.clone(), ..*problems };
        let mut solutions = stricter.solve(device, &self.features)?;
        let unrounded = |rows| read(job.sources[0], &job.train[rows], &self.origin);
        problems.certify(device, &self.features, &unrounded, &mut solutions)?;
        Ok(solutions)
    }

    pub fn restore(&self, outputs: &[&[f32]]) -> Dense {
        Dense::of_solutions(outputs, |weights| weights, &self.origin)
    }
}

/// The axes with the constant one, and the mean square of each coordinate after the constant.
fn from_gram(gram: &Mat, means: &[f64], rows: usize, stop: &Stop) -> Result<(Matrix, Vec<f64>), TrainError> {
    let width = means.len() - 1;
    let covariance = |a: usize, b: usize| gram[(1 + b, 1 + a)] / rows as f64 - means[1 + a] * means[1 + b];
    let eigen = RoundedEigen::unless(&Mat::from_fn(width, width, covariance), &|| stop.is_requested());
    let eigen = eigen.ok_or_else(|| TrainError::of_basis(stop))?;
    let entry = |axis: usize, feature: usize| match axis.min(feature) {
        0 => f32::from(axis == feature),
        _ => eigen.vectors.row(axis - 1)[feature - 1],
    };
    Ok((Matrix::from_fn(1 + width, 1 + width, entry), eigen.values))
}

fn from_sketch(sketch: Sketch, variances: &[f64], rows: usize) -> (Matrix, Vec<f64>) {
    let [count, width] = sketch.axes.shape();
    // What is left lies in fewer dimensions than there are features.
    let share = sketch.share_left * width as f64 / (width.min(rows) - count) as f64;
    let squares = variances.iter().map(|variance| share * variance).chain(sketch.variances).collect();
    let rows = sketch.axes.rows().flat_map(|axis| [&[0.0], axis]).collect::<Vec<_>>();
    (Matrix::new(count, 1 + width, rows.concat()), squares)
}
