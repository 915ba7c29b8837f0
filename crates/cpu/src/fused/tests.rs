//! The fused passes against a plain softmax in f64.

use super::Tile;
use crate::Matrix;
use crate::simd::vectorized;

/// A multiple of no vector width.
const ROWS: usize = 101;
const STEP: f32 = 0.5;

/// One row's value for each class. With one output, the first class has 0.
fn by_class(values: &Matrix, row: usize) -> Vec<f64> {
    let first = (values.shape()[0] == 1).then_some(0.0);
    first.into_iter().chain(values.rows().map(|output| f64::from(output[row]))).collect()
}

fn assert_close(name: &str, found: f32, exact: f64) {
    assert!((f64::from(found) - exact).abs() < 2e-6 * (1.0 + exact.abs()), "{name}: {found} is not {exact}");
}

#[test]
fn derivatives_loss_and_residuals_match_f64() {
    // The wide spreads give logits where a softmax in f32 overflows unless it is shifted.
    for (classes, outputs, spread) in [(2, 1, 2.0), (3, 3, 2.0), (17, 17, 4.0), (2, 1, 200.0), (5, 5, 200.0)] {
        // Multiples of 1/64, so that the step itself is exact.
        let wavy = |phase: usize, size: f32| {
            let entry = |output, row| (64.0 * size * ((phase + 31 * output + 17 * row) as f32).sin()).round() / 64.0;
            Matrix::from_fn(outputs, ROWS, entry)
        };
        let (start, changes) = (wavy(1, spread), wavy(5, 1.0));
        let labels: Vec<u32> = (0..ROWS as u32).map(|row| row * 7 % classes).collect();
        let row_weights: Vec<f32> = (0..ROWS).map(|row| (row % 4) as f32 / ROWS as f32).collect();

        let (mut logits, mut work) = (start.clone(), changes.clone());
        let mut tile = Tile {
            labels: &labels,
            row_weights: &row_weights,
            logits: logits.rows_mut().collect(),
            work: work.rows_mut().collect(),
        };
        let (derivatives, sums) = vectorized(
            #[inline(always)]
            || (tile.derivatives(STEP), tile.step(STEP)),
        );

        let [mut loss, mut slope, mut curvature, mut correct] = [0.0; 4];
        let mut curvatures = vec![0.0; classes as usize];
        for row in 0..ROWS {
            let (label, weight, change) = (labels[row] as usize, f64::from(row_weights[row]), by_class(&changes, row));
            let moved: Vec<f64> =
                by_class(&start, row).iter().zip(&change).map(|(logit, by)| logit + f64::from(STEP) * by).collect();
            assert_eq!(by_class(&logits, row), moved);
            let total: f64 = moved.iter().map(|logit| logit.exp()).sum();
            let chances: Vec<f64> = moved.iter().map(|logit| logit.exp() / total).collect();
            let moment = |power| chances.iter().zip(&change).map(|(chance, by)| chance * by.powi(power)).sum::<f64>();

            loss -= weight * chances[label].ln();
            slope += weight * (moment(1) - change[label]);
            curvature += weight * (moment(2) - moment(1).powi(2));
            let best = chances.iter().position(|chance| chances.iter().all(|other| chance >= other));
            correct += f64::from(weight > 0.0 && best == Some(label));
            for (class, residuals) in (classes as usize - outputs..).zip(work.rows()) {
                assert_close("residual", residuals[row], weight * (chances[class] - f64::from(class == label)));
                curvatures[class] += weight * chances[class] * (1.0 - chances[class]);
            }
        }
        assert_close("loss", sums.loss, loss);
        assert_close("slope", derivatives[0], slope);
        assert_close("curvature", derivatives[1], curvature);
        assert_eq!((f64::from(sums.correct), sums.curvatures.len()), (correct, outputs));
        for (&found, &exact) in sums.curvatures.iter().zip(&curvatures[classes as usize - outputs..]) {
            assert_close("an output's curvature", found, exact);
        }
    }
}
