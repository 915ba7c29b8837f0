//! An independent solver to hold the real one to: dense Newton steps in `f64`.

use analysis::LabelSpace;
use burnprobe_train::{Fit, Target};
use kernels::Matrix;
use kernels::algebra::{Cholesky, Mat};

/// The objective over the classes that have training rows. Parameters are `[outputs, width + 1]`, intercepts last.
pub struct Objective {
    rows: Vec<(Vec<f64>, usize, f64)>,
    shares: Vec<f64>,
    l2: f64,
}

impl Objective {
    pub fn new(x: &Matrix, target: &Target, l2: f64) -> Self {
        let &LabelSpace::Classes { count: classes, balance } = target.space else { unreachable!() };
        let count = |class: u32| target.labels.iter().filter(|&&label| label == Some(class)).count() as f64;
        let present: Vec<u32> = (0..classes as u32).filter(|&class| count(class) > 0.0).collect();
        let total = target.labels.iter().flatten().count() as f64;
        let share = |class| if balance { 1.0 / present.len() as f64 } else { count(class) / total };
        let rows = x.rows().zip(target.labels).filter_map(|(row, &label)| {
            let features = row.iter().map(|&value| f64::from(value)).chain([1.0]).collect();
            Some((features, present.binary_search(&label?).unwrap(), share(label?) / count(label?)))
        });
        Self { rows: rows.collect(), shares: present.iter().map(|&class| share(class)).collect(), l2 }
    }

    /// The objective of the best intercept-only model.
    pub fn prior(&self) -> f64 {
        -self.shares.iter().map(|share| share * share.ln()).sum::<f64>()
    }

    pub fn minimum(&self) -> f64 {
        let outputs = kernels::outputs(self.shares.len());
        let mut parameters = vec![0.0; outputs * self.rows[0].0.len()];
        for _ in 0..500 {
            let (value, gradient, hessian) = self.evaluate(&parameters);
            let step = Cholesky::new(&hessian).unwrap().solve(gradient.clone());
            if (gradient.transposed() * &step)[(0, 0)] < 1e-13 {
                return value;
            }
            let moved = |length: f64| -> Vec<f64> {
                parameters.iter().zip(step.column(0)).map(|(value, step)| value - length * step).collect()
            };
            let mut trials = (0..50).map(|halvings| moved(0.5f64.powi(halvings)));
            parameters = trials.find(|trial| self.evaluate(trial).0 <= value).unwrap();
        }
        panic!("the reference did not converge");
    }

    fn evaluate(&self, parameters: &[f64]) -> (f64, Mat, Mat) {
        let (size, width) = (parameters.len(), self.rows[0].0.len());
        let (mut value, mut gradient, mut hessian) = (0.0, Mat::zeros(size, 1), Mat::zeros(size, size));
        for (features, class, weight) in &self.rows {
            let logs =
                log_softmax(parameters.chunks(width).map(|row| row.iter().zip(features).map(|(w, x)| w * x).sum()));
            let chances: Vec<f64> = logs.iter().map(|log| log.exp()).collect();
            value -= weight * logs[*class];
            let class_of = |index: usize| if size == width { 1 } else { index / width };
            for i in 0..size {
                let (chance, x) = (chances[class_of(i)], weight * features[i % width]);
                gradient[(i, 0)] += x * (chance - f64::from(class_of(i) == *class));
                for j in 0..=i {
                    let same = f64::from(class_of(i) == class_of(j));
                    hessian[(i, j)] += x * features[j % width] * chance * (same - chances[class_of(j)]);
                }
            }
        }
        for (i, parameter) in parameters.iter().enumerate() {
            let l2 = if i % width == width - 1 { 0.0 } else { self.l2 };
            value += l2 / 2.0 * parameter * parameter;
            gradient[(i, 0)] += l2 * parameter;
            // Softmax ignores a shift of all logits, so the Hessian needs a nudge.
            hessian[(i, i)] += l2 + 1e-9;
        }
        (value, gradient, hessian)
    }

    /// The objective and the number of correct rows of `fit`, which covers all of the task's classes.
    pub fn of_fit(&self, target: &Target, fit: &Fit) -> (f64, usize) {
        let layer = &fit.probe.layers[0];
        let mut value = self.l2 / 2.0 * layer.weight.values().iter().map(|&w| f64::from(w).powi(2)).sum::<f64>();
        let mut correct = 0;
        for ((features, _, weight), &class) in self.rows.iter().zip(target.labels.iter().flatten()) {
            let logit = |(row, &bias): (&[f32], &f32)| {
                f64::from(bias) + row.iter().zip(features).map(|(&w, x)| f64::from(w) * x).sum::<f64>()
            };
            let logs = log_softmax(layer.weight.rows().zip(&layer.bias).map(logit));
            value -= weight * logs[class as usize];
            correct += usize::from(logs.iter().all(|&log| log <= logs[class as usize]));
        }
        (value, correct)
    }
}

fn log_softmax(logits: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut logits: Vec<f64> = logits.collect();
    if logits.len() == 1 {
        logits.insert(0, 0.0);
    }
    let top = logits.iter().copied().fold(f64::MIN, f64::max);
    let total: f64 = logits.iter().map(|logit| (logit - top).exp()).sum();
    logits.iter().map(|logit| logit - top - total.ln()).collect()
}
