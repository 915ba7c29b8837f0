//! The buffers of one stack, and its course from the starting weights to certified fits.

mod iteration;

use std::ops::Range;

use super::bands::Bands;
use super::basis::Axes;
use super::layout::{Lane, Sizes, lane_table};
use super::{DeviceLayer, lbfgs};
use crate::gpu::{Buffer, CUBE, DeviceMatrix, FULL_LAUNCH, Gpu};
use crate::progress::{Headway, Standing};
use crate::rules::{self, RECORD_LEN, STAGE, STATE_LEN, TOLERANCE};
use crate::{DeviceError, EndsPath, Problem, Solution};

const ITERATIONS_PER_READ: usize = 4;
const ROWS_PER_TILE: usize = 4 * CUBE;
const MAX_TILES: usize = 64;
/// A fit that must come closer to its optimum than this is done in `f32` throughout.
const LEAST_HALF_TOLERANCE: f32 = 5e-6;
/// Rounding to `f16` adds noise along every axis. A problem whose flattest one has less than this share of the mean
/// curvature is done in `f32` too.
const LEAST_HALF_CURVATURE: f32 = 1e-5;

/// A fit in `f16` ends at this share of its tolerance, so that rounding seldom leaves it short when it is certified.
const HALF_MARGIN: f32 = 0.8;

/// Is told the layer, the problem and the penalty of a fit that has ended.
type OnFit<'a> = &'a dyn Fn(usize, usize, usize);

/// The buffers that have a value for each row, for one band of rows.
struct Band {
    rows: Range<usize>,
    sizes: Sizes,
    labels: Buffer,
    row_weights: Buffer,
    /// With a row for each output of every lane.
    logits: Buffer,
    /// The change in the logits, and then the residuals. It is laid out as the products are.
    work: DeviceMatrix,
}

pub(super) struct Stack<'a> {
    gpu: &'a Gpu,
    problems: &'a [Problem],
    layers: &'a [DeviceLayer<'a>],
    features: Bands<'a>,
    axes: Axes<'a>,
    /// `[rows, width]` of one layer.
    shape: [usize; 2],
    bands: Vec<Band>,
    /// The first band's, for kernels that read no rows.
    sizes: Sizes,
    lanes: Vec<Lane>,
    active: Vec<Lane>,
    table: Buffer,
    states: Buffer,
    /// Every layer's mean squares, then every problem's penalties.
    constants: Buffer,
    vectors: Buffer,
    /// Each lane's inner products.
    tables: Buffer,
    curvatures: Buffer,
    /// The directions on their way into a product, and then the gradients that come out of one.
    packed: DeviceMatrix,
    /// The same for the features.
    spare: DeviceMatrix,
    /// Each tile's share of the sums over rows, and each chunk's of those over coordinates.
    partial_sums: Buffer,
    chunk_sums: Buffer,
    fits: DeviceMatrix,
    records: Buffer,
}

impl<'a> Stack<'a> {
    pub fn new(
        gpu: &'a Gpu,
        rows: usize,
        layers: &'a [DeviceLayer],
        problems: &'a [Problem],
        feature_room: usize,
    ) -> Result<Self, DeviceError> {
        let (width, coordinates) = (layers[0].basis.width(), layers[0].basis.coordinates());
        let lanes = Lane::lay_out(problems, layers.len(), coordinates);
        let outputs: usize = lanes.iter().map(|lane| lane.outputs).sum();
        let layer_outputs = outputs / layers.len();
        let penalties = lanes.iter().map(|lane| lane.last_stage).max().unwrap_or(1);
        let chunks = (4 * FULL_LAUNCH).div_ceil(lanes.len()).min(coordinates.div_ceil(lbfgs::CHUNK));
        let features = Bands::new(gpu, rows, layers, layer_outputs, feature_room);
        let ranges: Vec<Range<usize>> = features.ranges().collect();
        let tiles = ranges[0].len().div_ceil(ROWS_PER_TILE).min(MAX_TILES);
        let packed = gpu.matrix([layers.len(), layer_outputs, coordinates])?;

        let band = |(index, rows): (usize, &Range<usize>)| {
            let work = gpu.matrix([layers.len(), layer_outputs, rows.len()])?;
            let labels: Vec<_> = problems.iter().map(|problem| &problem.labels[rows.clone()]).collect();
            let weights: Vec<_> = problems.iter().map(|problem| &problem.row_weights[rows.clone()]).collect();
            let sizes = Sizes {
                rows: rows.len(),
                row_stride: work.layout.stride,
                coordinates,
                coordinate_stride: packed.layout.stride,
                outputs,
                layer_outputs,
                penalties,
                chunks,
                tiles,
                first_tile: index * tiles,
                all_tiles: tiles * ranges.len(),
            };
            let (labels, row_weights) = (gpu.upload(labels.concat())?, gpu.upload(weights.concat())?);
            let logits = gpu.unwritten(outputs * rows.len())?;
            Ok(Band { rows: rows.clone(), sizes, labels, row_weights, logits, work })
        };
        let bands: Vec<Band> = ranges.iter().enumerate().map(band).collect::<Result<_, DeviceError>>()?;

        let fits = gpu.matrix([layers.len(), penalties * layer_outputs, coordinates])?;
        let starts: Vec<&[f32]> = problems.iter().map(|problem| problem.start.values()).collect();
        let starts = gpu.upload_matrix(&crate::Matrix::new(layer_outputs, coordinates, starts.concat()))?;
        for layer in 0..layers.len() {
            gpu.copy(&starts, &fits.matrices(layer..layer + 1).rows(0..layer_outputs));
        }
        let squares = layers.iter().map(|layer| &layer.basis.mean_squares[..]);
        let constants: Vec<&[f32]> = squares.chain(problems.iter().map(|problem| &problem.penalties[..])).collect();
        Ok(Self {
            axes: Axes::new(gpu, &layers.iter().map(|layer| layer.basis).collect::<Vec<_>>())?,
            table: gpu.unwritten(1)?,
            states: gpu.unwritten(1)?,
            constants: gpu.upload(constants.concat())?,
            vectors: gpu.unwritten(lbfgs::PLANES * outputs * coordinates)?,
            tables: gpu.zeros(lbfgs::TABLE_LEN * lanes.len())?,
            curvatures: gpu.zeros(outputs)?,
            spare: gpu.matrix([layers.len(), layer_outputs, width])?,
            partial_sums: gpu.zeros((2 * lanes.len() + outputs) * tiles * ranges.len())?,
            chunk_sums: gpu.zeros(4 * lanes.len() * chunks)?,
            records: gpu.zeros(lanes.len() * penalties * RECORD_LEN)?,
            active: Vec::new(),
            sizes: bands[0].sizes,
            shape: [rows, width],
            gpu,
            problems,
            layers,
            features,
            bands,
            lanes,
            packed,
            fits,
        })
    }

    /// Every fit with its layer.
    pub fn run(mut self, on_fit: OnFit, ends_path: Option<EndsPath>) -> Result<Vec<(usize, Solution)>, DeviceError> {
        let in_half = self.gpu.units.is_some() && self.problems.iter().all(|problem| self.suits_half(problem));
        self.start(in_half)?;
        self.iterate(ITERATIONS_PER_READ, on_fit, ends_path)?;
        if in_half {
            self.certify()?;
        }
        self.solutions(|lane| 0..lane.last_stage)
    }

    /// Least squares takes too few iterations to gain from a second precision.
    fn suits_half(&self, problem: &Problem) -> bool {
        let weakest = problem.penalties.iter().copied().fold(f32::INFINITY, f32::min);
        let is_curved = |layer: &DeviceLayer| {
            let squares = &layer.basis.mean_squares[1..];
            let least = squares.iter().copied().filter(|&square| square > 0.0).fold(f32::INFINITY, f32::min);
            least + weakest >= LEAST_HALF_CURVATURE * squares.iter().sum::<f32>() / squares.len() as f32
        };
        problem.classes != Problem::LEAST_SQUARES
            && problem.tolerance >= LEAST_HALF_TOLERANCE
            && self.layers.iter().all(is_curved)
    }

    /// Puts every lane at the start of its path.
    pub(super) fn start(&mut self, in_half: bool) -> Result<(), DeviceError> {
        self.features.load(in_half)?;
        let state = |lane: &Lane| {
            let mut state = rules::initial_state(&self.problems[lane.problem]);
            state[TOLERANCE] *= if in_half { HALF_MARGIN } else { 1.0 };
            state
        };
        self.begin(self.lanes.clone(), self.lanes.iter().flat_map(state).collect())
    }

    /// Judges every fit again by products in `f32`, a penalty at a time, and goes on with those that fall short.
    fn certify(&mut self) -> Result<(), DeviceError> {
        let records = self.gpu.read(&self.records)?;
        self.features.load(false)?;
        for stage in 0..self.sizes.penalties {
            let state = |lane: &Lane| {
                rules::resumed_state(&self.problems[lane.problem], stage, self.record(&records, lane, stage))
            };
            let lanes = self.lanes.iter().filter(|lane| stage < lane.last_stage);
            let lanes = lanes.map(|&lane| Lane { last_stage: stage + 1, ..lane }).collect();
            self.begin(lanes, self.lanes.iter().flat_map(state).collect())?;
            // Nearly all pass at once, and the others after a step or two.
            self.iterate(1, &|_, _, _| (), None)?;
        }
        Ok(())
    }

    fn begin(&mut self, lanes: Vec<Lane>, states: Vec<f32>) -> Result<(), DeviceError> {
        self.active = lanes;
        self.table = self.gpu.upload(lane_table(&self.active, self.sizes.layer_outputs))?;
        self.states = self.gpu.upload(states)?;
        self.bands.iter().for_each(|band| self.gpu.clear(&band.logits));
        self.aim_at_fits();
        Ok(())
    }

    /// Iterates until every active lane has ended. It looks at them after each `round` of iterations.
    fn iterate(&mut self, round: usize, on_fit: OnFit, ends_path: Option<EndsPath>) -> Result<(), DeviceError> {
        let mut stages = vec![0; self.lanes.len()];
        let mut earlier_states: Vec<u32> = Vec::new();
        let mut headway = Headway::new(&self.gpu.meter.progress, self.shape);
        while !self.active.is_empty() {
            self.gpu.stop.check()?;
            for _ in 0..round {
                self.gpu.meter.count_iteration(self.active_outputs(), self.shape);
                self.step()?;
                self.turn();
            }
            let states = self.gpu.read(&self.states)?;
            // Every iteration counts itself in a lane's state, so without this a dead device would be waited on for ever.
            if earlier_states == bytemuck::cast_slice::<f32, u32>(&states) {
                return Err(DeviceError::Mismatch("the solver's iterations changed nothing there".into()));
            }
            earlier_states = bytemuck::cast_slice(&states).to_vec();
            headway.report(self.active.iter().map(|lane| Standing {
                lane: lane.index,
                problem: &self.problems[lane.problem],
                state: &states[lane.index * STATE_LEN..][..STATE_LEN],
            }));
            let before = self.active.len();
            let reached = |lane: &Lane| (states[lane.index * STATE_LEN + STAGE] as usize).min(lane.last_stage);
            if let Some(ends_path) = ends_path {
                self.end_paths(ends_path, |lane| stages[lane.index]..reached(lane))?;
            }
            self.active.retain(|lane| {
                for ended in std::mem::replace(&mut stages[lane.index], reached(lane))..reached(lane) {
                    on_fit(lane.layer, lane.problem, ended);
                }
                reached(lane) < lane.last_stage
            });
            if (1..before).contains(&self.active.len()) {
                self.table = self.gpu.upload(lane_table(&self.active, self.sizes.layer_outputs))?;
            }
        }
        Ok(())
    }

    fn active_outputs(&self) -> usize {
        self.active.iter().map(|lane| lane.outputs).sum()
    }

    fn record<'r>(&self, records: &'r [f32], lane: &Lane, stage: usize) -> &'r [f32] {
        &records[(lane.index * self.sizes.penalties + stage) * RECORD_LEN..][..RECORD_LEN]
    }

    /// Shortens the path of each lane that is to stop at one of its `fresh` fits.
    fn end_paths(&mut self, ends_path: EndsPath, fresh: impl Fn(&Lane) -> Range<usize>) -> Result<(), DeviceError> {
        let ended = self.solutions(fresh)?;
        for layer in 0..self.layers.len() {
            let fits: Vec<Solution> = ended.iter().filter(|fit| fit.0 == layer).map(|fit| fit.1.clone()).collect();
            if fits.is_empty() {
                continue;
            }
            for (fit, _) in fits.iter().zip(ends_path(layer, &fits)).filter(|(_, ends)| *ends) {
                let lanes = self.lanes.iter_mut().chain(&mut self.active);
                for lane in lanes.filter(|lane| (lane.layer, lane.problem) == (layer, fit.problem)) {
                    lane.last_stage = lane.last_stage.min(fit.penalty + 1);
                }
            }
        }
        Ok(())
    }

    /// Each lane's fits at its `stages`, with their layers, the strongest penalty first.
    fn solutions(&self, stages: impl Fn(&Lane) -> Range<usize>) -> Result<Vec<(usize, Solution)>, DeviceError> {
        let (gpu, Sizes { layer_outputs, penalties, .. }) = (self.gpu, self.sizes);
        let (records, mut solutions) = (gpu.read(&self.records)?, Vec::new());
        for stage in 0..penalties {
            let lanes: Vec<&Lane> = self.lanes.iter().filter(|lane| stages(lane).contains(&stage)).collect();
            if lanes.is_empty() {
                continue;
            }
            // The basis writes over what it is given, and between iterations this buffer is free.
            gpu.copy(&self.fits.rows(stage * layer_outputs..(stage + 1) * layer_outputs), &self.packed);
            let weights = gpu.download(&self.axes.to_features(&self.packed, &self.spare)?)?;
            for lane in lanes {
                let weights = weights.slice_rows(lane.home..lane.home + lane.outputs);
                let record = self.record(&records, lane, stage);
                solutions.push((lane.layer, rules::solution(lane.problem, stage, weights, record)));
            }
        }
        Ok(solutions)
    }

    /// After [`Self::step`], each lane's loss, and the gradient for each output.
    #[cfg(test)]
    pub(super) fn losses_and_gradients(&self) -> (Vec<f32>, Vec<f32>) {
        let states = self.gpu.read(&self.states).unwrap();
        let losses = states.chunks(STATE_LEN).map(|state| state[rules::LOSS]).collect();
        (losses, self.gpu.download(&self.packed).unwrap().into_values())
    }
}
