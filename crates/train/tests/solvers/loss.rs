//! The built-in losses against their definitions in `f64`.

use burn::tensor::{Device, Tensor, TensorData};
use probe_core::Targets;

/// The loss of one row, and its gradient.
fn loss_of(kind: fn(Tensor<3>) -> Targets, outputs: &[f32], wanted: &[f32]) -> (f64, Vec<f64>) {
    let column =
        |values: &[f32]| Tensor::from_data(TensorData::new(values.to_vec(), [1, values.len(), 1]), &Device::flex());
    let read = |tensor: Tensor<3>| Vec::from_iter(tensor.into_data().iter::<f32>().map(f64::from));
    let outputs = column(outputs).autodiff().require_grad();
    let loss = kind(column(wanted)).loss(outputs.clone());
    let gradient = outputs.grad(&loss.backward()).unwrap();
    (read(loss)[0], read(gradient))
}

#[track_caller]
fn assert_close(found: f64, expected: f64) {
    assert!((found - expected).abs() <= 1e-5 * expected.abs() + 1e-30, "{found:e} is not {expected:e}");
}

#[test]
fn cross_entropy_keeps_its_digits_however_sure_or_wrong_a_row_is() {
    for logits in
        [&[0.0, 0.0, 0.0][..], &[0.3, -1.0, 2.0], &[25.0, 0.0, 1.0], &[-300.0, 200.0, 0.0], &[0.0], &[-25.0], &[90.0]]
    {
        // The label is the first class, which a lone logit stands against.
        let is_lone = logits.len() == 1;
        let rivals = if is_lone { logits } else { &logits[1..] };
        let label = if is_lone { 0.0 } else { f64::from(logits[0]) };
        let odds = Vec::from_iter(rivals.iter().map(|&rival| (f64::from(rival) - label).exp()));
        let total: f64 = odds.iter().sum();

        let (loss, gradient) = loss_of(Targets::Classes, logits, if is_lone { &[0.0] } else { &[1.0, 0.0, 0.0] });
        assert_close(loss, total.ln_1p());
        let expected = (!is_lone).then_some(-total).into_iter().chain(odds);
        gradient.into_iter().zip(expected).for_each(|(found, odds)| assert_close(found, odds / (1.0 + total)));
    }
}

#[test]
fn values_cost_half_their_squared_error() {
    assert_eq!(loss_of(Targets::Values, &[1.0, 5.0], &[2.0, 2.0]), (5.0, vec![-1.0, 3.0]));
}
