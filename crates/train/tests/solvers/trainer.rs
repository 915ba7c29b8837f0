//! The public trainer: the fused solvers against autodiff, row weights, tensors, and bad input.

use burn::tensor::{Tensor, TensorData};
use burnprobe_train::Status;
use burnprobe_train::trainer::{Dataset, Hyperparameters, Inputs, LabelSet, Trainer};
use kernels::{Device, Kernels, Matrix};
use probe_core::{
    BilinearConfig, Kind, LinearConfig, List, LowRankConfig, MeanDifferenceConfig, MlpConfig, ProbeConfig, ProbeSpec,
    Probes,
};

use crate::samples::*;

fn inputs(x: &Matrix) -> Inputs<'_> {
    Inputs::from_slice(x.values(), x.shape()[1]).unwrap()
}

fn tensor(x: &Matrix, trainer: &Trainer) -> Tensor<2> {
    Tensor::from_data(TensorData::new(x.values().to_vec(), x.shape()), trainer.device())
}

/// Two label sets of four classes, one with labels missing, and one of values in large units.
fn label_sets(x: &Matrix, four: &Labels) -> [LabelSet; 3] {
    let gappy = relabel(four, |row, class| (row % 5 > 0).then_some(3 - class));
    let values = x.rows().flat_map(|row| [100.0 * row[0] + 500.0, row[1] - row[2]]);
    [LabelSet::classes(four.clone()), LabelSet::classes(gappy), LabelSet::values(values, 2)]
}

fn assert_fused_is_autodiff<C: ProbeConfig + Clone + Into<ProbeSpec>>(config: C, devices: &[Device]) {
    let (x, four) = sample(200, 7, 1.0);
    let data = Dataset::new([inputs(&x)], label_sets(&x, &four)).row_weights((0..200).map(|row| 1 + row % 3));
    let mut hyperparameters = Hyperparameters::with_l2([0.05]);
    hyperparameters.max_iterations = Some(12);
    hyperparameters.learning_rate = Some(0.02);
    hyperparameters.weight_decay = Some(0.1);
    let fused = Trainer::with_device(cpu()).fit(&data, config.clone(), &hyperparameters).unwrap();
    for trainer in devices.iter().cloned().map(Trainer::with_device) {
        let general = trainer.fit_modules(&data, &config, &hyperparameters).unwrap();
        assert_eq!(general.len(), 3);
        for (fused, general) in fused.iter().zip(general) {
            let expected = fused.outputs(&inputs(&x)).unwrap();
            let found = Device::read(general.forward(tensor(&x, &trainer))).unwrap();
            // The readout starts at zero, so any spread among the rows has been learnt.
            let first_output = || expected.iter().step_by(expected.len() / 200).copied();
            let spread = first_output().fold(f32::MIN, f32::max) - first_output().fold(f32::MAX, f32::min);
            let difference = largest_difference(&found, &expected);
            assert!(spread > 0.01 && difference < 1e-3 * spread, "set {}: {difference} of {spread}", fused.set);
        }
    }
}

#[test]
fn a_built_in_config_as_a_module_takes_the_steps_of_its_fused_network() {
    let all = devices(Kernels::Burn);
    assert_fused_is_autodiff(MlpConfig { hidden: vec![9, 5] }, &all);
    assert_fused_is_autodiff(BilinearConfig { rank: 3 }, &all[..1]);
    assert_fused_is_autodiff(LowRankConfig { rank: 1 }, &all[1..2]);
}

#[test]
fn a_weight_counts_as_repeated_rows_and_a_tensor_as_its_slice() {
    let (x, four) = sample(120, 6, 0.8);
    let copies: Vec<usize> = (0..120).flat_map(|row| std::iter::repeat_n(row, row % 4)).collect();
    let repeated = Matrix::from_fn(copies.len(), 6, |row, at| x.row(copies[row])[at]);
    let sets =
        |x: &Matrix, four: Labels| [LabelSet::classes(four), label_sets(x, &vec![Some(0); x.shape()[0]])[2].clone()];
    let mut hyperparameters = Hyperparameters::with_l2([0.01, 1.0]);
    hyperparameters.tolerance = Some(1e-7);
    let data = Dataset::new([inputs(&repeated)], sets(&repeated, copies.iter().map(|&row| four[row]).collect()));
    let expected = Trainer::with_device(cpu()).fit(&data, LinearConfig, &hyperparameters).unwrap();

    for device in crate::test_devices::all() {
        let trainer = Trainer::on(device.burn()).unwrap();
        let layers = [inputs(&x), Inputs::from_tensor(tensor(&x, &trainer)).unwrap()];
        let data =
            Dataset::new(layers, sets(&x, four.clone())).row_weights((0..120).map(|row| 1e-9 * f64::from(row % 4)));
        let found = trainer.fit(&data, LinearConfig, &hyperparameters).unwrap();
        assert_eq!(found.iter().map(|fit| fit.layer).collect::<Vec<_>>(), [0, 0, 0, 0, 1, 1, 1, 1]);
        for (found, expected) in found.iter().zip(expected.iter().cycle()) {
            assert_eq!((found.set, found.l2, found.status), (expected.set, expected.l2, Status::Converged));
            assert!(
                (found.objective.unwrap() / expected.objective.unwrap() - 1.0).abs() < 1e-4,
                "{:?}",
                device.backend
            );
            let by_module = Device::read(found.module(trainer.device()).forward(tensor(&x, &trainer))).unwrap();
            assert!(largest_difference(&by_module, &expected.outputs(&inputs(&x)).unwrap()) < [0.02, 0.5][found.set]);
        }
    }
}

#[test]
fn a_lone_fit_without_a_basis_reaches_the_optimum_of_a_stack() {
    let (x, four) = sample(300, 400, 0.05);
    let two = LabelSet::classes(relabel(&four, |_, class| Some(class % 2)));
    let fit = |sets: usize, tolerance| {
        let (device, mut hyperparameters) = (cpu(), Hyperparameters::with_l2([0.01]));
        hyperparameters.tolerance = Some(tolerance);
        let data = Dataset::new([inputs(&x)], vec![two.clone(); sets]);
        let fit = Trainer::with_device(device.clone()).fit(&data, LinearConfig, &hyperparameters).unwrap().remove(0);
        (fit.objective.unwrap(), fit.iterations)
    };
    let ((alone, plain_iterations), (best, iterations)) = (fit(1, 1e-4), fit(40, 1e-6));
    assert!(
        (alone / best - 1.0).abs() < 1e-4 && plain_iterations > iterations,
        "{alone} {best} {plain_iterations} {iterations}"
    );
}

#[test]
fn bad_input_is_refused_with_its_place() {
    let (x, four) = sample(20, 3, 1.0);
    let (trainer, classes) = (Trainer::with_device(cpu()), LabelSet::classes(four));
    let refusal = |data: Dataset, kind: ProbeSpec, l2: f64| {
        trainer.fit(&data, kind, &Hyperparameters::with_l2([l2])).unwrap_err().to_string()
    };
    let data = || Dataset::new([inputs(&x)], [classes.clone()]);
    let spoiled = Matrix::from_fn(20, 3, |row, at| if (row, at) == (7, 2) { f32::NAN } else { x.row(row)[at] });
    let linear = |data| refusal(data, LinearConfig.into(), 1.0);
    for (message, phrase) in [
        (
            linear(Dataset::new([inputs(&x), inputs(&spoiled)], [classes.clone()])),
            "layer 1 has NaN in row 7, feature 2",
        ),
        (
            linear(Dataset::new([inputs(&x)], [classes.clone(), LabelSet::classes([1; 20])])),
            "set 1 has at most one class",
        ),
        (linear(Dataset::new([inputs(&x)], [LabelSet::values([1.0; 19], 1)])), "19 values for 20 rows"),
        (linear(data().row_weights([-1.0; 20])), "that of row 0"),
        (linear(data().validation_rows([20])), "no row 20"),
        (refusal(data(), LinearConfig.into(), f64::NAN), "l2: must be from 0"),
        (refusal(data(), MlpConfig { hidden: vec![] }.into(), 1.0), "hidden: a network must have from 1"),
        (refusal(data(), MeanDifferenceConfig.into(), 1.0), "l2: does not apply to a mean-difference probe"),
        (linear(Dataset::new([inputs(&x)], [LabelSet::classes(9_981..10_001)])), "set 0 has 10001 classes"),
    ] {
        assert!(message.contains(phrase), "{message}");
    }
    assert!(Inputs::from_slice(&[1.0f32; 7], 3).is_err());
}

#[test]
fn a_key_that_the_kind_has_no_use_for_is_refused() {
    let (x, four) = sample(20, 3, 1.0);
    let data = Dataset::new([inputs(&x)], [LabelSet::classes(four)]);
    let trainer = Trainer::with_device(cpu());
    type Change = fn(&mut Hyperparameters);
    let changes: [(Kind, &str, Change); 5] = [
        (Kind::Linear, "dropout", |given| given.dropout = Some(0.5)),
        (Kind::Linear, "learning_rate", |given| given.learning_rate = Some(0.1)),
        (Kind::RandomFeatures, "weight_decay", |given| given.weight_decay = Some(0.1)),
        (Kind::MeanDifference, "max_iterations", |given| given.max_iterations = Some(5)),
        (Kind::Mlp, "tolerance", |given| given.tolerance = Some(0.1)),
    ];
    for (kind, key, change) in changes {
        let mut hyperparameters = Hyperparameters::default();
        change(&mut hyperparameters);
        let message = trainer.fit(&data, ProbeSpec::new(kind), &hyperparameters).unwrap_err().to_string();
        assert_eq!(message, format!("{key}: does not apply to a {} probe", kind.name()));
        if kind == Kind::Mlp {
            assert!(trainer.fit_modules(&data, &LinearConfig, &hyperparameters).is_err());
        }
    }
}

#[test]
fn no_fit_loses_rows_to_a_network_beside_it() {
    let (x, four) = sample(100, 5, 1.0);
    let two = LabelSet::classes(relabel(&four, |_, class| Some(class % 2)));
    let four = LabelSet::classes(four);
    let fit = |sets: &[&LabelSet], ranks: &[usize]| {
        let mut spec = ProbeSpec::new(Kind::LowRank);
        spec.rank = Some(List::Many(ranks.into()));
        let data = Dataset::new([inputs(&x)], sets.iter().copied().cloned());
        let fits = Trainer::with_device(cpu()).fit(&data, spec, &Hyperparameters::with_l2([0.01])).unwrap();
        Vec::from_iter(fits.iter().map(|fit| fit.outputs(&inputs(&x)).unwrap()))
    };
    // Only four classes at rank 1 make a network.
    let together = fit(&[&two, &four], &[1, 3]);
    for (found, (set, rank)) in together.iter().zip([(&two, 1), (&two, 3), (&four, 1), (&four, 3)]) {
        assert!(largest_difference(found, &fit(&[set], &[rank])[0]) < 1e-3, "rank {rank}");
    }
}

#[test]
fn a_feature_is_constant_to_the_rounding_of_its_own_type() {
    let classes = LabelSet::classes((0..40).map(|row| row % 2));
    let single = [5.0, 5.0f32.next_up()].repeat(20);
    let double = Vec::from_iter(single.iter().copied().map(f64::from));
    let entries = Inputs::from_entries([40, 1], (0..).zip(&single).map(|(row, &value)| (row, 0, value)));
    for (layer, accuracy) in
        [(Inputs::from_slice(&single, 1), 0.5), (entries, 0.5), (Inputs::from_slice(&double, 1), 1.0)]
    {
        let layer = layer.unwrap();
        let data = Dataset::new([layer.clone()], [classes.clone()]);
        let fits = Trainer::with_device(cpu()).fit(&data, LinearConfig, &Hyperparameters::with_l2([0.01])).unwrap();
        assert_eq!(fits[0].score(&layer, &classes).unwrap(), Some(accuracy));
    }
}

#[test]
fn a_ridge_fit_to_an_exact_line_explains_what_its_penalty_leaves() {
    let x = noise(50, 1, 0);
    let values = LabelSet::values(x.values().iter().map(|value| 500.0 + 100.0 * value), 1);
    let data = Dataset::new([inputs(&x)], [values.clone()]);
    let fit = Trainer::with_device(cpu()).fit(&data, LinearConfig, &Hyperparameters::with_l2([1.0])).unwrap().remove(0);
    // The penalty halves the slope, which leaves a quarter of the variance.
    assert!((fit.score(&inputs(&x), &values).unwrap().unwrap() - 0.75).abs() < 1e-4);
    assert!(fit.score(&inputs(&x), &LabelSet::classes([0; 50])).is_err());
}
