//! Applying fitted probes that read one vector to rows, in stacks.

use std::sync::{Arc, Mutex, PoisonError};

use burn::tensor::activation::relu;
use kernels::network::{Activation, LaterLayers, StackArray, StackedLayer};
use kernels::{Device, DeviceError, Matrix, product};
use probe_core::{Architecture, LinearProbes};
use rayon::prelude::*;

use crate::fitted::probe::fused_activation;
use crate::placement::has_fast_path;
use crate::{Dense, Probe, Source, TrainError, Workspace, reference};

/// The most rows of one product, and the most units in any layer of its stack.
const TILE_ROWS: usize = 1024;
pub(crate) const GPU_TILE_ROWS: usize = 16_384;
pub(crate) const STACK_UNITS: usize = 2048;
/// The most outputs that a stack keeps, over all the rows.
const STACK_VALUES: usize = 1 << 24;
/// How much of a GPU's work the CPU does again, and the share of the largest output by which they may differ.
const RECHECKED_ROWS: usize = 16;
const RECHECK_TOLERANCE: f32 = 1e-2;

/// Is given a probe's number and its outputs, row after row.
pub(crate) type OnOutputs<'a> = &'a (dyn Fn(usize, Vec<f32>) + Sync);

/// `finish(probe, outputs)` for each of the `count` probes that `apply` applies, in their order.
///
/// Only this is generic, so that the stacks are compiled once and not for each caller.
pub(crate) fn collect_outputs<T: Send>(
    count: usize,
    finish: impl Fn(usize, Vec<f32>) -> T + Sync,
    apply: impl FnOnce(OnOutputs) -> Result<(), TrainError>,
) -> Result<Vec<T>, TrainError> {
    let slots: Vec<Mutex<Option<T>>> = (0..count).map(|_| Mutex::new(None)).collect();
    apply(&|probe, outputs| {
        let result = finish(probe, outputs);
        *slots[probe].lock().unwrap_or_else(PoisonError::into_inner) = Some(result);
    })?;
    let filled = |slot: Mutex<Option<T>>| slot.into_inner().ok().flatten().expect("every probe has been applied");
    Ok(slots.into_iter().map(filled).collect())
}

/// Applies each of `probes` to `rows`.
pub(crate) fn predict_rows(
    workspace: Workspace,
    source: &dyn Source,
    rows: &[usize],
    probes: &[&Probe],
    on_outputs: OnOutputs,
) -> Result<(), TrainError> {
    // Probes stack if they have one shape, and the same random features if they have any.
    let kind = |index: usize| (&probes[index].architecture, probes[index].outputs());
    let is_alike = |&a: &usize, &b: &usize| {
        kind(a) == kind(b) && (!shares_first(probes[a]) || Arc::ptr_eq(&probes[a].layers[0], &probes[b].layers[0]))
    };
    let mut kinds: Vec<Vec<usize>> = Vec::new();
    for index in 0..probes.len() {
        match kinds.iter_mut().find(|alike| is_alike(&alike[0], &index)) {
            Some(alike) => alike.push(index),
            None => kinds.push(vec![index]),
        }
    }

    let device = workspace.device;
    for alike in kinds.extract_if(.., |alike| !has_fast_path(device, &probes[alike[0]].architecture)) {
        let stacked: Vec<&Probe> = alike.iter().map(|&index| probes[index]).collect();
        reference::predict(workspace, source, rows, &stacked, &|place, outputs| on_outputs(alike[place], outputs))?;
    }
    let capacity = |alike: &[usize]| capacity(workspace, probes[alike[0]], rows.len());
    for members in kinds.iter().flat_map(|alike| alike.chunks(capacity(alike))) {
        let stacked: Vec<&Probe> = members.iter().map(|&index| probes[index]).collect();
        let (stack, outputs) = (Stack::new(device, &stacked)?, stacked[0].outputs());
        // A GPU is parallel within a tile, so it takes one tall one at a time.
        let row_values = source.width() + stack.units;
        let dense_width = if source.is_sparse() { source.width() / TILE_ROWS } else { source.width() };
        let (tile_rows, at_once) = match device.is_gpu() {
            true => ((workspace.buffer_len(8) / row_values).clamp(1, GPU_TILE_ROWS), 1),
            false => {
                (TILE_ROWS, workspace.buffer_len(8) / (TILE_ROWS * (dense_width + members.len() * widest(stacked[0]))))
            }
        };
        let mut values: Vec<Vec<f32>> = members.iter().map(|_| Vec::with_capacity(rows.len() * outputs)).collect();
        for rows in rows.chunks(tile_rows * at_once.clamp(1, 4 * rayon::current_num_threads())) {
            device.stop.check()?;
            let tiles = rows.par_chunks(tile_rows).map(|rows| stack.apply(source, rows));
            let tiles = tiles.collect::<Result<Vec<Vec<f32>>, _>>()?;
            values.par_iter_mut().enumerate().for_each(|(place, values)| {
                for tile in &tiles {
                    let rows = tile.len() / members.len() / outputs;
                    let probe_outputs = &tile[place * outputs * rows..][..outputs * rows];
                    (0..rows).for_each(|row| values.extend(probe_outputs[row..].iter().step_by(rows)));
                }
            });
        }
        if device.is_gpu() {
            // The first tile of the product, and the last.
            let (host, last) =
                (Workspace { device: &device.host(), ..workspace }, rows.len().saturating_sub(RECHECKED_ROWS));
            recheck(host, source, rows, stacked[0], &values[0])?;
            recheck(
                host,
                source,
                &rows[last..],
                stacked[members.len() - 1],
                &values[members.len() - 1][last * outputs..],
            )?;
        }
        members.par_iter().zip(values).for_each(|(&index, values)| on_outputs(index, values));
    }
    Ok(())
}

pub(crate) fn shares_first(probe: &Probe) -> bool {
    matches!(probe.architecture, Architecture::RandomFeatures(_))
}

/// Holds the first of a GPU's `outputs` to the CPU's.
fn recheck(
    host: Workspace,
    source: &dyn Source,
    rows: &[usize],
    probe: &Probe,
    outputs: &[f32],
) -> Result<(), TrainError> {
    let rows = &rows[..rows.len().min(RECHECKED_ROWS)];
    let apply = |on_outputs: OnOutputs| predict_rows(host, source, rows, &[probe], on_outputs);
    let expected = collect_outputs(1, |_, outputs| outputs, apply)?.concat();
    // Where outputs overflow, as a diverged probe's do, the devices need not agree.
    let allowed = RECHECK_TOLERANCE * expected.iter().map(|value| value.abs()).fold(1.0, f32::max);
    let is_tame = expected.iter().all(|value| value.abs() < 1e12);
    match expected
        .iter()
        .zip(outputs)
        .find(|&(here, there)| is_tame && (there.is_nan() || (here - there).abs() > allowed))
    {
        Some((here, there)) => Err(DeviceError::Mismatch(format!("an output is {there} there and {here} here")).into()),
        None => Ok(()),
    }
}

fn unshared_layers(probe: &Probe) -> impl Iterator<Item = &Dense> {
    probe.layers[usize::from(shares_first(probe))..].iter().map(|layer| &**layer)
}

fn widest(probe: &Probe) -> usize {
    unshared_layers(probe).map(|layer| layer.bias.len()).fold(1, usize::max)
}

/// How many probes like this one a stack takes.
fn capacity(workspace: Workspace, probe: &Probe, rows: usize) -> usize {
    let weights = unshared_layers(probe).map(|layer| layer.weight.values().len()).fold(1, usize::max);
    // What a caller makes of a probe's outputs can be several times their size.
    let values = weights.max(rows * (probe.outputs() + 1)).max(TILE_ROWS * widest(probe));
    (STACK_UNITS / widest(probe)).min(STACK_VALUES.min(workspace.buffer_len(6)) / values).max(1)
}

struct Stack<'a> {
    device: &'a Device,
    architecture: Architecture,
    /// How many first layers there are, and the most units that any layer has for all probes together.
    owners: usize,
    units: usize,
    first: Dense,
    #[cfg(feature = "gpu")]
    first_on_gpu: Option<(kernels::gpu::Gpu, kernels::gpu::DeviceMatrix)>,
    rest: Rest,
}

/// The layers after the first.
enum Rest {
    None,
    /// Each layer holds the outputs of all probes, whose number comes last.
    Fused(Activation, Vec<Dense>, usize),
    Modules(Vec<LinearProbes>),
}

impl<'a> Stack<'a> {
    fn new(device: &'a Device, probes: &[&Probe]) -> Result<Self, DeviceError> {
        let layers = |depth: usize| {
            let owners = if depth == 0 && shares_first(probes[0]) { &probes[..1] } else { probes };
            owners.iter().map(|probe| &*probe.layers[depth]).collect::<Vec<_>>()
        };
        let (first, later) = (Dense::joined(&layers(0)), (1..probes[0].layers.len()).map(layers));
        let rest = match fused_activation(&probes[0].architecture).filter(|_| !device.is_gpu()) {
            _ if later.len() == 0 => Rest::None,
            Some(activation) => {
                Rest::Fused(activation, later.map(|of_probes| Dense::joined(&of_probes)).collect(), probes.len())
            }
            None => Rest::Modules(later.map(|of_probes| Dense::stack(&of_probes, device.burn())).collect()),
        };
        Ok(Self {
            device,
            architecture: probes[0].architecture.clone(),
            owners: layers(0).len(),
            units: first.bias.len().max(probes.len() * widest(probes[0])),
            #[cfg(feature = "gpu")]
            first_on_gpu: device
                .gpu()
                .map(|gpu| gpu.upload_matrix(&first.weight).map(|weight| (gpu, weight)))
                .transpose()?,
            first,
            rest,
        })
    }

    fn finish(&self, first: StackArray) -> Result<Vec<f32>, TrainError> {
        let outputs = match &self.rest {
            Rest::None => first,
            &Rest::Fused(activation, ref layers, probes) => {
                let layers =
                    layers.iter().map(|layer| StackedLayer { weight: layer.weight.values(), bias: &layer.bias });
                LaterLayers { layers: layers.collect(), activation, probes }.forward(first, None)?.0
            }
            Rest::Modules(layers) => self.architecture.finish(first.into_tensor(self.device), layers, relu).into(),
        };
        Ok(outputs.download(self.device)?)
    }

    /// `[probes, outputs, rows]`
    ///
    /// The first layer has nearly all of the work. The engine's product is faster than the backends', takes sparse
    /// rows, and on the CPU gives a probe the same bits in any stack.
    fn apply(&self, source: &dyn Source, rows: &[usize]) -> Result<Vec<f32>, TrainError> {
        let Dense { weight, bias } = &self.first;
        let shape = [self.owners, bias.len() / self.owners, rows.len()];
        let is_linear = matches!(self.rest, Rest::None);
        let with_bias = |mut units: Matrix| {
            units.rows_mut().zip(bias).for_each(|(row, bias)| row.iter_mut().for_each(|unit| *unit += bias));
            units.into_values()
        };
        #[cfg(feature = "gpu")]
        if let Some((gpu, weight)) = &self.first_on_gpu {
            let features = gpu.matrix([1, rows.len(), source.width()])?;
            source.write(gpu, rows, &features)?;
            let units = gpu.product(weight, &features.t())?;
            if is_linear {
                return Ok(with_bias(gpu.download(&units)?));
            }
            let bias = self.device.tensor(bias.clone(), [shape[0], shape[1], 1]);
            return self.finish((gpu.to_tensor(&units)?.reshape(shape) + bias).into());
        }
        self.device.meter.count_flops(2 * weight.values().len() * rows.len(), true);
        let units = with_bias(product(weight, &source.read(rows)?.to_outputs()));
        if is_linear { Ok(units) } else { self.finish(StackArray::Host(units, shape)) }
    }
}

#[cfg(test)]
mod tests {
    use kernels::{Backend, Rows};

    use super::*;

    struct Ones;

    impl Source for Ones {
        fn width(&self) -> usize {
            2
        }

        fn total_variance(&self) -> f64 {
            2.0
        }

        fn read(&self, rows: &[usize]) -> Result<Rows, TrainError> {
            Ok(Rows::Dense(Matrix::from_fn(rows.len(), 2, |_, _| 1.0)))
        }
    }

    #[test]
    fn the_recheck_refuses_outputs_that_the_cpu_does_not_give() {
        let probe = Probe::linear(Dense { weight: Matrix::new(1, 2, vec![1.0, 2.0]), bias: vec![4.0] });
        let device = Device::open(Backend::Cpu, None).unwrap();
        let holds = |second| recheck(Workspace::ample(&device), &Ones, &[0, 1], &probe, &[7.0, second]).is_ok();
        assert_eq!([7.001, 7.5, f32::NAN].map(holds), [true, false, false]);
    }
}
