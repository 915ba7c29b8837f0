//! One label set as the solver takes it, and the way back from its weights to a fit.

use analysis::{LabelSpace, Values};
use kernels::newton::{Ending, Labels, Limits, Loss, Penalty, Solver, Weights};
use kernels::{Columns, Matrix, Status};

use crate::fitted::fit::{trivial_fit, untrained};
use crate::input::class_counts::{ClassCounts, intercepts};
use crate::input::target::RowWeights;
use crate::{Dense, Fit, Probe, Setting, Target};

pub(super) struct Problem<'a> {
    pub target: Target<'a>,
    rows: &'a [usize],
    weights: RowWeights<'a>,
    pub kind: Kind<'a>,
}

pub(super) enum Kind<'a> {
    Classes(ClassCounts),
    Values(&'a Values),
}

/// Values are fitted in units of the widest column's deviation, so that the penalty weighs all in their own units.
fn unit(values: &Values) -> f64 {
    values.scales.iter().copied().fold(0.0, f64::max)
}

fn normalized(mut weights: Vec<f32>) -> Vec<f32> {
    let total: f64 = weights.iter().copied().map(f64::from).sum();
    weights.iter_mut().for_each(|weight| *weight = (f64::from(*weight) / total) as f32);
    weights
}

impl<'a> Problem<'a> {
    pub fn new(target: Target<'a>, rows: &'a [usize], weights: RowWeights<'a>) -> Self {
        let kind = match target.space {
            &LabelSpace::Classes { count, balance } => Kind::Classes(ClassCounts::new(target.on(rows), count, balance)),
            LabelSpace::Tags(_) | LabelSpace::Trees(_) => crate::input::target::never_routed(),
            LabelSpace::Values(values) => Kind::Values(values),
        };
        Self { target, rows, weights, kind }
    }

    /// The fit that reads nothing, if the training rows have too few labels for any other.
    pub fn trivial_fit(&self) -> Option<Fit> {
        let mut fit = match &self.kind {
            Kind::Classes(class_counts) if class_counts.present.len() < 2 => trivial_fit(class_counts, 1),
            Kind::Values(_) if self.target.on(self.rows).all(|label| label.is_none()) => {
                untrained(self.target.space, 1)
            }
            _ => return None,
        };
        fit.probe.features = Some([0].into());
        Some(fit)
    }

    /// Each row's share of the labelled rows. Classes are not balanced here.
    pub fn row_weights(&self) -> Vec<f32> {
        normalized(self.rows.iter().map(|&row| self.target.labels[row].map_or(0.0, |_| self.weights.of(row))).collect())
    }

    /// Each row's class among those that are present, or its values.
    pub fn labels(&self) -> Labels {
        match &self.kind {
            Kind::Classes(class_counts) => {
                let mut codes = vec![0; class_counts.counts.len()];
                class_counts.present.iter().zip(0..).for_each(|(&class, code)| codes[class] = code);
                Labels::Classes(self.target.on(self.rows).map(|label| codes[label.unwrap_or(0) as usize]).collect())
            }
            Kind::Values(values) => {
                let sizes: Vec<f32> = values.scales.iter().map(|scale| (scale / unit(values)) as f32).collect();
                Labels::Values(Matrix::from_fn(sizes.len(), self.rows.len(), |column, row| {
                    self.target.labels[self.rows[row]].map_or(0.0, |label| values.of(label)[column] * sizes[column])
                }))
            }
        }
    }

    /// The solver at the best model without weights.
    pub fn solver<'b>(&self, columns: &'b Columns) -> Solver<'b> {
        let (loss, intercepts) = self.loss();
        Solver::new(columns, loss, &intercepts)
    }

    /// Returns the problem's loss, and the intercepts of the best model without weights.
    pub fn loss(&self) -> (Loss, Vec<f32>) {
        let labels = self.labels();
        let mut row_weights = self.row_weights();
        let start = match (&labels, &self.kind) {
            (Labels::Classes(codes), Kind::Classes(class_counts)) => {
                let of_class = |code: u32| {
                    (class_counts.row_weights[class_counts.present[code as usize]] * class_counts.rows() as f64) as f32
                };
                row_weights =
                    normalized(row_weights.iter().zip(codes).map(|(weight, &code)| weight * of_class(code)).collect());
                let mut shares = vec![0.0; class_counts.present.len()];
                codes.iter().zip(&row_weights).for_each(|(&code, &weight)| shares[code as usize] += f64::from(weight));
                intercepts(&shares)
            }
            (Labels::Values(values), _) => values.rows().map(|row| weighted_sum(row, &row_weights) as f32).collect(),
            (Labels::Classes(_), Kind::Values(_)) => Vec::new(),
        };
        (Loss::new(labels, row_weights), start)
    }

    pub fn penalty(&self, setting: &Setting) -> Penalty {
        let l1 = setting.sparsity.l1().unwrap_or(0.0);
        let unit = if let Kind::Values(values) = self.kind { unit(values) } else { 1.0 };
        Penalty { l1: l1 / unit, l2: setting.l2.unwrap_or(0.0) }
    }

    pub fn limits(&self) -> Limits {
        Limits { tolerance: self.target.grid.tolerance, max_iterations: self.target.grid.max_iterations }
    }

    /// The fit that `solver` has reached, which reads the columns `chosen` in that order.
    pub fn fit(&self, solver: &mut Solver, chosen: &[u32], penalty: Penalty, ending: Ending) -> Fit {
        let Weights { features, weight, bias } = solver.weights(chosen);
        let mut layer = Dense { weight, bias };
        let (objective, primary) = match &self.kind {
            Kind::Classes(class_counts) => {
                layer = class_counts.expand(features.len(), Some(layer));
                (solver.objective(penalty), solver.correct() / class_counts.rows() as f64)
            }
            Kind::Values(values) => {
                for ((weights, bias), scale) in layer.weight.rows_mut().zip(&mut layer.bias).zip(&values.scales) {
                    weights.iter_mut().chain([bias]).for_each(|value| *value *= (unit(values) / scale) as f32);
                }
                (solver.objective(penalty) * unit(values).powi(2), solver.explained())
            }
        };
        Fit {
            probe: Probe { features: Some(features.into()), ..Probe::linear(layer) },
            objective: Some(objective),
            primary: Some(primary).filter(|score| score.is_finite()),
            iterations: solver.take_iterations(),
            pacing: None,
            status: match ending {
                Ending::Converged => Status::Converged,
                Ending::Stalled => Status::Stalled,
                Ending::MaxIterations => Status::MaxIterations,
            },
        }
    }
}

pub(super) fn weighted_sum(values: &[f32], weights: &[f32]) -> f64 {
    values.iter().zip(weights).map(|(&value, &weight)| f64::from(value) * f64::from(weight)).sum()
}
