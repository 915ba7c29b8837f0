//! Applying fitted probes of any kind by their modules.

use std::sync::Arc;

use probe_core::Architecture;
use rayon::prelude::*;

use super::batch::Reader;
use super::stacks::{stacks, tile_rows};
use crate::fitted::predict::{OnOutputs, shares_first};
use crate::{Dense, Probe, Source, TrainError, Workspace};

/// Applies `probes` to `rows`. They have one shape, and the same random features if they have any.
pub(crate) fn predict(
    workspace: Workspace,
    source: &dyn Source,
    rows: &[usize],
    probes: &[&Probe],
    on_outputs: OnOutputs,
) -> Result<(), TrainError> {
    let device = workspace.device;
    let architecture = &probes[0].architecture;
    let outputs = probes[0].outputs();
    let shared = usize::from(shares_first(probes[0]));
    let reader = Reader::new(device, source, architecture.reads_tokens());
    let tile = tile_rows(workspace, source.width() + values_of_token(architecture, outputs));
    let weights = |layers: &[Arc<Dense>]| layers.iter().map(|layer| layer.weight.values().len()).sum::<usize>();
    let of_token = if shared > 0 { 2 * outputs } else { values_of_token(architecture, outputs) };
    // What a caller makes of a probe's outputs can be several times their size.
    let values =
        2 * weights(&probes[0].layers[shared..]) + 4 * rows.len() * outputs + tile.max(reader.longest(rows)) * of_token;

    for stack in stacks(workspace, 0..probes.len(), |_| (), |_| values) {
        let layers = (0..probes[0].layers.len()).map(|depth| {
            let owners = if depth < shared { &stack[..1] } else { &stack[..] };
            device.allow(owners.len() * probes[0].layers[depth].weight.values().len())?;
            Ok(Dense::stack(&Vec::from_iter(owners.iter().map(|&probe| &*probes[probe].layers[depth])), device.burn()))
        });
        let module = architecture.assemble(layers.collect::<Result<_, TrainError>>()?);
        let mut found = vec![Vec::new(); stack.len()];
        for rows in reader.tiles(rows, tile) {
            let values = device.download(reader.read(rows)?.forward(&module).swap_dims(1, 2))?;
            found.iter_mut().zip(values.chunks(rows.len() * outputs)).for_each(|(found, more)| found.extend(more));
        }
        let all_weights = weights(&probes[0].layers[..shared]) + stack.len() * weights(&probes[0].layers[shared..]);
        let tokens: usize = rows.iter().map(|&row| reader.tokens.span(row).len()).sum();
        device.meter.count_flops(2 * all_weights * tokens, !device.is_gpu());
        stack.par_iter().zip(found).for_each(|(&probe, outputs)| on_outputs(probe, outputs));
    }
    Ok(())
}

/// About the values that a forward pass of one probe makes for each token or row.
pub(super) fn values_of_token(architecture: &Architecture, outputs: usize) -> usize {
    let window = match architecture {
        Architecture::Attention(.., window) => *window,
        Architecture::TokenLinear(aggregate) => aggregate.window(),
        _ => None,
    };
    let units: usize = architecture.shapes(0, outputs).iter().map(|[units, _]| units).sum();
    units * (3 + window.unwrap_or(0))
}
