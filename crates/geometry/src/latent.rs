//! A frozen layer with a property to find in it, and the linear fits that every method here is built on.

use std::sync::OnceLock;

use analysis::{Bootstrap, Estimate, Evaluation, Metric, Predictions, Prevalence, Space};
use faer::Mat;
use kernels::Matrix;
use train::{Architecture, Grid, Job, Probe, Setting, Source, Streams, Target, Workspace, predict};

use crate::algebra::{Spectrum, scale_rows};
use crate::method::undefined;
use crate::moments::Moments;
use crate::{MethodError, Subspace};

pub(crate) const PENALTIES: [f64; 6] = [10.0, 1.0, 0.1, 0.01, 0.001, 0.0001];

/// A layer, its split, and where to compute.
#[derive(Clone, Copy)]
pub struct Frame<'a> {
    /// The device and its limits.
    pub workspace: Workspace<'a>,
    /// The features, as `(raw − mean) / scale`.
    pub source: &'a dyn Source,
    /// Of each feature.
    pub mean: &'a [f64],
    /// Of each feature.
    pub scale: &'a [f64],
    /// Each row's group.
    pub groups: &'a [usize],
    /// The rows that fit.
    pub train: &'a [usize],
    /// The rows that choose and stop.
    pub val: &'a [usize],
    /// The rows that figures are of.
    pub held_out: &'a [usize],
    /// All randomness.
    pub streams: Streams<'a>,
    /// For intervals.
    pub resamples: u64,
}

/// A label for each row, or none.
#[derive(Clone, Copy)]
pub struct Property<'a> {
    /// Its column.
    pub name: &'a str,
    /// One for each row.
    pub labels: &'a [Option<u32>],
    /// What they stand for.
    pub space: &'a Space,
}

/// Rows to score probes on.
#[derive(Clone, Copy)]
pub struct Dataset<'a> {
    /// Scaled as the training rows are.
    pub source: &'a dyn Source,
    /// Which of its rows.
    pub rows: &'a [usize],
    /// Their labels. Its name is the dataset's.
    pub property: Property<'a>,
}

/// One frozen layer and the labels of its rows, split into training and held-out rows by group.
pub struct Latent<'a> {
    pub(crate) frame: Frame<'a>,
    pub(crate) property: Property<'a>,
    /// The training rows that have a label.
    pub(crate) train: Vec<usize>,
    moments: OnceLock<Moments>,
    principal: OnceLock<Spectrum>,
    /// With its penalty.
    probe: OnceLock<(f64, Probe)>,
}

pub(crate) fn cached<T>(cell: &OnceLock<T>, make: impl FnOnce() -> Result<T, MethodError>) -> Result<&T, MethodError> {
    cell.get().map_or_else(|| make().map(|made| cell.get_or_init(|| made)), Ok)
}

pub(crate) fn linear_grid(penalties: &[f64]) -> Grid {
    let setting = |&l2: &f64| Setting { architecture: Architecture::Linear, l2: Some(l2), optimizer: None };
    Grid { settings: penalties.iter().map(setting).collect(), seeds: 1, tolerance: 1e-4, max_iterations: 1000 }
}

impl<'a> Property<'a> {
    pub(crate) fn at(self, grid: &'a Grid) -> Target<'a> {
        Target { labels: self.labels, space: self.space, grid }
    }

    pub(crate) fn labelled(&self, rows: &[usize]) -> Vec<usize> {
        rows.iter().copied().filter(|&row| self.labels[row].is_some()).collect()
    }

    /// `accuracy` or `r2`
    pub(crate) fn headline(&self) -> &'static str {
        self.space.metrics()[0].name()
    }
}

impl<'a> Frame<'a> {
    pub(crate) fn read(&self, rows: &[usize]) -> Result<Matrix, MethodError> {
        Ok(self.source.read(rows)?.dense()?)
    }

    /// Every fit of every target, in one stack.
    pub(crate) fn fit(&self, rows: &[usize], targets: &[Target]) -> Result<Vec<Probe>, MethodError> {
        if rows.is_empty() {
            return Err(undefined("there are too few training groups"));
        }
        let job = Job {
            workspace: self.workspace,
            sources: &[self.source],
            train: rows,
            val: self.val,
            streams: self.streams,
        };
        Ok(job.fit(targets, Vec::new(), &|_, _| ())?.concat().concat().into_iter().map(|fit| fit.probe).collect())
    }

    /// Each probe's, on those rows of `data` that have a label.
    pub(crate) fn predict(&self, data: Dataset, probes: &[&Probe]) -> Result<Vec<Predictions>, MethodError> {
        let labels = || data.rows.iter().map(|&row| data.property.labels[row]);
        Ok(predict(self.workspace, data.source, data.rows, probes, |_, outputs| {
            Predictions::new(data.property.space, labels(), outputs)
        })?)
    }

    /// The place of the first probe with the least validation loss.
    pub(crate) fn preferred(&self, property: Property, probes: &[Probe]) -> Result<usize, MethodError> {
        let data = Dataset { source: self.source, rows: self.val, property };
        let validated = self.predict(data, &probes.iter().collect::<Vec<_>>())?;
        let losses = validated.iter().map(|each| each.score(property.space).map_or(f64::INFINITY, |score| score.loss));
        let best = losses.enumerate().min_by(|a, b| a.1.total_cmp(&b.1));
        best.map(|(place, _)| place).ok_or_else(|| undefined("no probe was fitted"))
    }

    pub(crate) fn dataset(&self, rows: &'a [usize], property: Property<'a>) -> Dataset<'a> {
        Dataset { source: self.source, rows, property }
    }

    /// The mean of each of `columns`, which have a value for each of `rows`, with intervals over their groups.
    pub(crate) fn means(&self, rows: &[usize], columns: &[&[f64]]) -> Vec<Estimate> {
        let mut codes = std::collections::HashMap::new();
        let mut code = |&row: &usize| {
            let next = codes.len();
            *codes.entry(self.groups[row]).or_insert(next)
        };
        let groups: Vec<usize> = rows.iter().map(&mut code).collect();
        Bootstrap { groups: &groups, resamples: self.resamples }
            .means(columns, |index| (self.streams)("bootstrap", index))
    }
}

impl<'a> Latent<'a> {
    /// `probe` is the linear probe and its penalty, if one has been chosen already.
    #[doc(hidden)]
    pub fn new(frame: Frame<'a>, property: Property<'a>, probe: Option<(f64, Probe)>) -> Self {
        let (train, probe) = (property.labelled(frame.train), probe.map_or_else(OnceLock::new, OnceLock::from));
        Self { frame, property, train, moments: OnceLock::new(), principal: OnceLock::new(), probe }
    }

    /// The number of features.
    pub fn width(&self) -> usize {
        self.frame.scale.len()
    }

    /// Each training row's raw activations and class. Classes are numbered in their sorted order.
    pub fn training(&self) -> Result<Vec<(Vec<f64>, usize)>, MethodError> {
        self.examples(&self.train)
    }

    /// The same for the held-out rows, whose groups are none of the training rows'.
    pub fn held_out(&self) -> Result<Vec<(Vec<f64>, usize)>, MethodError> {
        self.examples(&self.property.labelled(self.frame.held_out))
    }

    fn examples(&self, rows: &[usize]) -> Result<Vec<(Vec<f64>, usize)>, MethodError> {
        let Frame { mean, scale, .. } = self.frame;
        let raw = |values: &[f32]| (0..values.len()).map(|at| mean[at] + scale[at] * f64::from(values[at])).collect();
        let labels = rows.iter().filter_map(|&row| self.property.labels[row]).map(|label| label as usize);
        Ok(self.frame.read(rows)?.rows().map(raw).zip(labels).collect())
    }

    /// The same on other training rows, with a probe of its own at the same penalty.
    pub(crate) fn refitted(&self, frame: Frame<'a>) -> Result<Self, MethodError> {
        let (l2, rows) = (self.probe()?.0, self.property.labelled(frame.train));
        let probe = frame.fit(&rows, &[self.property.at(&linear_grid(&[l2]))])?.remove(0);
        Ok(Self::new(frame, self.property, Some((l2, probe))))
    }

    pub(crate) fn moments(&self) -> Result<&Moments, MethodError> {
        cached(&self.moments, || Moments::new(&self.frame, &self.train, &[self.property]))
    }

    /// The principal axes of the raw activations.
    pub(crate) fn principal(&self) -> Result<&Spectrum, MethodError> {
        let (covariance, scale) = (&self.moments()?.covariance, self.frame.scale);
        cached(&self.principal, || {
            Spectrum::of(
                Mat::from_fn(scale.len(), scale.len(), |a, b| scale[a] * covariance[(a, b)] * scale[b]).as_ref(),
            )
        })
    }

    /// The linear probe that validation prefers, with its penalty.
    pub(crate) fn probe(&self) -> Result<&(f64, Probe), MethodError> {
        cached(&self.probe, || {
            let probes = self.frame.fit(&self.train, &[self.property.at(&linear_grid(&PENALTIES))])?;
            let best = self.frame.preferred(self.property, &probes)?;
            Ok((PENALTIES[best], probes[best].clone()))
        })
    }

    /// The linear probe's weights for raw activations, and its held-out score on the labels and on each of `controls`.
    #[doc(hidden)]
    pub fn probe_against(&self, controls: &[Vec<Option<u32>>]) -> Result<(Vec<Vec<f64>>, Vec<f64>), MethodError> {
        let ((l2, real), frame) = (self.probe()?, self.frame);
        let properties: Vec<Property> = controls.iter().map(|labels| Property { labels, ..self.property }).collect();
        let grid = linear_grid(&[*l2]);
        let fitted =
            frame.fit(&self.train, &properties.iter().map(|property| property.at(&grid)).collect::<Vec<_>>())?;
        let each = [(real, self.property)].into_iter().chain(fitted.iter().zip(properties));
        let scores = each.map(|(probe, property)| {
            Ok(headline(&frame.predict(frame.dataset(frame.held_out, property), &[probe])?[0], property))
        });
        let weights = self.raw_weights(real);
        Ok((
            (0..weights.ncols()).map(|output| weights.col_as_slice(output).to_vec()).collect(),
            scores.collect::<Result<_, MethodError>>()?,
        ))
    }

    /// The dimensions that the labels span: one fewer than the classes that have training rows, or the columns.
    pub(crate) fn rank(&self) -> usize {
        let Space::Classes { count, .. } = *self.property.space else { return self.property.space.outputs() };
        let mut is_present = vec![false; count];
        self.train
            .iter()
            .filter_map(|&row| self.property.labels[row])
            .for_each(|class| is_present[class as usize] = true);
        is_present.iter().filter(|&&is_present| is_present).count().saturating_sub(1)
    }

    /// A column for each unit of the probe's first layer.
    pub(crate) fn raw_weights(&self, probe: &Probe) -> Mat<f64> {
        scale_rows(train::algebra::columns_of(&probe.layers[0].weight).as_ref(), |at| self.frame.scale[at].recip())
    }

    /// What a probe's first layer reads. The solver keeps softmax weights centred, so they span no needless dimension.
    pub(crate) fn read_by(&self, probe: &Probe) -> Result<Subspace, MethodError> {
        Subspace::spanning(
            self.raw_weights(probe).as_ref(),
            if probe.layers.len() == 1 { self.rank() } else { usize::MAX },
        )
    }
}

/// Accuracy or R²; NaN if it is undefined.
pub(crate) fn headline(predictions: &Predictions, property: Property) -> f64 {
    predictions.score(property.space).and_then(|score| score.headline).unwrap_or(f64::NAN)
}

/// The mean AUROC of each class against the rest, and a bound on its standard error if the probe knows nothing.
pub(crate) fn auroc(predictions: &Predictions, property: Property) -> Option<(f64, f64)> {
    let Space::Classes { count, .. } = *property.space else { return None };
    let figures = Evaluation::new(property.space, std::slice::from_ref(predictions))?.figures();
    let rows = predictions.labels.len() as f64;
    let error = |class: u32| {
        let members = predictions.labels.iter().filter(|&&label| label == class).count() as f64;
        let pairs = members * (rows - members);
        (pairs > 0.0).then(|| ((rows + 1.0) / (12.0 * pairs)).sqrt())
    };
    let errors: Vec<f64> = (0..count as u32).filter_map(error).collect();
    figures.get(&(Metric::Auroc, Prevalence::Natural)).copied().zip(analysis::mean(&errors))
}
