//! Ridge regression in which each output has a penalty of its own.
//!
//! One decomposition of the layer serves all outputs and penalties. The outputs are taken a block at a time, so only the
//! weights that come out grow with their number.

mod block;
mod closed_form;
mod iterative;
mod penalties;

use std::ops::Range;

use analysis::{Score, Values};
use block::{Block, Part};
use closed_form::{ClosedForm, Products};
use iterative::Iterative;
use kernels::{Matrix, Status};
pub use penalties::OutputPenalties;

use crate::input::target::RowWeights;
use crate::{Dense, Fit, Job, Probe, TrainError};

/// A block has about this many values, and a number of outputs within these. It follows from shapes alone.
const BLOCK_VALUES: usize = 1 << 21;
const BLOCK_OUTPUTS: [usize; 2] = [16, 512];
/// An output goes no further beyond the listed penalties once a step gains less than this share of its error.
const NEGLIGIBLE_GAIN: f64 = 1e-4;
/// A squared error below this share of the output's variance is as good as none.
const PERFECT_SHARE: f64 = 1e-4;

/// The rows of one layer, ready for any label set of values that has a label for each of them.
pub struct OutputRidge<'a> {
    job: Job<'a>,
    penalties: &'a OutputPenalties,
    iterative: Iterative<'a>,
    /// Only the CPU's own kernels have one, for dense rows that all count alike.
    closed_form: Option<ClosedForm>,
}

/// What the validation rows made of one label set.
pub struct OutputChoices {
    /// The place of each output's penalty among [`OutputPenalties::all`].
    pub places: Vec<u16>,
    /// The fit at those penalties.
    pub fit: Fit,
    /// Its score on the validation rows, unless an output is not finite.
    pub validation: Option<Score>,
}

/// The penalty that one output prefers so far.
#[derive(Clone, Copy)]
struct Best {
    place: usize,
    error: f64,
}

/// A block of outputs, with its products if there is a closed form.
struct Prepared<'a> {
    block: Block<'a>,
    products: Option<Products>,
}

impl<'a> OutputRidge<'a> {
    /// Decomposes the training rows of the job's only source.
    pub(crate) fn new(
        job: Job<'a>,
        weights: RowWeights<'a>,
        penalties: &'a OutputPenalties,
    ) -> Result<Self, TrainError> {
        let iterative = Iterative::new(job, weights, penalties)?;
        let design = iterative.rotated().filter(|design| design.is_exact() && weights.0.is_none());
        let closed_form = design.map(|design| ClosedForm::new(job, design, penalties)).transpose()?;
        Ok(Self { job, penalties, iterative, closed_form })
    }

    /// About what the work on one block takes, for so many training and validation `rows` of this `width`.
    pub fn block_bytes(outputs: usize, rows: usize, width: usize) -> usize {
        // The iterative solvers keep a history of steps, and a fit at each penalty.
        size_of::<f32>() * block_len(rows, width).min(outputs) * (6 * rows + 48 * width)
    }

    /// Lets each output choose the penalty with its least squared error on the validation rows.
    ///
    /// Without `keeps_weights` the fit's probe has no outputs, and [`Self::fit`] gives it when it is needed.
    pub fn choose(
        &mut self,
        labels: &[Option<u32>],
        values: &Values,
        keeps_weights: bool,
    ) -> Result<OutputChoices, TrainError> {
        let mut whole = Whole::new(values, self.job.sources[0].width(), keeps_weights);
        let mut places = Vec::new();
        let mut loss = 0.0;
        let mut unexplained = 0.0;
        for block in self.blocks(labels, values) {
            let prepared = self.prepare(block)?;
            let best = self.search(&prepared)?;
            let scales = &values.scales[prepared.block.outputs.clone()];
            for ((best, scale), variance) in best.iter().zip(scales).zip(prepared.block.variances(self.job.val)) {
                loss += 0.5 * best.error * scale * scale;
                unexplained += best.error / variance;
            }
            let chosen = Vec::from_iter(best.iter().map(|best| best.place as u16));
            self.add_fits(&prepared, &chosen, &mut whole)?;
            places.extend(chosen);
        }
        let primary = Some(1.0 - unexplained / places.len() as f64).filter(|score| score.is_finite());
        let validation = loss.is_finite().then_some(Score { loss, primary });
        Ok(OutputChoices { places, fit: whole.into_fit(), validation })
    }

    /// Fits each output at the penalty that has its place among [`OutputPenalties::all`].
    pub fn fit(&mut self, labels: &[Option<u32>], values: &Values, places: &[u16]) -> Result<Fit, TrainError> {
        let mut whole = Whole::new(values, self.job.sources[0].width(), true);
        for block in self.blocks(labels, values) {
            let places = &places[block.outputs.clone()];
            self.add_fits(&self.prepare(block)?, places, &mut whole)?;
        }
        Ok(whole.into_fit())
    }

    /// For each listed penalty, each output's mean squared error on the validation rows.
    pub(crate) fn listed_errors(
        &mut self,
        labels: &[Option<u32>],
        values: &Values,
    ) -> Result<Vec<Vec<f64>>, TrainError> {
        let mut errors = vec![Vec::new(); self.penalties.listed.len()];
        for block in self.blocks(labels, values) {
            let outputs = Vec::from_iter(0..block.outputs.len());
            let found = self.errors(&self.prepare(block)?, &outputs, self.penalties.listed.clone())?;
            errors.iter_mut().zip(found).for_each(|(errors, found)| errors.extend(found));
        }
        Ok(errors)
    }

    fn blocks<'b>(&self, labels: &'b [Option<u32>], values: &'b Values) -> Vec<Block<'b>> {
        let len = block_len(self.job.train.len() + self.job.val.len(), self.job.sources[0].width());
        let count = values.scales.len();
        (0..count).step_by(len).map(|first| Block { labels, values, outputs: first..count.min(first + len) }).collect()
    }

    fn prepare<'b>(&self, block: Block<'b>) -> Result<Prepared<'b>, TrainError> {
        self.job.workspace.device.stop.check()?;
        let design = self.iterative.rotated().filter(|_| self.closed_form.is_some());
        Ok(Prepared { products: design.map(|design| Products::new(self.job, design, &block)), block })
    }

    /// Tries every listed penalty. An output that prefers an end of the list then goes on while that gains.
    fn search(&mut self, prepared: &Prepared) -> Result<Vec<Best>, TrainError> {
        let listed = self.penalties.listed.clone();
        let outputs = Vec::from_iter(0..prepared.block.outputs.len());
        let mut best = vec![Best { place: listed.start, error: f64::INFINITY }; outputs.len()];
        for (place, errors) in listed.clone().zip(self.errors(prepared, &outputs, listed.clone())?) {
            for (best, error) in best.iter_mut().zip(errors).filter(|(best, error)| *error < best.error) {
                *best = Best { place, error };
            }
        }

        let stronger = Vec::from_iter((0..listed.start).rev());
        let weaker = Vec::from_iter(listed.end..self.penalties.all.len());
        for (end, further) in [(listed.start, stronger), (listed.end - 1, weaker)] {
            let mut going_on = Vec::from_iter(outputs.iter().copied().filter(|&output| best[output].place == end));
            for place in further {
                if going_on.is_empty() {
                    break;
                }
                let errors = self.errors(prepared, &going_on, place..place + 1)?.concat();
                for (output, error) in std::mem::take(&mut going_on).into_iter().zip(errors) {
                    let gain = best[output].error - error;
                    if gain > 0.0 {
                        best[output] = Best { place, error };
                    }
                    going_on.extend((gain > NEGLIGIBLE_GAIN * (error + PERFECT_SHARE)).then_some(output));
                }
            }
        }
        Ok(best)
    }

    /// How many of the strongest penalties the closed form is exact for.
    fn exact_penalties(&self) -> usize {
        self.closed_form.as_ref().map_or(0, |closed_form| closed_form.exact_penalties)
    }

    /// For the penalty at each of `places`, the mean squared validation error of some `outputs` of a block.
    fn errors(
        &mut self,
        prepared: &Prepared,
        outputs: &[usize],
        places: Range<usize>,
    ) -> Result<Vec<Vec<f64>>, TrainError> {
        let (exact, inexact) = self.penalties.all[places.clone()]
            .split_at(self.exact_penalties().clamp(places.start, places.end) - places.start);
        let mut errors = Vec::new();
        if let Some((closed_form, products)) = self.closed_form.as_ref().zip(prepared.products.as_ref()) {
            errors.extend(exact.iter().map(|&l2| closed_form.errors(self.job, products, outputs, l2)));
        }
        if !inexact.is_empty() {
            errors.extend(self.iterative.errors(&prepared.block, outputs, inexact)?);
        }
        Ok(errors)
    }

    /// Fits the outputs of a block, each at the penalty of its place.
    fn add_fits(&mut self, prepared: &Prepared, places: &[u16], whole: &mut Whole) -> Result<(), TrainError> {
        let block = &prepared.block;
        let exact_penalties = self.exact_penalties();
        let with_penalty = |output: usize| (output, self.penalties.all[usize::from(places[output])]);
        let (exact, inexact): (Vec<_>, Vec<_>) =
            (0..places.len()).map(with_penalty).partition(|&(output, _)| usize::from(places[output]) < exact_penalties);
        if let Some((design, products)) = self.iterative.rotated().zip(prepared.products.as_ref())
            && !exact.is_empty()
        {
            whole.add(block, products.fit(self.job, design, &exact, whole.keeps_weights()));
        }
        for &l2 in &self.penalties.all {
            let outputs = Vec::from_iter(inexact.iter().filter(|pair| pair.1 == l2).map(|pair| pair.0));
            if !outputs.is_empty() {
                whole.add(block, self.iterative.fit(block, outputs, l2)?);
            }
        }
        Ok(())
    }
}

fn block_len(rows: usize, width: usize) -> usize {
    let [least, most] = BLOCK_OUTPUTS;
    (BLOCK_VALUES / rows.max(width)).clamp(least, most)
}

/// The fit of all outputs, as its parts come in.
struct Whole {
    width: usize,
    /// These two are empty if the weights are not wanted.
    weight: Vec<f32>,
    bias: Vec<f32>,
    objective: f64,
    /// The mean over all outputs of the R² of those so far.
    explained: f64,
    iterations: u32,
    status: Status,
}

impl Whole {
    fn new(values: &Values, width: usize, keeps_weights: bool) -> Self {
        let outputs = if keeps_weights { values.scales.len() } else { 0 };
        let weight = vec![0.0; outputs * width];
        let bias = vec![0.0; outputs];
        Self { width, weight, bias, objective: 0.0, explained: 0.0, iterations: 0, status: Status::Converged }
    }

    fn keeps_weights(&self) -> bool {
        !self.bias.is_empty()
    }

    fn add(&mut self, block: &Block, part: Part) {
        let scales = &block.values.scales;
        for (place, solved) in part.outputs.iter().enumerate() {
            let output = block.outputs.start + solved.output;
            self.objective += solved.objective * scales[output] * scales[output];
            self.explained += solved.r2 / scales.len() as f64;
            if let Some(layer) = part.layer.as_ref().filter(|_| self.keeps_weights()) {
                self.weight[output * self.width..][..self.width].copy_from_slice(layer.weight.row(place));
                self.bias[output] = layer.bias[place];
            }
        }
        self.iterations = self.iterations.max(part.iterations);
        if self.status.is_finished() || part.status == Status::Diverged {
            self.status = part.status;
        }
    }

    fn into_fit(self) -> Fit {
        let weight = Matrix::new(self.bias.len(), self.width, self.weight);
        Fit {
            probe: Probe::linear(Dense { weight, bias: self.bias }),
            objective: Some(self.objective).filter(|objective| objective.is_finite()),
            primary: Some(self.explained).filter(|score| score.is_finite()),
            iterations: self.iterations,
            status: self.status,
            pacing: None,
        }
    }
}
