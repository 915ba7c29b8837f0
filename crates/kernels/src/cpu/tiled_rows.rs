//! A pass over all rows of one problem on the CPU, with a tile for each thread.

use std::ops::Range;

use cpu_kernels::column_blocks;
use cpu_kernels::fused::{StepSums, TILE, Tile};
use cpu_kernels::product::multiply;
use cpu_kernels::simd::{add_scaled, vectorized};
use rayon::prelude::*;

use super::TiledLayer;
use crate::tiled::{self, Pass, TILE_ROWS, TiledRows, sampled_rows};
use crate::{Device, DeviceError, Features, Matrix, Operator, Problem, Problems, Solution};

/// The fits of number `index` of `problems`, by tiles.
pub(crate) fn solve_tiled(
    features: &Features,
    problems: &Problems,
    index: usize,
    device: &Device,
) -> Result<Vec<Solution>, DeviceError> {
    let problem = (problems.make)(index);
    let sample = features.values.to_outputs.columns(&sampled_rows(problem.labels.len()));
    let layer = TiledLayer { number: 0, features, sample: &sample, meter: &device.meter, stop: &device.stop };
    layer.solve(problems, index, &problem, &mut HostRows::new(device, &features.values, &problem, problems.room))
}

struct HostRows<'a> {
    device: &'a Device,
    values: &'a Operator,
    problem: &'a Problem,
    tile_rows: usize,
    /// There is one for each tile that is worked on at a time. Their number changes no sum.
    buffers: Vec<TileBuffers>,
}

struct TileBuffers {
    logits: Matrix,
    /// The logits less the intercepts, and then the residuals.
    work: Matrix,
    gradient: Matrix,
}

/// A pass's weights, as its products take them.
struct Weights {
    /// They stay out of the product, whose rounding to their scale would lose small weights.
    intercepts: Vec<f32>,
    /// All other weights, unless they are 0, as they are at the start of a path.
    slopes: Option<Matrix>,
}

impl<'a> HostRows<'a> {
    fn new(device: &'a Device, values: &'a Operator, problem: &'a Problem, room: usize) -> Self {
        let shape @ [rows, width] = values.shape();
        let outputs = problem.start.shape()[0];
        // A tile's gradient has every feature, which a few sparse rows would not repay.
        let tile_rows = if values.is_sparse() { width.min(rows).next_multiple_of(TILE_ROWS) } else { TILE_ROWS };
        let spare = room.saturating_sub(tiled::bytes(shape, outputs));
        let at_once = 1 + spare / tiled::tile_bytes([tile_rows, width], outputs);
        let buffers = (0..at_once.min(rayon::current_num_threads())).map(|_| TileBuffers {
            logits: Matrix::zeros(outputs, TILE),
            work: Matrix::zeros(outputs, tile_rows),
            gradient: Matrix::zeros(outputs, width),
        });
        Self { device, values, problem, tile_rows, buffers: buffers.collect() }
    }
}

impl TiledRows for HostRows<'_> {
    fn pass(&mut self, weights: &Matrix) -> Result<Pass, DeviceError> {
        let [rows, width] = self.values.shape();
        let outputs = weights.shape()[0];
        let mut slopes = weights.clone();
        let intercepts = slopes.rows_mut().map(|row| std::mem::take(&mut row[0])).collect();
        let slopes = Some(slopes).filter(|slopes| slopes.values().iter().any(|&weight| weight != 0.0));
        let products = 1 + usize::from(slopes.is_some());
        self.device.meter.count_flops(2 * products * outputs * rows * width, true);
        let weights = Weights { intercepts, slopes };

        let mut gradient = Matrix::zeros(outputs, width);
        let (mut loss, mut correct, mut curvatures) = (0.0, 0.0, vec![0.0; outputs]);
        let tiles =
            Vec::from_iter((0..rows).step_by(self.tile_rows).map(|first| first..rows.min(first + self.tile_rows)));
        for tiles in tiles.chunks(self.buffers.len()) {
            self.device.stop.check()?;
            let of_tile = |(rows, buffers): (&Range<usize>, &mut TileBuffers)| {
                buffers.fill(self.values, self.problem, rows.clone(), &weights)
            };
            let sums: Vec<Vec<StepSums>> = tiles.par_iter().zip(&mut self.buffers).map(of_tile).collect();
            for sums in sums.iter().flatten() {
                loss += f64::from(sums.loss);
                correct += f64::from(sums.correct);
                curvatures.iter_mut().zip(&sums.curvatures).for_each(|(sum, &term)| *sum += f64::from(term));
            }
            gradient.par_rows_mut().enumerate().with_min_len(64).for_each(|(output, sum)| {
                for buffers in &self.buffers[..tiles.len()] {
                    vectorized(|| add_scaled(sum, 1.0, buffers.gradient.row(output)));
                }
            });
        }
        let curvatures = curvatures.into_iter().map(|sum: f64| sum as f32).collect();
        Ok(Pass { loss: loss as f32, correct: correct as f32, curvatures, gradient })
    }
}

impl TileBuffers {
    /// Leaves the gradient of `rows` here, and returns their other sums.
    fn fill(&mut self, values: &Operator, problem: &Problem, rows: Range<usize>, weights: &Weights) -> Vec<StepSums> {
        let mut work: Vec<&mut [f32]> = self.work.rows_mut().map(|row| &mut row[..rows.len()]).collect();
        match &weights.slopes {
            Some(slopes) => {
                let factor = values.to_outputs.columns(std::slice::from_ref(&rows));
                multiply(slopes.rows().collect(), &factor, work.iter_mut().map(|row| &mut **row).collect());
            }
            None => work.iter_mut().for_each(|row| row.fill(0.0)),
        }

        let targets = problem.labels[rows.clone()].chunks(TILE).zip(problem.row_weights[rows.clone()].chunks(TILE));
        let of_part = |((labels, row_weights), work)| {
            let logits: Vec<&mut [f32]> = self.logits.rows_mut().collect();
            let mut tile = Tile { labels, row_weights, logits, work };
            vectorized(
                #[inline(always)]
                || {
                    tile.logits.iter_mut().zip(&weights.intercepts).for_each(|(row, &intercept)| row.fill(intercept));
                    tile.step(1.0)
                },
            )
        };
        let sums = targets.zip(column_blocks(work, TILE)).map(of_part).collect();

        let residuals = self.work.rows().map(|row| &row[..rows.len()]).collect();
        multiply(residuals, &values.to_gradients.rows(rows), self.gradient.rows_mut().collect());
        sums
    }
}
