//! One label set's loss on some rows, in `f64`.
//!
//! A matrix here has a column for each row. It has a row for each class, or a single one for a value.

use kernels::algebra::Mat;

use super::split::Part;

pub(super) struct Loss<'a> {
    pub part: Part<'a>,
    /// The number of classes, or 1 for half the squared error.
    pub classes: usize,
    /// Each row's class or value.
    pub labels: Vec<f64>,
    pub weights: Vec<f64>,
}

impl Loss<'_> {
    /// Two classes share one output, which is the second's logit. The first's is 0.
    fn unlisted(&self) -> usize {
        usize::from(self.classes == 2)
    }

    /// The logits or the values at `point`.
    pub fn outputs(&self, point: &Mat) -> Mat {
        self.listed_in_full(self.part.outputs(point))
    }

    /// Gives a row to the class that has no output.
    pub fn listed_in_full(&self, outputs: Mat) -> Mat {
        match self.unlisted() {
            0 => outputs,
            _ => Mat::from_fn(2, outputs.ncols(), |class, row| if class == 0 { 0.0 } else { outputs[(0, row)] }),
        }
    }

    /// The `[outputs, rows]` part of `derivatives`, times the rows' weights.
    pub fn weighted(&self, derivatives: &Mat) -> Mat {
        let unlisted = self.unlisted();
        Mat::from_fn(self.classes - unlisted, self.weights.len(), |output, row| {
            self.weights[row] * derivatives[(unlisted + output, row)]
        })
    }

    /// The gradient by a point, given each row's `derivatives` by its outputs.
    pub fn gradient(&self, derivatives: &Mat) -> Mat {
        self.part.gradient(&self.weighted(derivatives))
    }

    /// The logarithms of the classes' chances. Values stay as they are.
    pub fn logs(&self, mut outputs: Mat) -> Mat {
        for row in (0..outputs.ncols()).filter(|_| self.classes > 1) {
            let logits = outputs.column_mut(row);
            let top = logits.iter().copied().fold(f64::MIN, f64::max);
            let log_total = libm::log(logits.iter().map(|logit| libm::exp(logit - top)).sum());
            logits.iter_mut().for_each(|logit| *logit = *logit - top - log_total);
        }
        outputs
    }

    /// The chances that have these `logs`, or the values.
    pub fn predictions(&self, logs: &Mat) -> Mat {
        // Smaller chances would become subnormal in `f32`, which slows the products badly.
        let chance = |class, row| libm::exp(f64::max(logs[(class, row)], -40.0));
        if self.classes == 1 { logs.clone() } else { Mat::from_fn(self.classes, logs.ncols(), chance) }
    }

    pub fn predictions_at(&self, point: &Mat) -> Mat {
        self.predictions(&self.logs(self.outputs(point)))
    }

    /// The weighted sum of the rows' losses.
    pub fn value(&self, logs: &Mat) -> f64 {
        let of_row = |(row, &label): (usize, &f64)| match self.classes {
            1 => 0.5 * (logs[(0, row)] - label).powi(2),
            _ => -logs[(label as usize, row)],
        };
        self.labels.iter().enumerate().map(of_row).zip(&self.weights).map(|(loss, weight)| loss * weight).sum()
    }

    /// What `predictions` exceed the labels by.
    pub fn residuals(&self, predictions: &Mat) -> Mat {
        Mat::from_fn(self.classes, self.labels.len(), |class, row| {
            let label = self.labels[row];
            predictions[(class, row)] - if self.classes == 1 { label } else { f64::from(label as usize == class) }
        })
    }

    /// How predictions follow `changes` of the outputs, where each class has these `shares` of its row's curvature.
    ///
    /// A softmax's shares are its chances.
    pub fn response(&self, shares: &Mat, mut changes: Mat) -> Mat {
        for row in (0..changes.ncols()).filter(|_| self.classes > 1) {
            let (shares, changes) = (shares.column(row), changes.column_mut(row));
            let moment: f64 = shares.iter().zip(&*changes).map(|(share, change)| share * change).sum();
            let mean = moment / shares.iter().sum::<f64>();
            changes.iter_mut().zip(shares).for_each(|(change, share)| *change = share * (*change - mean));
        }
        changes
    }

    /// The weighted `[outputs, rows]` diagonal of [`Self::response`].
    pub fn curvatures(&self, shares: &Mat) -> Mat {
        let totals: Vec<f64> = (0..shares.ncols()).map(|row| shares.column(row).iter().sum()).collect();
        self.weighted(&Mat::from_fn(self.classes, shares.ncols(), |class, row| match self.classes {
            1 => 1.0,
            _ => shares[(class, row)] * (1.0 - shares[(class, row)] / totals[row]),
        }))
    }
}
