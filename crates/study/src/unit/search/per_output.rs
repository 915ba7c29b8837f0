//! The search of a probe with `l2_per_output`, in which every label set makes the choices of its outputs.

use std::slice;

use results::store::ValidationScore;
use train::{OutputChoices, Status};

use super::request::{Aim, Search};
use super::round::Layer;
use crate::Error;
use crate::plan::TaskProbe;
use crate::running::stopwatch::Phase;
use crate::settings::Weights;
use crate::unit::per_output::{keeps_weights, with_ridge};
use crate::unit::scoring::{Candidate, Scorer};

impl Search<'_> {
    /// Whether anything reads the weights of a label set's fit here. A final fit or a curve may need only its choices.
    fn needs_weights(&self, scorer: &Scorer, task_probe: TaskProbe, set: usize) -> bool {
        let settings = &scorer.plan.settings;
        let is_tested = self.aim == Aim::Study && !settings.evaluate.final_fit;
        let has_other_use =
            settings.criterion().is_some() || settings.has_geometry() || settings.output.weights == Weights::All;
        keeps_weights(scorer, task_probe, set) && (is_tested || has_other_use)
    }

    /// Fits and validates every label set that is needed of the task and probe at `position`.
    pub(super) fn choose_per_output(&self, position: usize, layer: &mut Layer) -> Result<(), Error> {
        let task_probe = self.task_probes[position];
        let task = task_probe.task;
        let scorer = layer.scorer;
        let is_needed = |&set: &usize| self.aim.chooses(task_probe, set) || self.aim.follows(task_probe, set);
        layer.choices[position] = vec![0; task.label_sets.len()];
        self.timed(Phase::Fitting, || {
            with_ridge(&scorer, task_probe, self.train, &scorer.fold.val, |ridge, values| {
                for set in (0..task.label_sets.len()).filter(is_needed) {
                    let labels = &task.label_sets[set].labels;
                    let OutputChoices { places, fit, validation } = ridge
                        .choose(labels, values, self.needs_weights(&scorer, task_probe, set))
                        .map_err(Error::in_layer(scorer.name))?;
                    let trail = &mut layer.trails[position][set];
                    // Only the real labels choose a layer, which the study may do by another metric.
                    trail.scores[0] = if set == 0 && scorer.plan.settings.criterion().is_some() {
                        let candidate = Candidate { seeds: slice::from_ref(&fit), labels, space: &task.space };
                        scorer.validation_scores(&[candidate])?.remove(0)
                    } else {
                        let score = validation.filter(|_| fit.status != Status::Diverged);
                        vec![score.map(|score| ValidationScore {
                            loss: score.loss,
                            primary: score.primary,
                            cost: score.loss,
                        })]
                    };
                    trail.fits[0] = vec![fit];
                    trail.output_choices = places;
                    (self.on_fit)(position, 0);
                }
                Ok(())
            })
        })
    }
}
