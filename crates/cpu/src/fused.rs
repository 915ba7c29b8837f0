//! The passes over the logits, on tiles of rows that stay in cache. Vectors run along the rows.

use crate::simd::{dot, exp, ln_1p, max, sum};

#[cfg(test)]
mod tests;

/// The most rows in a tile.
pub const TILE: usize = 512;

/// Some rows of one problem. `logits` and `work` have a slice for each output.
pub struct Tile<'a> {
    /// Each row's class.
    pub labels: &'a [u32],
    /// A weight of 0 leaves the row out.
    pub row_weights: &'a [f32],
    /// Two classes share one, which is the second's.
    pub logits: Vec<&'a mut [f32]>,
    /// How the logits change along the direction, until [`Tile::step`] leaves the residuals here.
    pub work: Vec<&'a mut [f32]>,
}

/// A tile's share of the sums over rows.
pub struct StepSums {
    /// `Σ row_weight · cross-entropy`
    pub loss: f32,
    /// How many rows of nonzero weight are classified rightly.
    pub correct: f32,
    /// `Σ row_weight · p(1 − p)` for each output.
    pub curvatures: Vec<f32>,
}

impl Tile<'_> {
    /// The first and second derivative of the loss along the direction, at `step`.
    #[inline(always)]
    pub fn derivatives(&self, step: f32) -> [f32; 2] {
        let (labels, rows) = (self.labels, self.labels.len());
        let mut scratch = [[0.0; TILE]; 5];
        let [slopes, curvatures, tops, totals, label_changes] = scratch.each_mut().map(|buffer| &mut buffer[..rows]);

        if let ([logits], [changes]) = (&self.logits[..], &self.work[..]) {
            let (logits, changes) = (&logits[..rows], &changes[..rows]);
            for row in 0..rows {
                let sign = wrong_sign(labels[row]);
                let (wrong, right, _) = two_class_odds(sign * (logits[row] + step * changes[row]));
                slopes[row] = sign * wrong * changes[row];
                curvatures[row] = wrong * right * changes[row] * changes[row];
            }
            return [dot(slopes, self.row_weights), dot(curvatures, self.row_weights)];
        }

        tops.fill(f32::MIN);
        for (class, (logits, changes)) in (0..).zip(self.logits.iter().zip(&self.work)) {
            let (logits, changes) = (&logits[..rows], &changes[..rows]);
            for row in 0..rows {
                tops[row] = max(tops[row], logits[row] + step * changes[row]);
                label_changes[row] += only_if(labels[row] == class, changes[row]);
            }
        }
        for (logits, changes) in self.logits.iter().zip(&self.work) {
            let (logits, changes) = (&logits[..rows], &changes[..rows]);
            for row in 0..rows {
                let odds = exp(logits[row] + step * changes[row] - tops[row]);
                // Measured from the row's own class, nothing cancels when that class is nearly certain.
                let change = changes[row] - label_changes[row];
                totals[row] += odds;
                slopes[row] += odds * change;
                curvatures[row] += odds * change * change;
            }
        }
        for row in 0..rows {
            slopes[row] /= totals[row];
            curvatures[row] = curvatures[row] / totals[row] - slopes[row] * slopes[row];
        }
        [dot(slopes, self.row_weights), dot(curvatures, self.row_weights)]
    }

    /// Moves the logits by `step`, and leaves `row_weight · (p − y)` in `work`.
    #[inline(always)]
    pub fn step(&mut self, step: f32) -> StepSums {
        if self.logits.len() == 1 { self.two_class_step(step) } else { self.softmax_step(step) }
    }

    #[inline(always)]
    fn two_class_step(&mut self, step: f32) -> StepSums {
        let (labels, rows) = (self.labels, self.labels.len());
        let (weights, logits, work) =
            (&self.row_weights[..rows], &mut self.logits[0][..rows], &mut self.work[0][..rows]);
        let mut scratch = [[0.0; TILE]; 3];
        let [losses, hits, curvatures] = scratch.each_mut().map(|buffer| &mut buffer[..rows]);
        for row in 0..rows {
            let (logit, sign) = (logits[row] + step * work[row], wrong_sign(labels[row]));
            let (wrong, right, odds) = two_class_odds(sign * logit);
            logits[row] = logit;
            work[row] = weights[row] * sign * wrong;
            losses[row] = max(sign * logit, 0.0) + ln_1p(odds);
            hits[row] = only_if((weights[row] > 0.0) & ((logit > 0.0) == (labels[row] == 1)), 1.0);
            curvatures[row] = wrong * right;
        }
        StepSums { loss: dot(losses, weights), correct: sum(hits), curvatures: vec![dot(curvatures, weights)] }
    }

    #[inline(always)]
    fn softmax_step(&mut self, step: f32) -> StepSums {
        let (labels, rows) = (self.labels, self.labels.len());
        let weights = &self.row_weights[..rows];
        let mut scratch = [[0.0; TILE]; 6];
        let [tops, label_logits, rivals, shares, hits, terms] = scratch.each_mut().map(|buffer| &mut buffer[..rows]);

        tops.fill(f32::MIN);
        for (class, (logits, changes)) in (0..).zip(self.logits.iter_mut().zip(&self.work)) {
            let (logits, changes) = (&mut logits[..rows], &changes[..rows]);
            for row in 0..rows {
                let (logit, is_label) = (logits[row] + step * changes[row], labels[row] == class);
                let hit = hits[row];
                logits[row] = logit;
                hits[row] = if logit > tops[row] { only_if(is_label & (weights[row] > 0.0), 1.0) } else { hit };
                tops[row] = max(tops[row], logit);
                label_logits[row] += only_if(is_label, logit);
            }
        }
        // The other classes are summed apart from the row's own, so that 1 − p keeps its digits.
        for (class, (logits, odds)) in (0..).zip(self.logits.iter().zip(&mut self.work)) {
            let (logits, odds) = (&logits[..rows], &mut odds[..rows]);
            for row in 0..rows {
                odds[row] = only_if(labels[row] != class, exp(logits[row] - tops[row]));
                rivals[row] += odds[row];
            }
        }
        for row in 0..rows {
            let shortfall = tops[row] - label_logits[row];
            let label_odds = exp(-shortfall);
            shares[row] = 1.0 / (label_odds + rivals[row]);
            terms[row] = shortfall + ln_1p(rivals[row] + (label_odds - 1.0));
        }
        let loss = dot(terms, weights);

        let mut curvatures = Vec::with_capacity(self.work.len());
        for (class, work) in (0..).zip(&mut self.work) {
            let work = &mut work[..rows];
            for row in 0..rows {
                let error = (work[row] - only_if(labels[row] == class, rivals[row])) * shares[row];
                work[row] = weights[row] * error;
                terms[row] = error.abs() * max(1.0 - error.abs(), 0.0);
            }
            curvatures.push(dot(terms, weights));
        }
        StepSums { loss, correct: sum(hits), curvatures }
    }
}

#[inline(always)]
fn only_if(condition: bool, value: f32) -> f32 {
    if condition { value } else { 0.0 }
}

/// Turns the logit of the second class into the logit of the class that `label` is not.
#[inline(always)]
fn wrong_sign(label: u32) -> f32 {
    if label == 0 { 1.0 } else { -1.0 }
}

/// From the wrong class's logit: the chance of the wrong class, of the right one, and the smaller odds.
#[inline(always)]
fn two_class_odds(wrong_logit: f32) -> (f32, f32, f32) {
    let odds = exp(-wrong_logit.abs());
    let likely = 1.0 / (1.0 + odds);
    if wrong_logit > 0.0 { (likely, odds * likely, odds) } else { (odds * likely, likely, odds) }
}
