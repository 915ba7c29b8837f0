//! Modules that the trainer takes as they are written: with a loss of their own, or on every token.

use burn::module::Module;
use burn::tensor::activation::relu;
use burn::tensor::{Tensor, TensorData};
use burnprobe_train::trainer::{Dataset, Hyperparameters, Inputs, LabelSet, Trainer};
use kernels::{Device, Matrix};
use probe_core::{AttentionConfig, LinearConfig, LinearProbes, MultiMaxConfig, ProbeConfig, Probes, Start, Targets};

use crate::samples::*;

fn hyperparameters(steps: u32) -> Hyperparameters {
    let mut hyperparameters = Hyperparameters::default();
    hyperparameters.learning_rate = Some(0.05);
    hyperparameters.max_iterations = Some(steps);
    hyperparameters
}

fn tensor(x: Matrix, trainer: &Trainer) -> Tensor<2> {
    let shape = x.shape();
    Tensor::from_data(TensorData::new(x.into_values(), shape), trainer.device())
}

/// A linear probe whose loss is least where nine values in ten lie below its output.
#[derive(Module, Debug)]
struct UpperDecile {
    readout: LinearProbes,
}

impl Probes for UpperDecile {
    fn forward_columns(&self, activations: Tensor<3>) -> Tensor<3> {
        self.readout.forward_columns(activations)
    }

    fn take(&self, index: usize) -> Self {
        Self { readout: self.readout.take(index) }
    }

    fn loss(&self, outputs: Tensor<3>, targets: &Targets) -> Tensor<3> {
        let excess = targets.tensor() - outputs;
        (relu(excess.clone()) * 0.9 + relu(-excess) * 0.1).sum_dim(1)
    }
}

struct UpperDecileConfig;

impl ProbeConfig for UpperDecileConfig {
    type Probes = UpperDecile;

    fn init(&self, start: &mut Start) -> UpperDecile {
        UpperDecile { readout: start.readout(start.width()) }
    }
}

#[test]
fn a_module_is_trained_and_stopped_by_its_own_loss() {
    let x = noise(1000, 2, 0);
    let values: Vec<f32> = x.rows().zip(noise(1000, 1, 1).values()).map(|(row, jitter)| row[0] + jitter).collect();
    let data = Dataset::new([Inputs::from_slice(x.values(), 2).unwrap()], [LabelSet::values(values.clone(), 1)]);
    let trainer = Trainer::with_device(cpu());
    let share_below = |outputs: Tensor<2>| {
        Device::read(outputs).unwrap().iter().zip(&values).filter(|(output, value)| value < output).count() as f64
            / 1000.0
    };
    let decile = trainer.fit_modules(&data, &UpperDecileConfig, &hyperparameters(200)).unwrap().remove(0);
    let mean = trainer.fit_modules(&data, &LinearConfig, &hyperparameters(200)).unwrap().remove(0);
    let shares =
        [decile.forward(tensor(x.clone(), &trainer)), mean.forward(tensor(x.clone(), &trainer))].map(share_below);
    assert!((shares[0] - 0.9).abs() < 0.05 && (shares[1] - 0.5).abs() < 0.05, "{shares:?}");
}

/// The accuracy on sequences whose class shows in one token, and not in their mean.
fn accuracy_on_needles(config: impl ProbeConfig) -> f64 {
    const SEQUENCES: usize = 200;
    const TOKENS: usize = 6;
    let classes = Vec::from_iter((0..SEQUENCES as u32).map(|row| row % 2));
    let mut values = noise(SEQUENCES * TOKENS, 3, 2).into_values();
    for sequence in values.chunks_mut(3 * TOKENS).skip(1).step_by(2) {
        sequence[0] += 6.0;
        sequence[3] -= 6.0;
    }
    let x = Matrix::new(SEQUENCES * TOKENS, 3, values);
    let offsets = Vec::from_iter((0..=SEQUENCES).map(|row| row * TOKENS));
    let inputs = Inputs::from_slice(x.values(), 3).unwrap().into_sequences(&offsets).unwrap();
    let trainer = Trainer::with_device(cpu());
    let data = Dataset::new([inputs], [LabelSet::classes(classes.clone())]);
    let fit = trainer.fit_modules(&data, &config, &hyperparameters(100)).unwrap().remove(0);
    let is_right = |(span, class): &(&[usize], u32)| {
        let logits = fit.forward_sequence(tensor(x.slice_rows(span[0]..span[1]), &trainer));
        u32::from(Device::read(logits).unwrap()[0] > 0.0) == *class
    };
    offsets.windows(2).zip(classes).filter(is_right).count() as f64 / SEQUENCES as f64
}

#[test]
fn a_module_that_reads_tokens_is_trained_on_them() {
    let attention = accuracy_on_needles(AttentionConfig { heads: 2, hidden: vec![], window: None });
    let multimax = accuracy_on_needles(MultiMaxConfig { heads: 2, hidden: vec![] });
    let of_mean = accuracy_on_needles(LinearConfig);
    assert!(attention > 0.95 && multimax > 0.95 && of_mean < 0.65, "{attention}, {multimax} and {of_mean}");
}
