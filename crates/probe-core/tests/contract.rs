//! What every kind of probe must do.

use burn::module::Module;
use burn::nn::DropoutConfig;
use burn::store::ModuleRecord;
use burn::tensor::{Device, Tensor, TensorData};
use burnprobe_probe_core::{Aggregate, AnyProbes, Architecture, LinearProbes, ProbeSpec, Probes};

const PROBES: usize = 4;
const WIDTH: usize = 5;
const OUTPUTS: usize = 3;
const ROWS: usize = 7;

fn kinds() -> Vec<Architecture> {
    use Architecture::*;
    let pooled = [Linear, LowRank(2), Mlp(vec![6]), Mlp(vec![6, 2, 4]), Bilinear(3), RandomFeatures(8)];
    let heads =
        [Attention(2, vec![], None), Attention(2, vec![6], Some(3)), MultiMax(2, vec![]), MultiMax(1, vec![6, 2])];
    let token_linear = [Aggregate::Mean, Aggregate::Max, Aggregate::Ema, Aggregate::Rolling(3)].map(TokenLinear);
    [&pooled[..], &heads, &token_linear].concat()
}

fn wavy<const D: usize>(shape: [usize; D], phase: usize, device: &Device) -> Tensor<D> {
    let values: Vec<f32> = (0..shape.iter().product()).map(|at: usize| ((at * at + phase) as f32).sin()).collect();
    Tensor::from_data(TensorData::new(values, shape), device)
}

fn layers(kind: &Architecture, probes: usize, phase: usize, device: &Device) -> Vec<LinearProbes> {
    let layer = |(depth, [outputs, inputs]): (usize, [usize; 2])| {
        let probes = if depth == 0 && matches!(kind, Architecture::RandomFeatures(_)) { 1 } else { probes };
        LinearProbes::new(
            wavy([probes, outputs, inputs], phase + depth, device),
            wavy([probes, outputs], phase, device),
        )
    };
    kind.shapes(WIDTH, OUTPUTS).into_iter().enumerate().map(layer).collect()
}

fn values<const D: usize>(tensor: Tensor<D>) -> Vec<f64> {
    tensor.into_data().iter::<f32>().map(f64::from).collect()
}

#[track_caller]
fn assert_close(found: &[f64], expected: &[f64], kind: &Architecture) {
    assert_eq!(found.len(), expected.len());
    assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-4), "{kind:?}: {found:?} is not {expected:?}");
}

/// One probe on one row, from the kind's definition.
fn by_definition(kind: &Architecture, layers: &[LinearProbes], probe: usize, row: &[f64]) -> Vec<f64> {
    let mut state = row.to_vec();
    for (depth, layer) in layers.iter().enumerate() {
        if depth > 0 {
            let (left, right) = state.split_at(state.len() / 2);
            state = match kind {
                Architecture::LowRank(_) => state,
                // A lone token has all the attention, whatever its queries.
                _ if kind.reads_tokens() && depth + 1 == layers.len() => {
                    state.split_off(state.len() - layer.weight.dims()[2])
                }
                Architecture::Bilinear(_) => left.iter().zip(right).map(|(a, b)| a * b).collect(),
                _ => state.iter().map(|value| value.max(0.0)).collect(),
            };
        }
        let [probes, outputs, inputs] = layer.weight.dims();
        let (weight, bias, first) = (values(layer.weight.val()), values(layer.bias.val()), probe % probes * outputs);
        let unit = |unit: usize| bias[unit] + (0..inputs).map(|at| weight[unit * inputs + at] * state[at]).sum::<f64>();
        state = (first..first + outputs).map(unit).collect();
    }
    state
}

#[test]
fn a_stack_computes_each_probes_definition() {
    let device = Device::flex();
    let x = wavy([ROWS, WIDTH], 9, &device);
    for kind in kinds() {
        let layers = layers(&kind, PROBES, 0, &device);
        let of_row = |row| (0..PROBES).flat_map(|probe| by_definition(&kind, &layers, probe, row)).collect::<Vec<_>>();
        let rows = values(x.clone());
        let expected: Vec<f64> = rows.chunks(WIDTH).flat_map(of_row).collect();
        assert_close(&values(kind.assemble(layers.clone()).forward(x.clone())), &expected, &kind);

        let first = layers[0].forward_columns(x.clone().transpose().unsqueeze());
        assert_close(
            &values(kind.finish(first, &layers[1..], burn::tensor::activation::relu).permute([2, 0, 1])),
            &expected,
            &kind,
        );
    }
}

#[test]
fn a_probe_taken_out_gives_what_it_gave_on_its_own_input() {
    let device = Device::flex();
    let x = wavy([2, WIDTH, ROWS], 9, &device);
    for kind in kinds() {
        let stack = kind.assemble(layers(&kind, PROBES, 0, &device));
        let alone = |probe: usize| values(stack.take(probe).forward_columns(x.clone().narrow(0, probe / 2, 1)));
        assert_close(
            &values(stack.forward_columns(x.clone())),
            &(0..PROBES).flat_map(alone).collect::<Vec<_>>(),
            &kind,
        );
    }
}

#[derive(Module, Debug)]
struct Host {
    encoder: LinearProbes,
    probe: AnyProbes,
}

#[test]
fn a_probe_is_saved_reloaded_and_passes_gradients_in_another_model() {
    let device = Device::flex().autodiff();
    let x = wavy([1, 2, ROWS], 9, &device);
    for kind in kinds() {
        let taken = kind.assemble(layers(&kind, PROBES, 0, &device)).take(2);
        let saved = taken.clone().into_record().into_bytes().unwrap();
        let blank = kind.assemble(layers(&kind, 1, 50, &device));
        let host = Host {
            encoder: LinearProbes::new(wavy([1, WIDTH, 2], 3, &device), wavy([1, WIDTH], 4, &device)),
            probe: blank.load_record(ModuleRecord::from_bytes(saved).unwrap()),
        };
        let encoded = host.encoder.forward_columns(x.clone());
        let outputs = host.probe.forward_columns(encoded.clone());
        assert_eq!(values(outputs.clone()), values(taken.forward_columns(encoded)), "{kind:?}");
        let gradient = host.encoder.weight.grad(&outputs.sum().backward()).unwrap();
        assert!(values(gradient).iter().any(|value| value.abs() > 1e-3), "{kind:?}");
    }
}

#[test]
fn zero_weights_give_the_bias() {
    let device = Device::flex();
    for kind in kinds() {
        let mut layers = layers(&kind, PROBES, 0, &device);
        let LinearProbes { weight, bias } = layers.pop().unwrap();
        layers.push(LinearProbes::new(weight.val().zeros_like(), bias.val()));
        let outputs = kind.assemble(layers).forward(wavy([ROWS, WIDTH], 9, &device));
        assert_eq!(values(outputs), values(bias.val()).repeat(ROWS), "{kind:?}");
    }
}

#[test]
fn an_architecture_is_made_again_from_its_saved_keys() {
    for architecture in kinds() {
        let saved = serde_json::to_string(&ProbeSpec::from(architecture.clone())).unwrap();
        let mut spec: ProbeSpec = serde_json::from_str(&saved).unwrap();
        spec.complete().unwrap();
        assert_eq!(spec.architectures(), [architecture]);
    }
}

#[test]
fn dropout_acts_only_in_training() {
    let kind = Architecture::Mlp(vec![64]);
    for (device, acts) in [(Device::flex(), false), (Device::flex().autodiff(), true)] {
        let x = wavy([ROWS, WIDTH], 9, &device);
        let AnyProbes::Mlp(mut stack) = kind.assemble(layers(&kind, PROBES, 0, &device)) else { unreachable!() };
        let without = values(stack.forward(x.clone()));
        stack.dropout = DropoutConfig::new(0.5).init();
        assert_eq!(values(stack.forward(x)) != without, acts);
    }
}
