//! A frozen layer with a property to find in it, and its linear probe.

use std::sync::OnceLock;

use analysis::{Evaluation, LabelSpace, Metric, Predictions, Prevalence};
use kernels::algebra::Mat;
use train::defaults::PENALTIES;
use train::{Grid, Kind, List, Probe};

use crate::algebra::{Spectrum, scale_rows};
use crate::error::cached;
use crate::moments::Moments;
use crate::{Frame, MethodError, Property, Subspace};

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

pub(crate) fn linear_grid(penalties: &[f64]) -> Grid {
    let mut spec = Kind::Linear.defaults();
    spec.l2 = Some(List::Many(penalties.into()));
    Grid::of(&spec)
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
            Spectrum::of(&Mat::from_fn(scale.len(), scale.len(), |a, b| scale[a] * covariance[(a, b)] * scale[b]))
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

    /// The dimensions that the labels span: one fewer than the classes that have training rows, or the columns.
    pub(crate) fn rank(&self) -> usize {
        let LabelSpace::Classes { count, .. } = *self.property.space else { return self.property.space.outputs() };
        let mut is_present = vec![false; count];
        self.train
            .iter()
            .filter_map(|&row| self.property.labels[row])
            .for_each(|class| is_present[class as usize] = true);
        is_present.iter().filter(|&&is_present| is_present).count().saturating_sub(1)
    }

    /// A column for each unit of the probe's first layer.
    pub(crate) fn raw_weights(&self, probe: &Probe) -> Mat {
        scale_rows(&Mat::of_rows(&probe.layers[0].weight), |at| self.frame.scale[at].recip())
    }

    /// What a probe's first layer reads. The solver keeps softmax weights centred, so they span no needless dimension.
    pub(crate) fn read_by(&self, probe: &Probe) -> Result<Subspace, MethodError> {
        Subspace::spanning(&self.raw_weights(probe), if probe.layers.len() == 1 { self.rank() } else { usize::MAX })
    }
}

/// Accuracy or R²; NaN if it is undefined.
pub(crate) fn primary_score(predictions: &Predictions, property: Property) -> f64 {
    predictions.score(property.space).and_then(|score| score.primary).unwrap_or(f64::NAN)
}

/// The mean AUROC of each class against the rest, and a bound on its standard error if the probe knows nothing.
pub(crate) fn auroc(predictions: &Predictions, property: Property) -> Option<(f64, f64)> {
    let LabelSpace::Classes { count, .. } = *property.space else { return None };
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
