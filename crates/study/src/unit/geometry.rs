//! A layer's directions and erasers, for every task. With folds, they are the first fold's.

use geometry::{Audit, Column, Dataset, Frame, Latent, MethodError, Property, Stability, Twins};
use results::store::{BlobBuffer, Geometry, TaskProbeResults};
use results::tables::Variation;
use train::{Architecture, Scaling};

use super::scoring::{Candidate, Scorer, UnitFits};
use crate::Error;
use crate::plan::{Covariate, Role, Scaled, Sources, TaskProbe};
use crate::settings::{Directions, Kind, TestMode};
use crate::unit::convert::geometry_values;

/// A layer whose probes have been fitted and chosen.
pub(super) struct GeometryRunner<'a> {
    pub scorer: Scorer<'a>,
    pub sources: &'a Sources,
    pub scaling: &'a Scaling,
    /// The layer in each transfer set that has it.
    pub transferred: &'a [Option<Scaled<'a>>],
    pub fits: &'a UnitFits,
    pub results: &'a [TaskProbeResults],
}

impl GeometryRunner<'_> {
    pub fn run(&self, blobs: &mut BlobBuffer) -> Result<Vec<Geometry>, Error> {
        let tasks = 0..if self.scorer.plan.settings.has_geometry() { self.scorer.plan.tasks.len() } else { 0 };
        tasks.map(|task| self.task(task, blobs)).collect::<Result<_, _>>().map_err(Error::in_method(self.scorer.name))
    }

    /// Each of the task's probes, with the seeds of the setting that validation chose.
    fn chosen(&self, task: usize) -> impl Iterator<Item = (TaskProbe<'_>, usize, &[train::Fit])> {
        let (plan, probes) = (self.scorer.plan, self.scorer.plan.grids.len());
        let all = plan.task_probes().zip(self.results.iter().zip(self.fits)).skip(task * probes).take(probes);
        all.map(|(task_probe, (results, fits))| {
            (task_probe, results.chosen(), Candidate::new(task_probe, fits, 0, results.chosen()).seeds)
        })
    }

    /// The L2 penalty that a setting was fitted with.
    fn penalty(&self, task_probe: TaskProbe, setting: usize) -> Option<f64> {
        task_probe.grid.settings[setting].l2_for(task_probe.task.labelled(&self.scorer.fold.train).count() as f64)
    }

    fn covariates(&self, role: Role) -> impl Iterator<Item = &Covariate> {
        self.sources.covariates.get(&role).into_iter().flatten()
    }

    fn task(&self, index: usize, blobs: &mut BlobBuffer) -> Result<Geometry, MethodError> {
        let Scorer { plan, fold, source, .. } = self.scorer;
        let mut geometry = Geometry::default();
        // Test rows are for every layer to see only if the study says so.
        let (part, held_out) =
            if plan.settings.evaluate.test == TestMode::Layers { ("test", &fold.test) } else { ("val", &fold.val) };
        let frame = Frame {
            trainer: &self.scorer.trainer(),
            source,
            mean: &self.scaling.mean,
            scale: &self.scaling.scale,
            groups: &plan.groups.codes,
            train: &fold.train,
            val: &fold.val,
            held_out,
            resamples: plan.settings.evaluate.bootstrap,
        };
        let property = Property { name: part, labels: plan.tasks[index].real(), space: &plan.tasks[index].space };
        let linear = self.chosen(index).find(|(task_probe, ..)| is_dense_linear(task_probe));
        let linear = linear.and_then(|(task_probe, setting, seeds)| {
            Some((self.penalty(task_probe, setting)?, seeds[0].probe.clone()))
        });
        let latent = Latent::new(frame, property, linear);

        if let Some(settings) = &plan.settings.directions {
            self.directions(
                settings,
                index,
                (&latent, Dataset { source, rows: held_out, property }),
                &mut geometry,
                blobs,
            )?;
        }
        if let Some(settings) = &plan.settings.erasure {
            let [keep, confounds] =
                [Role::Keep, Role::ErasedConfound].map(|role| self.covariates(role).map(Covariate::property).collect());
            let audited =
                Audit { latent: &latent, keep, confounds, repeats: settings.repeats }.run(&settings.methods)?;
            let saved = audited.erasers.iter().map(|(method, eraser)| {
                (method.name().into(), eraser.for_raw_activations(&frame).map(|part| blobs.put(&part)))
            });
            geometry.erasers = saved.collect();
            geometry.erasure = geometry_values(audited.figures);
        }
        Ok(geometry)
    }

    fn directions(
        &self,
        settings: &Directions,
        task: usize,
        (latent, held_out): (&Latent, Dataset),
        out: &mut Geometry,
        blobs: &mut BlobBuffer,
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
            let property = Property { name: &set.name, labels, space };
            Some((set, Dataset { source: source.as_ref()?, rows, property }))
        });
        let twins = sets.clone().filter(|(set, _)| !set.twins.is_empty());
        let twins = twins.map(|(set, data)| Twins { data, pairs: &set.twins, groups: &set.groups.codes }).collect();
        let by = self.covariates(Role::RefitBy).map(|covariate| Column {
            name: &covariate.name,
            values: &covariate.classes,
            labels: &covariate.labels,
        });
        let datasets = [held_out].into_iter().chain(sets.map(|(_, data)| data)).collect();
        let stability = Stability { latent, datasets, twins, resamples: settings.resamples, by: by.collect() };

        let (found, figures) = stability.methods(&settings.methods)?;
        let floats =
            |directions: Vec<Vec<f64>>| directions.concat().iter().map(|&value| value as f32).collect::<Vec<_>>();
        out.directions = found
            .iter()
            .map(|(method, subspace)| (method.name().into(), blobs.put(&floats(subspace.directions()))))
            .collect();
        out.stability = geometry_values([figures, stability.refits()?].concat());
        let further_linear = self.chosen(task).filter(|(task_probe, ..)| is_dense_linear(task_probe)).skip(1);
        let differences = self.chosen(task).filter(|(task_probe, ..)| task_probe.probe.kind == Kind::MeanDifference);
        for (task_probe, setting, seeds) in further_linear.chain(differences) {
            let variation = Variation::ResampleOf(task_probe.probe.name.clone()).to_string();
            let l2 = self.penalty(task_probe, setting);
            out.stability.extend(geometry_values(stability.refits_of(&variation, &seeds[0].probe, l2)?));
        }
        for (task_probe, _, seeds) in self
            .chosen(task)
            .filter(|(task_probe, ..)| !task_probe.probe.kind.reads_tokens())
            .filter(|(.., seeds)| seeds.len() > 1 && seeds[0].probe.architecture != Architecture::Linear)
        {
            let sound = seeds.iter().enumerate().filter(|(_, fit)| fit.status != train::Status::Diverged);
            let probes = sound.map(|(seed, fit)| (seed.to_string(), fit.probe.clone()));
            let variation = Variation::Seed(task_probe.probe.name.clone()).to_string();
            out.stability.extend(geometry_values(stability.against_first(&variation, probes)?));
        }
        let confounds: Vec<Property> = self.covariates(Role::ViewConfound).map(Covariate::property).collect();
        let view = geometry::view(latent, &confounds, held_out.property.name)?;
        out.view = view.points;
        out.stability.extend(geometry_values(view.figures));
        Ok(())
    }
}

fn is_dense_linear(task_probe: &TaskProbe) -> bool {
    !task_probe.probe.l2_per_output && task_probe.probe.kind == Kind::Linear && !task_probe.grid.is_sparse()
}
