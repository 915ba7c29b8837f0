//! From logits to accuracy and loss.

/// Whether `logits` pick `class`, and their cross-entropy in nats.
///
/// A single logit is that of the second of two classes. A tie goes to the earlier class.
pub fn predict(logits: &[f32], class: usize) -> (bool, f64) {
    let pair;
    let logits = match *logits {
        [second] => {
            pair = [0.0, second];
            &pair
        }
        _ => logits,
    };
    let best = (1..logits.len()).fold(0, |best, next| if logits[next] > logits[best] { next } else { best });
    let below_best = |other: usize| f64::from(logits[other]) - f64::from(logits[best]);
    let rivals: f64 = (0..logits.len()).filter(|&other| other != best).map(|other| below_best(other).exp()).sum();
    (best == class, rivals.ln_1p() - below_best(class))
}

/// A probe's totals over some rows.
#[derive(Clone, Copy, Debug, Default)]
pub struct Score {
    rows: usize,
    correct: usize,
    loss: f64,
}

impl Score {
    /// Counts one result of [`predict`].
    pub fn count(&mut self, (is_correct, loss): (bool, f64)) {
        self.merge(Self { rows: 1, correct: is_correct.into(), loss });
    }

    /// Adds the totals over other rows.
    pub fn merge(&mut self, other: Self) {
        self.rows += other.rows;
        self.correct += other.correct;
        self.loss += other.loss;
    }

    /// The share of rows that are right. `None` without rows, or if the logits were not finite.
    pub fn accuracy(self) -> Option<f64> {
        self.loss().map(|_| self.correct as f64 / self.rows as f64)
    }

    /// The mean cross-entropy. `None` without rows, or if the logits were not finite.
    pub fn loss(self) -> Option<f64> {
        Some(self.loss / self.rows as f64).filter(|loss| loss.is_finite())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn losses_match_their_closed_forms() {
        let logits = [1f32.ln(), 2f32.ln(), 5f32.ln()];
        for (logits, class, correct, loss) in [
            (&logits[..], 2, true, -(5.0f64 / 8.0).ln()),
            (&logits[..], 0, false, 8f64.ln()),
            (&[3f32.ln()][..], 0, false, 4f64.ln()),
            (&[0.0][..], 0, true, 2f64.ln()),
            (&[1000.0][..], 0, false, 1000.0),
            (&[50.0][..], 1, true, (-50f64).exp()),
        ] {
            let found = predict(logits, class);
            assert!(found.0 == correct && (found.1 / loss - 1.0).abs() < 1e-6, "{logits:?}: {found:?}");
        }
    }

    #[test]
    fn a_score_without_rows_or_with_nan_is_undefined() {
        let mut score = Score::default();
        assert_eq!(score.accuracy(), None);
        score.count(predict(&[f32::NAN], 0));
        assert_eq!((score.accuracy(), score.loss()), (None, None));
    }
}
