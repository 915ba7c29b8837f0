use burn::tensor::Tensor;
use burn::tensor::activation::log_softmax;

use super::*;
use crate::{Device, Kernels, Matrix, Rows};

fn wavy(len: usize, phase: usize) -> Vec<f32> {
    (0..len).map(|at| ((at * at % 9973 + phase) as f32).sin()).collect()
}

#[track_caller]
fn assert_close<const D: usize>(found: Tensor<D>, expected: &[f32], device: &Device) {
    let found = Device::read(found).unwrap();
    assert_eq!(found.len(), expected.len());
    for (found, expected) in found.iter().zip(expected) {
        assert!(
            (found - expected).abs() < 2e-5 * (1.0 + expected.abs()),
            "{:?}: {found} is not {expected}",
            device.backend
        );
    }
}

fn loss_of(device: &Device, outputs: Tensor<3>, labels: Vec<f32>, weights: &[f32], is_squared: bool) -> Loss {
    #[cfg(feature = "gpu")]
    if let Some(gpu) = device.gpu() {
        let rows = outputs.dims()[2];
        let places = Places::new(device, (0..rows).collect()).unwrap();
        return Targets::new(gpu, labels, weights.to_vec(), rows, is_squared).unwrap().loss(outputs, &places).unwrap();
    }
    if is_squared {
        return squared_error(device, outputs.into(), &labels, weights).unwrap();
    }
    cross_entropy(device, outputs.into(), &labels.iter().map(|&label| label as u32).collect::<Vec<_>>(), weights)
        .unwrap()
}

fn inputs_of(device: &Device, layers: &[Matrix]) -> Inputs {
    #[cfg(feature = "gpu")]
    if let Some(gpu) = device.gpu() {
        let [rows, width] = layers[0].shape();
        let write = |layer: usize, out: &_| gpu.upload_matrix(&layers[layer]).map(|values| gpu.copy(&values, out));
        return Inputs::on_gpu(device, gpu.clone(), [layers.len(), rows, width], write).unwrap();
    }
    Inputs::new(device, layers.iter().cloned().map(Rows::Dense).collect())
}

#[test]
fn losses_and_residuals_match_autodiff() {
    let probes = 3;
    let rows = 700;
    let weights: Vec<f32> = (0..probes * rows).map(|at| (at % 3) as f32 / 100.0).collect();
    for device in crate::test_devices::all().into_iter().filter(|device| device.kernels == Kernels::Fused) {
        for (classes, outputs, spread) in [(2, 1, 3.0), (5, 5, 3.0), (2, 1, 300.0), (3, 3, 300.0)] {
            let shape = [probes, outputs, rows];
            let values: Vec<f32> = wavy(probes * outputs * rows, 0).iter().map(|value| value * spread).collect();
            let labels: Vec<u32> = (0..probes * rows).map(|at| (at * 7 / 3 % classes) as u32).collect();
            let place = |at: usize| at / (classes * rows) * rows + at % rows;
            let wanted = (0..probes * classes * rows)
                .map(|at| weights[place(at)] * f32::from(labels[place(at)] as usize == at / rows % classes));

            let leaf = device.tensor(values.clone(), shape).autodiff().require_grad();
            let logits =
                if outputs == 1 { Tensor::cat(vec![leaf.zeros_like(), leaf.clone()], 1) } else { leaf.clone() };
            let terms = -log_softmax(logits, 1) * device.tensor(wanted.collect(), [probes, classes, rows]);
            let totals = terms.sum_dim(2).sum_dim(1);
            let gradient = leaf.grad(&totals.clone().sum().backward()).unwrap();

            let loss = loss_of(
                &device,
                device.tensor(values, shape),
                labels.iter().map(|&label| label as f32).collect(),
                &weights,
                false,
            );
            assert_close(loss.totals(), &Device::read(totals).unwrap(), &device);
            assert_close(loss.residuals.into_tensor(&device), &Device::read(gradient).unwrap(), &device);
        }
        let loss = loss_of(
            &device,
            device.tensor(vec![2.0, 2.0, 3.0, 7.0], [1, 2, 2]),
            vec![1.0, 0.0, 0.0, 3.0],
            &[1.0, 0.5],
            true,
        );
        assert_close(loss.totals(), &[10.0], &device);
        assert_close(loss.residuals.into_tensor(&device), &[1.0, 1.0, 3.0, 2.0], &device);
    }
}

#[test]
fn each_probe_follows_adamw_at_its_own_rate_and_keeps_its_best() {
    let rates = [Rate { step: 0.1, decay: 0.5, l2: 0.0 }, Rate { step: 0.01, decay: 0.0, l2: 2.0 }];
    let shape = [2, 3, 5];
    let each = 15;
    for device in crate::test_devices::all().into_iter().filter(|device| device.kernels == Kernels::Fused) {
        let mut parameter = Parameter::new(&device, wavy(2 * each, 0), shape, 1).unwrap();
        let mut state: Vec<[f64; 3]> = wavy(2 * each, 0).iter().map(|&value| [value.into(), 0.0, 0.0]).collect();
        let mut history = Vec::new();
        for count in 1..=4 {
            let gradient = wavy(2 * each, count as usize);
            for (at, [value, first, second]) in state.iter_mut().enumerate() {
                let Rate { step, decay, l2 } = rates[at / each];
                let is_weight = f64::from(at % 5 > 0);
                let slope = f64::from(gradient[at]) + is_weight * f64::from(l2) * *value;
                (*first, *second) = (0.9 * *first + 0.1 * slope, 0.999 * *second + 0.001 * slope * slope);
                let change =
                    *first / (1.0 - 0.9f64.powi(count)) / ((*second / (1.0 - 0.999f64.powi(count))).sqrt() + 1e-8);
                *value -= f64::from(step) * (change + is_weight * f64::from(decay) * *value);
            }
            history.push(state.iter().map(|state| state[0] as f32).collect::<Vec<_>>());
            let rates = Rates::new(&device, rates.to_vec()).unwrap();
            parameter.step(device.tensor(gradient, shape).into(), &rates, count as u32).unwrap();
            parameter.keep_best(&[count == 1, count == 3]);
        }
        assert_close(parameter.tensor(), &history[3], &device);
        let best = [&history[0][..each], &history[2][each..]].concat();
        assert_close(device.tensor(parameter.best().unwrap(), shape), &best, &device);
        parameter.retain(&[1]);
        assert_close(parameter.tensor(), &history[3][each..], &device);
    }
}

#[test]
fn the_first_layer_matches_autodiff_on_each_probes_own_layer() {
    let rows = 30;
    let width = 18;
    let units = 7;
    let places = [29, 3, 3, 11, 0];
    let layers: Vec<Matrix> = (0..3).map(|layer| Matrix::new(rows, width, wavy(rows * width, layer))).collect();
    for device in crate::test_devices::all().into_iter().filter(|device| device.kernels == Kernels::Fused) {
        let depth = Inputs::columns(&device, width);
        let first = Parameter::new(&device, wavy(4 * units * depth, 5), [4, units, depth], 1).unwrap();
        let padding = vec![0.0; depth - width - 1];
        let columns = [1, 1, 2, 2]
            .map(|layer| places.map(|place| [&[1.0], layers[layer].row(place), &padding].concat()).concat());
        let leaf = first.tensor().autodiff().require_grad();
        let outputs = leaf.clone().matmul(device.tensor(columns.concat(), [4, places.len(), depth]).transpose());
        let upstream = device.tensor(wavy(4 * units * places.len(), 6), outputs.dims());
        let gradient = leaf.grad(&(outputs.clone() * upstream.clone()).sum().backward()).unwrap();

        let second = Places::new(&device, [[0; 5], places].concat()).unwrap().chunks(5).last().unwrap();
        let batch = inputs_of(&device, &layers).batch(&second, true, |_| crate::Precision::Full).unwrap();
        assert_close(
            batch.forward(&first, 1..3).unwrap().into_tensor(&device),
            &Device::read(outputs).unwrap(),
            &device,
        );
        assert_close(
            batch.backward(upstream.into(), &first, 1..3).unwrap().into_tensor(&device),
            &Device::read(gradient).unwrap(),
            &device,
        );
    }
}
