//! What to fit, and its translation to and from the classes that the training rows have.

use kernels::{Matrix, Problem, outputs};

/// The logit of a class without training rows. Its best value is −∞; this keeps held-out losses finite and moves the
/// objective by less than 1e-8 a class.
const ABSENT_LOGIT: f32 = -20.0;

/// The penalties to fit one label set at, and when to stop.
#[derive(Clone, Debug)]
pub struct PenaltyPath {
    /// At least one, strongest first: each fit starts from the one before.
    pub l2: Vec<f64>,
    /// The gap to the optimum that counts as converged, relative to the smaller of the objective and its gain over
    /// the intercept-only model.
    pub tolerance: f64,
    /// The most iterations at one penalty.
    pub max_iterations: u32,
}

/// One label set to fit.
#[derive(Clone, Debug)]
pub struct Target<'a> {
    /// The class of each training row, or `None` to leave the row out. At least one row has a class.
    pub labels: &'a [Option<u16>],
    /// How many classes the task has, whether or not these rows show them all.
    pub classes: usize,
    /// Whether each class gets the same total weight.
    pub balance: bool,
    /// The penalties.
    pub path: &'a PenaltyPath,
}

/// How many training rows each class has.
pub(crate) struct Census {
    counts: Vec<usize>,
    /// The classes that have rows: the only ones that the solver sees.
    pub present: Vec<usize>,
}

impl Census {
    pub fn of(target: &Target) -> Self {
        let mut counts = vec![0; target.classes];
        target.labels.iter().flatten().for_each(|&class| counts[usize::from(class)] += 1);
        Self { present: (0..target.classes).filter(|&class| counts[class] > 0).collect(), counts }
    }

    pub fn rows(&self) -> usize {
        self.counts.iter().sum()
    }

    /// The problem over the present classes, starting from their intercept-only model. Needs at least two.
    pub fn problem(&self, target: &Target, features: usize) -> Problem {
        let (classes, rows) = (self.present.len(), self.rows() as f64);
        let share =
            |&class: &usize| if target.balance { 1.0 / classes as f64 } else { self.counts[class] as f64 / rows };
        let shares: Vec<f64> = self.present.iter().map(share).collect();

        let mut code_and_weight = vec![(0, 0.0); target.classes];
        for (code, &class) in self.present.iter().enumerate() {
            code_and_weight[class] = (code as u32, (shares[code] / self.counts[class] as f64) as f32);
        }
        let of_row = |label: &Option<u16>| label.map_or((0, 0.0), |class| code_and_weight[usize::from(class)]);
        let (labels, row_weights) = target.labels.iter().map(of_row).unzip();

        let mean_log = shares.iter().map(|share| share.ln()).sum::<f64>() / classes as f64;
        let intercept = |output: usize| match shares[..] {
            [first, second] => (second / first).ln(),
            _ => shares[output].ln() - mean_log,
        };
        let start = |output, feature| if feature == 0 { intercept(output) as f32 } else { 0.0 };
        Problem {
            labels,
            row_weights,
            classes,
            start: Matrix::from_fn(outputs(classes), features, start),
            prior_loss: -shares.iter().map(|share| share * share.ln()).sum::<f64>() as f32,
            penalties: target.path.l2.iter().map(|&l2| l2 as f32).collect(),
            tolerance: target.path.tolerance as f32,
            max_iterations: target.path.max_iterations,
        }
    }

    /// Weights and biases for all of the task's classes, from the solver's `(weights, bias)` of each output.
    pub fn expand<'a>(&self, width: usize, fitted: impl Iterator<Item = (&'a [f32], f32)>) -> (Matrix, Vec<f32>) {
        let classes = self.counts.len();
        let mut weight = Matrix::zeros(outputs(classes), width);
        let mut bias = vec![0.0; outputs(classes)];
        let mut rows: Vec<_> = weight.rows_mut().collect();
        let places = match (classes, &self.present[..]) {
            (2, [only]) => {
                bias[0] = if *only == 0 { ABSENT_LOGIT } else { -ABSENT_LOGIT };
                &[][..]
            }
            (2, _) => &[0][..],
            (_, present) => {
                (0..classes).filter(|&class| self.counts[class] == 0).for_each(|class| bias[class] = ABSENT_LOGIT);
                // A lone logit belongs to the second class, against 0 for the first.
                if present.len() == 2 { &present[1..] } else { present }
            }
        };
        for (&place, (weights, intercept)) in places.iter().zip(fitted) {
            rows[place].copy_from_slice(weights);
            bias[place] = intercept;
        }
        (weight, bias)
    }
}
