//! Removing a property from a layer by an affine map.

use analysis::Space;
use faer::Mat;
use rand::Rng;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use train::algebra::matrix_of;

use crate::algebra::{Spectrum, scale_rows, side_by_side, span};
use crate::erased::Erased;
use crate::latent::{auroc, headline};
use crate::method::undefined;
use crate::moments::Moments;
use crate::{Audit, Finder, Finding, Frame, Latent, Method, MethodError, Subspace};

const MAX_INLP_ROUNDS: usize = 100;

/// A way to erase a property. As a [`Method`] it gives the directions along which activations are changed, and the
/// measures of its audit as metrics.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Erasure {
    /// The least change that leaves no covariance with the labels (Belrose et al. 2023).
    Leace,
    /// Projection off one linear probe after another (Ravfogel et al. 2020).
    Inlp,
    /// Projection off the linear probe's own subspace.
    Probe,
}

/// For standardised features: `z − write · readᵀ · (z − centre)`.
pub struct Eraser {
    pub(crate) centre: Vec<f64>,
    pub(crate) read: Mat<f64>,
    pub(crate) write: Mat<f64>,
    /// If it fell short of what its method promises.
    pub(crate) note: &'static str,
}

impl Erasure {
    /// Its name in a study.
    pub fn name(self) -> &'static str {
        ["leace", "inlp", "probe"][self as usize]
    }

    pub(crate) fn eraser(self, latent: &Latent) -> Result<Eraser, MethodError> {
        match self {
            Self::Leace => Eraser::least(latent.moments()?, latent.rank()),
            Self::Inlp => nullspace_projection(latent),
            Self::Probe => Eraser::orthogonal(latent, &Finder::Probe.find(latent)?),
        }
    }
}

/// Each round projects the original data off the span of all directions so far.
fn nullspace_projection(latent: &Latent) -> Result<Eraser, MethodError> {
    let (Latent { frame, property, .. }, mut removed) = (latent, Finder::Probe.find(latent)?);
    let val = property.labelled(frame.val);
    let chance = match *property.space {
        Space::Classes { count, .. } => {
            let share = |class| {
                val.iter().filter(|&&row| property.labels[row] == Some(class)).count() as f64 / val.len() as f64
            };
            let majority = (0..count as u32).map(share).fold(0.0, f64::max);
            majority + (majority * (1.0 - majority) / val.len() as f64).sqrt()
        }
        Space::Values(_) => 1.0 / val.len() as f64,
    };
    for _ in 0..MAX_INLP_ROUNDS {
        let eraser = Eraser::orthogonal(latent, &removed)?;
        let erased = Erased::new(frame, &eraser, None);
        let next = latent.refitted(Frame { source: &erased, ..*frame })?;
        let probe = &next.probe()?.1;
        let predictions = frame.predict(next.frame.dataset(&val, *property), &[probe])?.remove(0);
        // With a rare class, a probe can rank rows well and still never beat the majority rate.
        let is_readable = headline(&predictions, *property) > chance
            || auroc(&predictions, *property).is_some_and(|(area, error)| area > 0.5 + 2.0 * error);
        // What the new probe reads of the original data is its weights less their part in the removed span.
        let weights = next.raw_weights(probe);
        let fresh = span((&weights - &removed.0 * (removed.0.transpose() * &weights)).as_ref(), latent.rank())?;
        if !is_readable || removed.rank() >= latent.width() {
            return Ok(eraser);
        }
        removed = Subspace::spanning(side_by_side(removed.0.as_ref(), fresh.as_ref()).as_ref(), usize::MAX)?;
    }
    Ok(Eraser {
        note: "a probe was still above chance on validation rows after 100 rounds",
        ..Eraser::orthogonal(latent, &removed)?
    })
}

impl Eraser {
    /// LEACE, of at most `rank`. It is the same for any scaling of the features.
    pub(crate) fn least(moments: &Moments, rank: usize) -> Result<Self, MethodError> {
        // On correlations, so that the cut-off does not drop every other feature beside a huge one.
        let Moments { mean, covariance, .. } = moments;
        let varies = |at: usize| covariance[(at, at)] > 1e-12 * mean[at] * mean[at];
        let spread = |at: usize, power: f64| if varies(at) { covariance[(at, at)].powf(power / 2.0) } else { 0.0 };
        let inverse: Vec<f64> = (0..mean.len()).map(|at| spread(at, -1.0)).collect();
        let correlations = Mat::from_fn(mean.len(), mean.len(), |a, b| inverse[a] * covariance[(a, b)] * inverse[b]);
        let spectrum = Spectrum::of(correlations.as_ref())?;
        if spectrum.variances.is_empty() {
            return Err(undefined("the layer is constant"));
        }
        let whitening = scale_rows(spectrum.scaled(-0.5).as_ref(), |at| inverse[at]);
        let whitened = whitening.transpose() * &moments.cross;
        // Every code at unit length, so that a rare class is not taken for rounding.
        let lengths: Vec<f64> = whitened.col_iter().map(|code| code.norm_l2().max(1e-12)).collect();
        let basis = span(scale_rows(whitened.transpose(), |code| lengths[code].recip()).transpose(), rank)?;
        if basis.ncols() == 0 {
            return Err(undefined("the layer does not vary with the labels"));
        }
        Ok(Self {
            centre: moments.mean.clone(),
            read: whitening * &basis,
            write: scale_rows((spectrum.scaled(0.5) * &basis).as_ref(), |at| spread(at, 1.0)),
            note: "",
        })
    }

    /// The projection that is orthogonal in raw activation space.
    fn orthogonal(latent: &Latent, subspace: &Subspace) -> Result<Self, MethodError> {
        let write = scale_rows(subspace.0.as_ref(), |at| latent.frame.scale[at].recip());
        Ok(Self { centre: latent.moments()?.mean.clone(), read: latent.as_weights(subspace), write, note: "" })
    }

    pub(crate) fn random(latent: &Latent, rank: usize, random: &mut impl Rng) -> Result<Self, MethodError> {
        let vectors = Mat::from_fn(latent.width(), rank, |_, _| train::algebra::normal(random));
        Self::orthogonal(latent, &Subspace::spanning(vectors.as_ref(), rank)?)
    }

    /// How many dimensions it removes.
    pub(crate) fn rank(&self) -> usize {
        self.read.ncols()
    }

    /// Row-major `mean`, `read` `[width, rank]` and `write` `[rank, width]`, for `h − (h − mean) · read · write`.
    pub fn for_raw_activations(&self, Frame { mean, scale, .. }: &Frame) -> [Vec<f32>; 3] {
        let centre = (0..mean.len()).map(|at| (mean[at] + scale[at] * self.centre[at]) as f32).collect();
        let (read, write) =
            (scale_rows(self.read.as_ref(), |at| scale[at].recip()), scale_rows(self.write.as_ref(), |at| scale[at]));
        [centre, matrix_of(read.transpose()).into_values(), matrix_of(write.as_ref()).into_values()]
    }
}

impl Method for Erasure {
    fn fit(&self, latent: &Latent) -> Result<Finding, MethodError> {
        let audited = Audit { latent, keep: Vec::new(), confounds: Vec::new(), repeats: 0 }.run(&[*self])?;
        let own: Vec<_> = audited.figures.into_iter().filter(|figure| figure.keys[0] == self.name()).collect();
        let (_, eraser) =
            audited.erasers.first().ok_or_else(|| undefined(own.first().map_or("", |figure| &figure.note)))?;
        let written = scale_rows(eraser.write.as_ref(), |at| latent.frame.scale[at]);
        let mut finding = Finding::new(Subspace::spanning(written.as_ref(), usize::MAX)?.directions());
        finding.metrics.extend(own.into_iter().filter_map(|figure| Some((figure.measure, figure.value?))));
        Ok(finding)
    }
}
