//! Probes that read every token: the fused scans against the modules' autodiff, and the trainer on sequences.

use burn::tensor::{Tensor, TensorData};
use burnprobe_train::Architecture;
use burnprobe_train::trainer::{Dataset, Hyperparameters, Inputs, LabelSet, Trainer};
use kernels::network::{Pooling, Sequences};
use kernels::{Device, Kernels, Matrix, Scan, Span};
use probe_core::{Aggregate, LinearProbes};

use crate::samples::*;

#[test]
fn the_fused_scans_give_the_modules_outputs_and_gradients() {
    const PROBES: usize = 2;
    let (offsets, reference) = (vec![0, 1, 4, 24, 29], burn::tensor::Device::flex().autodiff());
    let attention = |span| Scan { heads: 2, outputs: 3, has_queries: true, span };
    for (kind, scan) in [
        (Architecture::Attention(2, vec![], None), attention(Span::Whole)),
        (Architecture::Attention(2, vec![], Some(5)), attention(Span::Window(5))),
        (Architecture::MultiMax(2, vec![]), Scan { has_queries: false, ..attention(Span::Window(1)) }),
    ] {
        let (shape, summed) = ([PROBES, scan.units(), 29], [PROBES, 3, 4]);
        let scores = noise(PROBES * scan.units(), 29, 1).into_values();
        let residuals = noise(PROBES * 3, 4, 2).into_values();

        // This module's first layer passes the scores on, and its readout sums the heads.
        let layer = |[outputs, inputs]: [usize; 2]| {
            let weight = Matrix::from_fn(outputs, inputs, |output, input| f32::from(input % outputs == output));
            let weight = Tensor::from_data(TensorData::new(weight.into_values(), [1, outputs, inputs]), &reference);
            LinearProbes::new(weight, Tensor::zeros([1, outputs], &reference))
        };
        let module = kind.assemble(kind.shapes(scan.units(), 3).into_iter().map(layer).collect());
        let leaf = Tensor::<3>::from_data(TensorData::new(scores.clone(), shape), &reference).require_grad();
        let of_probe = |probe: usize| {
            let tokens = leaf.clone().narrow(0, probe, 1).flatten::<2>(0, 1).transpose();
            let own = |pair: &[usize]| module.forward_sequence(tokens.clone().narrow(0, pair[0], pair[1] - pair[0]));
            Tensor::cat(offsets.windows(2).filter_map(own).collect(), 0).transpose()
        };
        let sums = Tensor::stack::<3>((0..PROBES).map(of_probe).collect(), 0);
        let weighed = sums.clone() * Tensor::from_data(TensorData::new(residuals.clone(), summed), &reference);
        let expected = [sums, leaf.grad(&weighed.sum().backward()).unwrap()].map(|own| Device::read(own).unwrap());

        for device in crate::test_devices::all().into_iter().filter(|device| device.kernels == Kernels::Fused) {
            let sequences = Sequences::new(&device, offsets.clone()).unwrap();
            let (sums, pooling) =
                Pooling::forward(&device, scan, device.tensor(scores.clone(), shape).into(), &sequences).unwrap();
            let gradient = pooling.backward(device.tensor(residuals.clone(), summed)).unwrap();
            for (found, expected) in [sums.into(), gradient].into_iter().zip(&expected) {
                let found = found.into_values().unwrap();
                assert_eq!(found.len(), expected.len());
                assert!(largest_difference(&found, expected) < 1e-5, "{kind:?} on {:?}", device.backend);
            }
        }
    }
}

/// Sequences of 3 to 12 tokens. In one of class `c` above 0, a single token stands out in feature `c`.
fn needles(count: usize) -> (Matrix, Vec<usize>, Vec<u32>) {
    let mut offsets = vec![0];
    (0..count).for_each(|row| offsets.push(offsets[row] + 3 + row * 7 % 10));
    let mut values = noise(offsets[count], 4, 3).into_values();
    let classes = Vec::from_iter((0..count).map(|row| (row % 3) as u32));
    for row in (0..count).filter(|&row| classes[row] > 0) {
        values[4 * (offsets[row] + row % 2) + classes[row] as usize] = 7.0;
    }
    (Matrix::new(offsets[count], 4, values), offsets, classes)
}

fn sequences<'a>(x: &'a Matrix, offsets: &[usize]) -> Inputs<'a> {
    Inputs::from_slice(x.values(), 4).unwrap().into_sequences(offsets).unwrap()
}

fn label_sets(classes: &[u32]) -> [LabelSet; 3] {
    let (flags, values) = (classes.iter().map(|&class| class.min(1)), classes.iter().map(|&class| 50 + 10 * class));
    [LabelSet::classes(flags), LabelSet::classes(classes.to_vec()), LabelSet::values(values, 1)]
}

#[test]
fn every_kind_finds_one_token_and_scores_as_its_module_does() {
    let ((x, offsets, classes), device) = (needles(240), burn::tensor::Device::flex());
    let data = Dataset::new([sequences(&x, &offsets)], label_sets(&classes));
    let with_heads = [
        Architecture::Attention(2, vec![], None),
        Architecture::Attention(2, vec![8], Some(4)),
        Architecture::MultiMax(2, vec![]),
    ];
    let token_linear = [Aggregate::Mean, Aggregate::Max, Aggregate::Ema, Aggregate::Rolling(4)];
    for kind in with_heads.iter().cloned().chain(token_linear.map(Architecture::TokenLinear)) {
        let fits = Trainer::with_device(cpu()).fit(&data, kind.clone(), &Hyperparameters::with_l2([1e-4])).unwrap();
        let outputs = Vec::from_iter(fits.iter().map(|fit| fit.outputs(&sequences(&x, &offsets)).unwrap()));
        for (fit, outputs) in fits.iter().zip(&outputs) {
            let own = |pair: &[usize]| {
                let tokens = TensorData::new(x.slice_rows(pair[0]..pair[1]).into_values(), [pair[1] - pair[0], 4]);
                Device::read(fit.module(&device).forward_sequence(Tensor::from_data(tokens, &device)).unwrap()).unwrap()
            };
            let expected = Vec::from_iter(offsets.windows(2).take(12).flat_map(own));
            assert!(largest_difference(&outputs[..expected.len()], &expected) < 1e-4, "{kind:?}");
        }

        let share = |is_right: &dyn Fn(usize) -> bool| (0..240).filter(|&row| is_right(row)).count() as f64 / 240.0;
        let two = share(&|row| (outputs[0][row] > 0.0) == (classes[row] > 0));
        let three = share(&|row| analysis::chances(&outputs[1][3 * row..][..3]).0 == classes[row] as usize);
        let values = share(&|row| (outputs[2][row] - 50.0 - 10.0 * classes[row] as f32).abs() < 5.0);
        if with_heads.contains(&kind) {
            assert!(two > 0.97 && three > 0.97 && values > 0.9, "{kind:?}: {two}, {three} and {values}");
        }
        // The best intercept is the one at which the mean probability is the share of positives.
        if matches!(kind, Architecture::TokenLinear(aggregate) if aggregate != Aggregate::Mean) {
            let mean = outputs[0].iter().map(|&logit| analysis::chances(&[logit]).1[1]).sum::<f64>() / 240.0;
            assert!((mean - 2.0 / 3.0).abs() < 1e-4, "{kind:?}: {mean}");
        }
    }
}

#[test]
fn a_probe_in_a_stack_on_any_device_takes_the_steps_of_one_alone() {
    let (x, offsets, classes) = needles(60);
    let mut hyperparameters = Hyperparameters::default();
    hyperparameters.max_iterations = Some(6);
    let [two, ..] = label_sets(&classes);
    let other = LabelSet::classes(classes.iter().map(|&class| (class > 0).then(|| class - 1)));
    for kind in [Architecture::Attention(2, vec![3], Some(4)), Architecture::MultiMax(2, vec![])] {
        let last = |device: Device, layers: usize, sets: Vec<LabelSet>| {
            let data = Dataset::new(vec![sequences(&x, &offsets); layers], sets);
            let fits = Trainer::with_device(device).fit(&data, kind.clone(), &hyperparameters).unwrap();
            fits[fits.len() - 1].outputs(&sequences(&x, &offsets)).unwrap()
        };
        let alone = last(cpu(), 1, vec![two.clone()]);
        assert!(largest_difference(&alone[1..], &alone[..59]) > 0.01, "{kind:?} learnt nothing");
        for device in crate::test_devices::all() {
            let (backend, stacked) = (device.backend, last(device, 2, vec![other.clone(), two.clone()]));
            assert!(largest_difference(&stacked, &alone) < 1e-3, "{kind:?} on {backend:?}");
        }
    }
}

#[test]
fn tokens_without_sound_offsets_are_refused() {
    let x = noise(6, 4, 0);
    let flat = || Inputs::from_slice(x.values(), 4).unwrap();
    for (offsets, phrase) in
        [(&[0, 2, 2, 6][..], "sequence 1"), (&[0, 5], "number of tokens, 6"), (&[], "begin with 0")]
    {
        assert!(flat().into_sequences(offsets).err().unwrap().to_string().contains(phrase));
    }
    let data = Dataset::new([flat()], [LabelSet::classes([0, 1, 0, 1, 0, 1])]);
    let refusal = Trainer::with_device(cpu()).fit(&data, Architecture::MultiMax(1, vec![]), &Default::default());
    assert!(refusal.unwrap_err().to_string().contains("need offsets"));
}
