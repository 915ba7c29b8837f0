//! The training rows of a convex solver, as tiles on the device.

use std::ops::Range;

use burn::tensor::Tensor;
use kernels::Device;

use super::basis::Basis;
use super::stacks::tile_rows;
use crate::input::axes::is_signal;
use crate::{Source, TrainError, Workspace};

/// A coordinate that holds only rounding error is given this mean square, so that no step moves its weight.
const FROZEN: f32 = 1e20;

/// Some features, and the coordinates that they are fitted in.
#[derive(Clone, Copy)]
pub(super) struct Input<'a> {
    pub source: &'a dyn Source,
    pub basis: &'a Basis,
}

/// One input that all probes read, or one for each probe. Burn has no sparse tensors, so sparse rows are filled in.
pub(super) struct Features<'a> {
    pub device: &'a Device,
    pub inputs: Vec<Input<'a>>,
    pub rows: &'a [usize],
    /// The most coordinates of any input. The others are padded with zeros.
    pub width: usize,
    tile_rows: usize,
    /// The first tiles, as many as the memory allows. The others are read again for each pass.
    kept: Vec<Tensor<3>>,
}

impl<'a> Features<'a> {
    pub fn new(workspace: Workspace<'a>, inputs: Vec<Input<'a>>, rows: &'a [usize]) -> Result<Self, TrainError> {
        let device = workspace.device;
        let width = inputs.iter().map(|input| input.basis.width()).fold(1, usize::max);
        let values = inputs.len() * width;
        let tile_rows = tile_rows(workspace, values).min(rows.len());
        let room = match device.is_gpu() {
            true => workspace.device_bytes,
            false => workspace.layer_bytes.saturating_add(workspace.stack_bytes / 4),
        };
        let tile_bytes = size_of::<f32>() * device.allow(tile_rows * values)?;
        let mut features = Self { device, inputs, rows, width, tile_rows, kept: Vec::new() };
        features.kept = features.tiles().take(room / tile_bytes).collect::<Result<_, _>>()?;
        Ok(features)
    }

    /// About the values that L-BFGS or FISTA takes for each output of a stack on so many rows and coordinates.
    pub fn values_of_output(workspace: Workspace, rows: usize, width: usize) -> usize {
        2 * rows + 12 * tile_rows(workspace, width).min(rows) + 48 * width
    }

    /// The places of each tile's rows.
    pub fn spans(&self) -> impl Iterator<Item = Range<usize>> {
        (0..self.rows.len()).step_by(self.tile_rows).map(|first| first..self.rows.len().min(first + self.tile_rows))
    }

    /// Each tile, as `[inputs, width, rows]`.
    pub fn tiles(&self) -> impl Iterator<Item = Result<Tensor<3>, TrainError>> {
        self.spans().enumerate().map(|(index, span)| {
            self.device.stop.check()?;
            self.kept.get(index).map_or_else(|| self.read(&self.rows[span]), |tile| Ok(tile.clone()))
        })
    }

    fn read(&self, rows: &[usize]) -> Result<Tensor<3>, TrainError> {
        let mut values = Vec::new();
        for (index, input) in self.inputs.iter().enumerate() {
            values.extend(input.basis.columns(input.source.read(rows)?.filled()));
            values.resize((index + 1) * self.width * rows.len(), 0.0);
        }
        Ok(self.device.tensor(values, [self.inputs.len(), self.width, rows.len()]))
    }

    /// The `[inputs, 1, 1 + width]` mean squares of the constant that an intercept multiplies, and of each coordinate.
    pub fn mean_squares(&self) -> Result<Tensor<3>, TrainError> {
        let mut sums = Tensor::zeros([self.inputs.len(), self.width, 1], self.device.burn());
        for tile in self.tiles() {
            sums = sums + tile?.square().sum_dim(2);
        }
        let measured = self.device.download(sums / self.rows.len() as f32)?;
        let mut squares = Vec::new();
        for (input, measured) in self.inputs.iter().zip(measured.chunks(self.width)) {
            let magnitudes = input.basis.magnitudes.iter().chain(std::iter::repeat(&0.0));
            let checked = |(&square, &size): (&f32, &f64)| if is_signal(square.into(), size) { square } else { FROZEN };
            squares.push(1.0);
            squares.extend(measured.iter().zip(magnitudes).map(checked));
        }
        Ok(self.device.tensor(squares, [self.inputs.len(), 1, 1 + self.width]))
    }

    /// The `[probes, sums, width]` sums of `term` of the one input, given the `[probes, sums, rows]` weights of its rows.
    pub fn weighted_sums(&self, weights: Tensor<3>, term: fn(Tensor<3>) -> Tensor<3>) -> Result<Tensor<3>, TrainError> {
        let [probes, count, rows] = weights.dims();
        let weights = weights.reshape([1, probes * count, rows]);
        let mut sums = Tensor::zeros([1, probes * count, self.width], self.device.burn());
        for (span, tile) in self.spans().zip(self.tiles()) {
            sums = sums + weights.clone().narrow(2, span.start, span.len()).matmul(term(tile?).transpose());
        }
        self.count_products(probes * count);
        Ok(sums.reshape([probes, count, self.width]))
    }

    /// The `[probes, outputs, rows]` products of the one input with `[probes, outputs, width]` directions.
    pub fn project(&self, directions: Tensor<3>) -> Result<Tensor<3>, TrainError> {
        let [probes, outputs, width] = directions.dims();
        let directions = directions.reshape([1, probes * outputs, width]);
        let parts = self.tiles().map(|tile| Ok(directions.clone().matmul(tile?)));
        self.count_products(probes * outputs);
        Ok(Tensor::cat(parts.collect::<Result<_, TrainError>>()?, 2).reshape([probes, outputs, self.rows.len()]))
    }

    /// Tells the meter that so many vectors were multiplied with all rows.
    pub fn count_products(&self, vectors: usize) {
        self.device.meter.count_flops(2 * vectors * self.rows.len() * self.width, !self.device.is_gpu());
    }
}
