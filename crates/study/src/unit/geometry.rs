//! A layer's directions and erasers, for every task. With folds, they are the first fold's.

use data::{Scaling, stream};
use geometry::{Audit, Column, Dataset, Figure, Frame, Latent, MethodError, Property, Stability};
use serde::{Deserialize, Serialize};
use train::Architecture;

use super::scoring::{Candidate, Scorer};
use super::{Block, Fits};
use crate::Error;
use crate::plan::{Covariate, Pairing, Scaled, Sources};
use crate::settings::{Directions, Kind, TestMode};
use crate::store::{Shelf, Span};

/// Of one task.
#[derive(Default, Deserialize, Serialize)]
pub(crate) struct Geometry {
    /// Each method's name and `[rank, width]` directions.
    pub directions: Vec<(String, Span)>,
    pub stability: Vec<Figure>,
    /// Some held-out rows, each with its place in two dimensions.
    pub view: Vec<(usize, [f32; 2])>,
    /// Each method's name, and its mean, read and write.
    pub erasers: Vec<(String, [Span; 3])>,
    pub erasure: Vec<Figure>,
}

/// A layer whose probes have been fitted and chosen.
pub(super) struct Surveyor<'a> {
    pub scorer: Scorer<'a>,
    pub sources: &'a Sources,
    pub scaling: &'a Scaling,
    /// The layer in each transfer set that has it.
    pub transferred: &'a [Option<Scaled<'a>>],
    pub fits: &'a Fits,
    pub blocks: &'a [Block],
}

impl Surveyor<'_> {
    pub fn survey(&self, shelf: &mut Shelf) -> Result<Vec<Geometry>, Error> {
        let tasks = 0..if self.scorer.plan.settings.has_geometry() { self.scorer.plan.tasks.len() } else { 0 };
        tasks.map(|task| self.task(task, shelf)).collect::<Result<_, _>>().map_err(Error::in_method(self.scorer.name))
    }

    /// Each of the task's probes, with the seeds of the setting that validation chose.
    fn chosen(&self, task: usize) -> impl Iterator<Item = (Pairing<'_>, usize, &[train::Fit])> {
        let (plan, probes) = (self.scorer.plan, self.scorer.plan.grids.len());
        let all = plan.pairings().zip(self.blocks.iter().zip(self.fits)).skip(task * probes).take(probes);
        all.map(|(pairing, (block, fits))| {
            (pairing, block.chosen(), Candidate::new(pairing, fits, 0, block.chosen()).seeds)
        })
    }

    fn covariates(&self, key: &str) -> impl Iterator<Item = &Covariate> {
        self.sources.covariates.get(key).into_iter().flatten()
    }

    fn task(&self, index: usize, shelf: &mut Shelf) -> Result<Geometry, MethodError> {
        let (Scorer { plan, fold, workspace, source, .. }, mut geometry) = (self.scorer, Geometry::default());
        // Test rows are for every layer to see only if the study says so.
        let (part, held_out) =
            if plan.settings.evaluate.test == TestMode::Layers { ("test", &fold.test) } else { ("val", &fold.val) };
        let streams = |purpose: &str, index| stream(plan.settings.seed, purpose, "", index);
        let (Scaling { mean, scale, .. }, groups, resamples) =
            (self.scaling, &plan.groups.codes, plan.settings.evaluate.bootstrap);
        let frame = Frame {
            workspace,
            source,
            mean,
            scale,
            groups,
            train: &fold.train,
            val: &fold.val,
            held_out,
            streams: &streams,
            resamples,
        };
        let property = Property { name: part, labels: plan.tasks[index].real(), space: &plan.tasks[index].space };
        let linear = self.chosen(index).find(|(pairing, ..)| pairing.probe.kind == Kind::Linear);
        let linear = linear
            .and_then(|(pairing, setting, seeds)| Some((pairing.grid.settings[setting].l2?, seeds[0].probe.clone())));
        let latent = Latent::new(frame, property, linear);

        if let Some(settings) = &plan.settings.directions {
            self.directions(
                settings,
                index,
                (&latent, Dataset { source, rows: held_out, property }),
                &mut geometry,
                shelf,
            )?;
        }
        if let Some(settings) = &plan.settings.erasure {
            let [keep, confounds] = ["erasure.keep", "erasure.confounds"]
                .map(|key| self.covariates(key).map(Covariate::property).collect());
            let audited =
                Audit { latent: &latent, keep, confounds, repeats: settings.repeats }.run(&settings.methods)?;
            let saved = audited.erasers.iter().map(|(method, eraser)| {
                (method.name().into(), eraser.for_raw_activations(&frame).map(|part| shelf.put(&part)))
            });
            (geometry.erasers, geometry.erasure) = (saved.collect(), audited.figures);
        }
        Ok(geometry)
    }

    fn directions(
        &self,
        settings: &Directions,
        task: usize,
        (latent, held_out): (&Latent, Dataset),
        out: &mut Geometry,
        shelf: &mut Shelf,
    ) -> Result<(), MethodError> {
        let plan = self.scorer.plan;
        let rows: Vec<Vec<usize>> = plan.transfers.iter().map(|set| set.all_rows()).collect();
        let sets = plan
            .transfers
            .iter()
            .zip(self.transferred)
            .zip(&rows)
            .filter(|_| plan.settings.evaluate.test != TestMode::Selected);
        let sets = sets.filter_map(|((set, source), rows)| {
            let (labels, space) = set.labels[task].as_ref()?;
            Some(Dataset { source: source.as_ref()?, rows, property: Property { name: &set.name, labels, space } })
        });
        let by = self.covariates("directions.by").map(|own| Column {
            name: &own.name,
            values: &own.classes,
            labels: &own.labels,
        });
        let datasets = [held_out].into_iter().chain(sets).collect();
        let stability = Stability { latent, datasets, resamples: settings.resamples, by: by.collect() };

        let (found, figures) = stability.methods(&settings.methods)?;
        let floats =
            |directions: Vec<Vec<f64>>| directions.concat().iter().map(|&value| value as f32).collect::<Vec<_>>();
        out.directions = found
            .iter()
            .map(|(method, subspace)| (method.name().into(), shelf.put(&floats(subspace.directions()))))
            .collect();
        out.stability = [figures, stability.refits()?].concat();
        for (pairing, _, seeds) in self
            .chosen(task)
            .filter(|(.., seeds)| seeds.len() > 1 && seeds[0].probe.architecture != Architecture::Linear)
        {
            let sound = seeds.iter().enumerate().filter(|(_, fit)| fit.status != train::Status::Diverged);
            let probes = sound.map(|(seed, fit)| (seed.to_string(), fit.probe.clone()));
            out.stability.extend(stability.against_first(&format!("seed:{}", pairing.probe.name), probes)?);
        }
        let confounds: Vec<Property> = self.covariates("directions.confounds").map(Covariate::property).collect();
        let view = geometry::view(latent, &confounds, held_out.property.name)?;
        out.view = view.points;
        out.stability.extend(view.figures);
        Ok(())
    }
}
