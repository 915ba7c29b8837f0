//! Fitting and validating the label sets of some layers, in rounds.
//!
//! In each round every label set that makes a choice asks for the settings that its own validation scores call for. The
//! real labels and each permutation follow one rule and never see each other's scores, so they stay exchangeable. A last
//! round fits the matched sets at the real labels' choice. Each fit is scored once.

mod lookout;
mod per_output;
mod request;
mod round;
mod rule;
mod trail;

use results::store::LabelSetFits;
use train::Design;

use super::scoring::UnitFits;
use crate::Error;
use crate::plan::TaskProbe;
pub(super) use request::{Aim, Search};
use round::{Layer, Wish};
use trail::{Course, Trail};

/// The fits on one layer, and what validation made of them. Both are by task and probe, and then by label set.
pub(super) struct Found {
    pub fits: UnitFits,
    pub validated: Vec<Vec<LabelSetFits>>,
}

impl Search<'_> {
    /// What is found on each layer. `designs` are those of the training rows, if they were made ahead.
    pub fn run(&self, designs: Vec<Design>) -> Result<Vec<Found>, Error> {
        let val = &self.scorers[0].fold.val;
        let courses =
            Vec::from_iter(self.task_probes.iter().map(|&task_probe| Course::new(task_probe, self.train, val)));
        let blank = |task_probe: &TaskProbe| {
            vec![Trail::new(task_probe.fitted.settings.len()); task_probe.task.label_sets.len()]
        };
        let mut designs = designs.into_iter();
        let begin = |&scorer| Layer {
            scorer,
            design: designs.next(),
            trails: self.task_probes.iter().map(blank).collect(),
            choices: courses.iter().map(|_| Vec::new()).collect(),
            wishes: Vec::new(),
        };
        let mut layers: Vec<Layer> = self.scorers.iter().map(begin).collect();

        let (per_output, shared): (Vec<usize>, Vec<usize>) =
            (0..courses.len()).partition(|&at| self.task_probes[at].probe.l2_per_output);
        // The linear probes go first, so that the designs make room for what the other kinds need.
        for is_linear in [true, false] {
            let positions = Vec::from_iter(shared.iter().copied().filter(|&at| courses[at].is_linear() == is_linear));
            self.search(&courses, &positions, &mut layers)?;
        }
        for layer in &mut layers {
            layer.design = None;
            per_output.iter().try_for_each(|&position| self.choose_per_output(position, layer))?;
        }
        Ok(layers.into_iter().map(|layer| finish(&courses, layer)).collect())
    }

    /// Makes every fit of the `courses` at `positions`.
    fn search(&self, courses: &[Course], positions: &[usize], layers: &mut [Layer]) -> Result<(), Error> {
        let sets =
            |&position: &usize| (0..self.task_probes[position].task.label_sets.len()).map(move |set| (position, set));
        let label_sets = || positions.iter().flat_map(sets);
        let choosing = label_sets().filter(|&(position, set)| self.aim.chooses(self.task_probes[position], set));
        let first_wishes = Vec::from_iter(choosing.map(|(position, set)| Wish { position, set, settings: Vec::new() }));
        layers.iter_mut().for_each(|layer| layer.wishes.clone_from(&first_wishes));
        // A label set that once wants nothing more is done.
        while layers.iter().any(|layer| !layer.wishes.is_empty()) {
            for Layer { wishes, trails, .. } in layers.iter_mut() {
                wishes.retain_mut(|wish| {
                    wish.settings = courses[wish.position].next(wish.set, &trails[wish.position][wish.set]);
                    !wish.settings.is_empty()
                });
            }
            self.grant(courses, layers)?;
        }

        // Choices are made now, so that no permutation gains by a fit that it has only for the real labels' sake.
        for Layer { wishes, trails, choices, .. } in layers.iter_mut() {
            for &position in positions {
                let (course, trails) = (&courses[position], &trails[position]);
                let real = course.validated(&trails[0]);
                for (set, trail) in trails.iter().enumerate() {
                    let chooses = self.aim.chooses(course.task_probe, set);
                    choices[position].push(if chooses { course.validated(trail).chosen } else { real.chosen });
                    if self.aim.follows(course.task_probe, set) {
                        wishes.push(Wish { position, set, settings: course.matching(&real, trail) });
                    }
                }
            }
            wishes.retain(|wish| !wish.settings.is_empty());
        }
        self.grant(courses, layers)
    }
}

fn finish(courses: &[Course], layer: Layer) -> Found {
    let mut found = Found { fits: Vec::new(), validated: Vec::new() };
    for ((course, trails), choices) in courses.iter().zip(layer.trails).zip(layer.choices) {
        let validated = trails.iter().zip(choices).map(|(trail, chosen)| LabelSetFits {
            chosen,
            output_choices: trail.output_choices.clone(),
            ..course.validated(trail)
        });
        found.validated.push(validated.collect());
        found.fits.push(trails.into_iter().map(|trail| course.by_choice(trail.fits)).collect());
    }
    found
}
