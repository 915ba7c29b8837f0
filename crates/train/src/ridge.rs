//! Ridge regression. In a layer's basis the features are orthogonal, so one product solves every column and penalty.

use analysis::Values;
use kernels::{Features, Matrix, Status, runs};
use rayon::prelude::*;

use crate::convex::Path;
use crate::{Design, Fit, Probe, Workspace};

/// Each request's fits, in the order of its penalties. Every one has a label on each of `rows`, the design's rows.
pub(crate) fn fit(
    workspace: Workspace,
    design: &Design,
    rows: &[usize],
    requests: &[(&Path, &Values)],
) -> Vec<Vec<Fit>> {
    let system = System { design, features: &design.features, rows: rows.len() as f32 };
    let (capacity, mut fits) = (workspace.buffer_len(3) / rows.len(), Vec::new());
    for members in runs(0..requests.len(), capacity, |request| requests[request].1.scales.len()) {
        let members = &requests[members[0]..][..members.len()];
        let by_column = |&(path, values): &(&Path, &Values)| {
            let wanted: Vec<&[f32]> = path.target.on(rows).flatten().map(|label| values.of(label)).collect();
            Matrix::new(rows.len(), values.scales.len(), wanted.concat()).transposed().into_values()
        };
        let wanted = members.par_iter().map(by_column).collect::<Vec<_>>().concat();
        let wanted = Matrix::new(wanted.len() / rows.len(), rows.len(), wanted);
        let pulls = system.mean_gradients(&wanted);

        let firsts =
            members.iter().scan(0, |next, (_, values)| Some(std::mem::replace(next, *next + values.scales.len())));
        fits.par_extend(members.par_iter().zip(firsts.collect::<Vec<_>>()).map(|(&(path, values), first)| {
            let own = first..first + values.scales.len();
            let pulls = pulls.slice_rows(own.clone());
            let moments = own.map(|column| wanted.row(column)).map(|wanted| {
                [wanted.iter().copied().map(f64::from).sum(), dot(wanted, wanted)]
                    .map(|sum: f64| sum / rows.len() as f64)
            });
            system.fit_path(path, values, &pulls, &moments.collect::<Vec<_>>())
        }));
    }
    fits
}

struct System<'a> {
    design: &'a Design,
    features: &'a Features,
    rows: f32,
}

fn dot(a: &[f32], b: &[f32]) -> f64 {
    a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum()
}

impl System<'_> {
    /// `pulls` are Xᵀy/n, and `moments` each column's mean and mean square.
    fn fit_path(&self, path: &Path, values: &Values, pulls: &Matrix, moments: &[[f64; 2]]) -> Vec<Fit> {
        let columns = moments.len();
        let mut weights = Matrix::zeros(columns, pulls.shape()[1]);
        let fit = |&l2: &f64| {
            let (iterations, status) = if self.design.is_exact() {
                weights = self.divided(pulls, l2 as f32);
                (0, Status::Converged)
            } else {
                self.iterate(&mut weights, pulls, l2 as f32, path)
            };
            // At the optimum the mean squared error and twice the penalty add up to yᵀy/n − wᵀXᵀy/n.
            let (mut objective, mut explained) = (0.0, 0.0);
            for (column, (weights, pulls)) in weights.rows().zip(pulls.rows()).enumerate() {
                let [mean, square] = moments[column];
                let left = (square - dot(weights, pulls)).max(0.0);
                objective += 0.5 * left * values.scales[column].powi(2);
                let error = (left - l2 * dot(&weights[1..], &weights[1..])).max(0.0);
                explained += 1.0 - error / (square - mean * mean);
            }
            let probe = Probe::linear(self.design.restore(&weights.rows().collect::<Vec<_>>()));
            let headline = Some(explained / columns as f64).filter(|score| score.is_finite());
            Fit { probe, objective: Some(objective), headline, iterations, status }
        };
        path.l2.iter().map(fit).collect()
    }

    /// `Xᵀ · residuals / n` for each row of `residuals`.
    fn mean_gradients(&self, residuals: &Matrix) -> Matrix {
        let mut gradients = self.features.values.gradients(residuals);
        gradients.rows_mut().flatten().for_each(|gradient| *gradient /= self.rows);
        gradients
    }

    /// `pulls` over the diagonal of the Hessian.
    fn divided(&self, pulls: &Matrix, l2: f32) -> Matrix {
        let [columns, width] = pulls.shape();
        Matrix::from_fn(columns, width, |column, at| {
            pulls.row(column)[at] / (self.features.mean_squares[at] + penalty_at(at, l2))
        })
    }

    /// Conjugate gradients from `weights`, for each column apart, until the gap is within the tolerance of the gain.
    fn iterate(&self, weights: &mut Matrix, pulls: &Matrix, l2: f32, path: &Path) -> (u32, Status) {
        let ([columns, width], grid) = (pulls.shape(), path.target.grid);
        let combine = |a: &Matrix, factors: &[f32], b: &Matrix| {
            Matrix::from_fn(columns, width, |column, at| a.row(column)[at] + factors[column] * b.row(column)[at])
        };
        let dots = |a: &Matrix, b: &Matrix| a.rows().zip(b.rows()).map(|(a, b)| dot(a, b)).collect::<Vec<_>>();
        let ratios = |a: &[f64], b: &[f64], sign: f64| {
            a.iter().zip(b).map(|(a, &b)| if b > 0.0 { (sign * a / b) as f32 } else { 0.0 }).collect::<Vec<_>>()
        };
        let curve = |vectors: &Matrix| {
            let bent = self.mean_gradients(&self.features.values.outputs(vectors));
            Matrix::from_fn(columns, width, |column, at| {
                bent.row(column)[at] + penalty_at(at, l2) * vectors.row(column)[at]
            })
        };

        let mut residuals = combine(pulls, &vec![-1.0; columns], &curve(weights));
        let (mut directions, mut sizes) = (Matrix::zeros(columns, width), vec![0.0; columns]);
        for iteration in 0..grid.max_iterations {
            let scaled = self.divided(&residuals, l2);
            let new_sizes = dots(&residuals, &scaled);
            // The curvature is at least the penalty, which bounds the gap. Rounding hides any weaker one.
            let bounds = dots(&residuals, &residuals).into_iter().map(|square| square / f64::from(l2).max(1e-4));
            if bounds.zip(dots(weights, pulls)).all(|(bound, gain)| bound <= (grid.tolerance * gain).max(1e-12)) {
                return (iteration, Status::Converged);
            }
            directions = combine(&scaled, &ratios(&new_sizes, &sizes, 1.0), &directions);
            sizes = new_sizes;
            let bent = curve(&directions);
            let curvatures = dots(&directions, &bent);
            *weights = combine(weights, &ratios(&sizes, &curvatures, 1.0), &directions);
            residuals = combine(&residuals, &ratios(&sizes, &curvatures, -1.0), &bent);
        }
        (grid.max_iterations, Status::MaxIterations)
    }
}

/// The intercept comes first, and is not penalised.
fn penalty_at(feature: usize, l2: f32) -> f32 {
    if feature == 0 { 0.0 } else { l2 }
}
