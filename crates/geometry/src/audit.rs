//! What an eraser leaves of the property, what else it takes, and how far from natural activations it goes.

use kernels::{Matrix, Operator};
use train::algebra::{operator_of, thinned};
use train::{Grid, Kind, Source};

use crate::algebra::{distances, scale_rows, square};
use crate::erased::{Erased, raw_square};
use crate::error::{defined, undefined};
use crate::latent::{auroc, linear_grid};
use crate::moments::{Moments, TILE_ROWS};
use crate::{Eraser, Erasure, Figure, Finding, Frame, Latent, Method, MethodError, Property, Subspace};

/// Training rows among which the nearest neighbour is sought.
const NEIGHBOURS: usize = 2000;

/// Its figures have the keys `method`, `matched_to`, `repeat` and `rank`.
pub struct Audit<'a> {
    /// The layer and the task.
    pub latent: &'a Latent<'a>,
    /// Other properties, which should survive.
    pub keep: Vec<Property<'a>>,
    /// Properties that are erased in the task's place, as a control.
    pub confounds: Vec<Property<'a>>,
    /// Of each random control.
    pub repeats: u64,
}

/// The outcome of an [`Audit`].
#[derive(Default)]
pub struct Audited {
    /// Fitted on all training rows.
    pub erasers: Vec<(Erasure, Eraser)>,
    /// Of erasers fitted on half of the training groups.
    pub figures: Vec<Figure>,
}

/// What every edited layer is measured with.
struct Judge<'a> {
    audit: &'a Audit<'a>,
    /// The training rows that no eraser saw.
    rows: &'a [usize],
    whitening: Operator,
    neighbours: Matrix,
}

impl Audit<'_> {
    /// Eraser and adversary get disjoint groups, since on LEACE's own rows the best linear probe is 0 by construction.
    pub fn run(&self, methods: &[Erasure]) -> Result<Audited, MethodError> {
        let (latent, [first_half, others]) = (self.latent, self.latent.halves("erasure", 0));
        let prepare = || {
            let whitening = operator_of(&latent.moments()?.spectrum()?.scaled(-0.5));
            let judge = Judge {
                audit: self,
                rows: &others,
                whitening,
                neighbours: latent.frame.read(&thinned(&latent.train, NEIGHBOURS))?,
            };
            Ok((
                latent.refitted(Frame { train: &first_half, ..latent.frame })?,
                judge.measure(["none", "", "0", "0"], latent.frame.source)?,
                judge,
            ))
        };
        let lacking = |method: &str, reason: &str| {
            Figure::new(&[method, "", "0", ""], &format!("linear_{}", latent.property.primary_metric()), Err(reason))
        };
        let on_half = |reason: &str| format!("on half of the training groups, {reason}");
        let mut audited = Audited::default();
        for &method in methods {
            match defined(method.eraser(latent))? {
                Ok(eraser) => audited.erasers.push((method, eraser)),
                Err(reason) => audited.figures.push(lacking(method.name(), &reason)),
            }
        }
        let methods: Vec<Erasure> = audited.erasers.iter().map(|(method, _)| *method).collect();
        let (half, figures, judge) = match defined(prepare())? {
            Ok(prepared) => prepared,
            Err(reason) => {
                audited.figures.extend(methods.iter().map(|method| lacking(method.name(), &on_half(&reason))));
                return Ok(audited);
            }
        };

        audited.figures.splice(..0, figures);
        for method in methods {
            let eraser = match defined(method.eraser(&half))? {
                Ok(eraser) => eraser,
                Err(reason) => {
                    audited.figures.push(lacking(method.name(), &on_half(&reason)));
                    continue;
                }
            };
            audited.figures.extend(judge.erased([method.name(), ""], 0, &eraser, false)?);
            for repeat in 0..self.repeats {
                let random =
                    Eraser::random(&half, eraser.rank(), &mut latent.frame.trainer.stream("random eraser", repeat))?;
                audited.figures.extend(judge.erased(["random", method.name()], repeat, &random, false)?);
                audited.figures.extend(judge.erased(["random-edit", method.name()], repeat, &eraser, true)?);
            }
        }
        if !self.confounds.is_empty() {
            match defined(
                Moments::new(&latent.frame, &first_half, &self.confounds)
                    .and_then(|moments| Eraser::least(&moments, usize::MAX)),
            )? {
                Ok(eraser) => audited.figures.extend(judge.erased(["confounds", ""], 0, &eraser, false)?),
                Err(reason) => audited.figures.push(lacking("confounds", &reason)),
            }
        }
        Ok(audited)
    }
}

impl Method for Erasure {
    fn fit(&self, latent: &Latent) -> Result<Finding, MethodError> {
        let audited = Audit { latent, keep: Vec::new(), confounds: Vec::new(), repeats: 0 }.run(&[*self])?;
        let method_figures: Vec<_> =
            audited.figures.into_iter().filter(|figure| figure.keys[0] == self.name()).collect();
        let (_, eraser) = audited
            .erasers
            .first()
            .ok_or_else(|| undefined(method_figures.first().map_or("", |figure| &figure.note)))?;
        let written = scale_rows(&eraser.write, |at| latent.frame.scale[at]);
        let mut finding = Finding::new(Subspace::spanning(&written, usize::MAX)?.directions());
        finding.metrics.extend(method_figures.into_iter().filter_map(|figure| Some((figure.measure, figure.value?))));
        Ok(finding)
    }
}

impl Judge<'_> {
    fn erased(
        &self,
        [method, matched]: [&str; 2],
        repeat: u64,
        eraser: &Eraser,
        is_edit: bool,
    ) -> Result<Vec<Figure>, MethodError> {
        let source = Erased::new(&self.audit.latent.frame, eraser, is_edit.then_some(repeat));
        let mut figures = self.measure([method, matched, &repeat.to_string(), &eraser.rank().to_string()], &source)?;
        figures
            .iter_mut()
            .filter(|figure| figure.note.is_empty() && !is_edit)
            .for_each(|figure| figure.note = eraser.note.into());
        Ok(figures)
    }

    fn measure(&self, keys: [&str; 4], source: &dyn Source) -> Result<Vec<Figure>, MethodError> {
        let (Audit { latent, keep, .. }, primary) = (self.audit, self.audit.latent.property.primary_metric());
        let (frame, linear) = (Frame { source, ..latent.frame }, linear_grid(&[latent.probe()?.0]));
        let mlp = Grid::of(&Kind::Mlp.defaults());

        let of_property = [("linear", &linear), ("mlp", &mlp)]
            .map(|(kind, grid)| (format!("{kind}_{primary}"), latent.property, grid));
        let adversaries: Vec<_> = of_property
            .into_iter()
            .chain(keep.iter().map(|&kept| (format!("keep:{}", kept.name), kept, &linear)))
            .collect();
        let probes = frame
            .fit(self.rows, &adversaries.iter().map(|(_, property, grid)| property.at(grid)).collect::<Vec<_>>())?;
        let mut figures = Vec::new();
        for ((measure, property, _), probe) in adversaries.iter().zip(&probes) {
            if property.labelled(self.rows).is_empty() {
                figures.push(Figure::new(&keys, measure, Err("none of the audit's training rows has a value")));
                continue;
            }
            let rows = property.labelled(frame.held_out);
            let predictions = frame.predict(frame.dataset(&rows, *property), &[probe])?.remove(0);
            if measure == "linear_accuracy" {
                let area = auroc(&predictions, *property).map(|(area, _)| area);
                figures.push(Figure::new(&keys, "linear_auroc", area.ok_or("the held-out rows have one class")));
            }
            let credit = predictions.credit(property.space);
            figures.push(match credit {
                Some(credit) => Figure::estimated(
                    &keys,
                    measure,
                    &frame.means(&rows, &[&credit], property.space.metrics()[0].scale())[0],
                ),
                None => Figure::new(&keys, measure, Ok(f64::NAN)),
            });
        }

        let (rows, mut columns) = (latent.property.labelled(frame.held_out), [const { Vec::new() }; 3]);
        let (moments, width) = (latent.moments()?, latent.width() as f64);
        let (centre, variance): (Vec<f32>, _) =
            (moments.mean.iter().map(|&mean| mean as f32).collect(), moments.raw_variance(frame.scale));
        for tile in rows.chunks(TILE_ROWS) {
            let (natural, mut edited) = (latent.frame.read(tile)?, frame.read(tile)?);
            let change = |(a, b): (&[f32], &[f32])| a.iter().zip(b).map(|(a, b)| a - b).collect::<Vec<_>>();
            columns[0].extend(
                natural.rows().zip(edited.rows()).map(|pair| raw_square(&change(pair), frame.scale) / variance),
            );
            let nearest = |row: &[f32]| f64::from(row.iter().copied().fold(f32::MAX, f32::min)) / width.sqrt();
            columns[2].extend(distances(&edited, &self.neighbours).rows().map(nearest));
            edited.subtract(&centre);
            columns[1]
                .extend(self.whitening.outputs(&edited).rows().map(|row| (square(row) / row.len() as f64).sqrt()));
        }
        let estimates = frame.means(&rows, &columns.each_ref().map(Vec::as_slice), analysis::Scale::NonNegative);
        let named = ["distortion", "mahalanobis", "nearest_neighbour"].iter().zip(&estimates);
        Ok(figures
            .into_iter()
            .chain(named.map(|(measure, estimate)| Figure::estimated(&keys, measure, estimate)))
            .collect())
    }
}
