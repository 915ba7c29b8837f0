//! Some outputs at some penalties, by the backend's own ridge solver. All calls share its one decomposition.

use std::sync::Arc;

use analysis::LabelSpace;

use super::block::{Block, Part, Solved};
use super::penalties::OutputPenalties;
use crate::fast::linear::rotated::Rotated;
use crate::fitted::fit::untrained;
use crate::input::target::{Path, RowWeights};
use crate::observer::Observer;
use crate::reference::Bases;
use crate::{Design, Fit, Job, Target, TrainError, massive, predict, uses_reference};

/// Outputs are predicted for so many rows at a time.
const TILE_ROWS: usize = 4096;

pub(super) struct Iterative<'a> {
    job: Job<'a>,
    weights: RowWeights<'a>,
    penalties: &'a OutputPenalties,
    decomposition: Decomposition<'a>,
}

enum Decomposition<'a> {
    /// A small subset of the training rows may have no labels.
    NoRows,
    Reference(Bases<'a>),
    Fused(Vec<Design>),
}

impl<'a> Iterative<'a> {
    pub fn new(job: Job<'a>, weights: RowWeights<'a>, penalties: &'a OutputPenalties) -> Result<Self, TrainError> {
        let decomposition = if job.train.is_empty() {
            Decomposition::NoRows
        } else if uses_reference(job.workspace.device) {
            Decomposition::Reference(Bases::new(job)?)
        } else {
            Decomposition::Fused(Design::of_all(job, true)?)
        };
        Ok(Self { job, weights, penalties, decomposition })
    }

    /// The design, if it is on the CPU.
    pub fn rotated(&self) -> Option<&Rotated> {
        if let Decomposition::Fused(designs) = &self.decomposition { designs[0].rotated() } else { None }
    }

    /// For each of `penalties`, the mean squared validation error of some `outputs` of a block.
    pub fn errors(&mut self, block: &Block, outputs: &[usize], penalties: &[f64]) -> Result<Vec<Vec<f64>>, TrainError> {
        let fits = self.path(block, outputs, penalties)?;
        fits.iter().map(|fit| self.squared_errors(block, outputs, fit, self.job.val)).collect()
    }

    /// Fits some `outputs` of a block at one penalty.
    pub fn fit(&mut self, block: &Block, outputs: Vec<usize>, l2: f64) -> Result<Part, TrainError> {
        let mut fit = self.path(block, &outputs, &[l2])?.remove(0);
        let errors = self.squared_errors(block, &outputs, &fit, self.job.train)?;
        let variances = block.weighted_variances(self.job.train, |row| self.weights.of(row).into());
        let layer = Arc::unwrap_or_clone(fit.probe.layers.remove(0));
        let solved = |((output, error), squares): ((usize, f64), f64)| Solved {
            output,
            objective: 0.5 * (error + l2 * squares),
            r2: 1.0 - error / variances[output],
        };
        let outputs = outputs.into_iter().zip(errors).zip(layer.squares()).map(solved).collect();
        Ok(Part { outputs, layer: Some(layer), iterations: fit.iterations, status: fit.status })
    }

    /// The fits at each of `penalties`. All outputs count alike in the solver's stop, whatever their units.
    fn path(&mut self, block: &Block, outputs: &[usize], penalties: &[f64]) -> Result<Vec<Fit>, TrainError> {
        let columns = Vec::from_iter(outputs.iter().map(|output| block.outputs.start + output));
        let space = LabelSpace::Values(block.values.standardised_columns(&columns));
        let target = Target { labels: block.labels, space: &space, grid: &self.penalties.grid };
        let paths = [Path { target, weights: self.weights, l2: penalties.to_vec() }];
        let observer = Observer { on_fit: &|_, _| (), ends_path: None };
        let mut layers = match &mut self.decomposition {
            Decomposition::NoRows => return Ok(vec![untrained(&space, self.job.sources[0].width()); penalties.len()]),
            Decomposition::Reference(bases) => {
                massive::review_paths(self.job, &paths, observer, |observer| bases.fit(&paths, observer))?
            }
            Decomposition::Fused(designs) => self.job.fit_linear(designs, true, &paths, observer)?,
        };
        Ok(layers.remove(0).remove(0))
    }

    /// The weighted mean over `rows` of the squared error of each of the `outputs` that `fit` has.
    fn squared_errors(
        &self,
        block: &Block,
        outputs: &[usize],
        fit: &Fit,
        rows: &[usize],
    ) -> Result<Vec<f64>, TrainError> {
        let total: f64 = rows.iter().map(|&row| f64::from(self.weights.of(row))).sum();
        let mut errors = vec![0.0; outputs.len()];
        for tile in rows.chunks(TILE_ROWS) {
            let predicted =
                predict(self.job.workspace, self.job.sources[0], tile, &[&fit.probe], |_, all| all)?.remove(0);
            for (&row, predicted) in tile.iter().zip(predicted.chunks(outputs.len())) {
                let share = f64::from(self.weights.of(row)) / total;
                let wanted = block.row(row);
                for ((error, &output), predicted) in errors.iter_mut().zip(outputs).zip(predicted) {
                    *error += share * f64::from(predicted - wanted[output]).powi(2);
                }
            }
        }
        Ok(errors)
    }
}
