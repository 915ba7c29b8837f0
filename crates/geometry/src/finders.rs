//! Ways to find the directions of a property. They answer different questions, so they are shown side by side.

use analysis::LabelSpace;
use kernels::algebra::{Cholesky, Mat};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::algebra::{scale_rows, span};
use crate::error::undefined;
use crate::latent::primary_score;
use crate::{Finding, Latent, Method, MethodError, Subspace};

/// How far LDA's covariance is moved towards a sphere, which keeps it invertible with few rows.
const SHRINKAGE: f64 = 0.1;

/// A way to find directions. Its metrics are the held-out `accuracy` of a linear readout of them alone,
/// `variance_share` and `null_share`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Finder {
    /// The weights of the linear probe that validation prefers.
    Probe,
    /// The differences of the class means.
    MeanDifference,
    /// Linear discriminants, with shrinkage.
    Lda,
    /// The leading principal components, which know nothing of the labels.
    Pca,
    /// Partial least squares.
    Pls,
    /// The pattern of that linear probe (Haufe et al. 2014): where the signal lies, which its weights do not show.
    Pattern,
}

impl Finder {
    /// Its name in a study.
    pub fn name(self) -> &'static str {
        ["probe", "mean-difference", "lda", "pca", "pls", "pattern"][self as usize]
    }

    /// As many directions as the labels span, if the data have that many. Each points towards the last class or column.
    pub(crate) fn find(self, latent: &Latent) -> Result<Subspace, MethodError> {
        let (moments, scale, rank) = (latent.moments()?, latent.frame.scale, latent.rank());
        let covariances = scale_rows(&moments.cross, |at| scale[at]);
        let as_readout = |vectors: Mat| Subspace::spanning(&scale_rows(&vectors, |at| scale[at].recip()), rank);
        let mut found = match self {
            Self::Probe => latent.read_by(&latent.probe()?.1)?,
            Self::MeanDifference => Subspace::spanning(&covariances, rank)?,
            Self::Lda => as_readout(discriminants(latent)?)?,
            Self::Pca => latent.leading(rank)?,
            Self::Pls => as_readout(partial_least_squares(latent)?)?,
            // Dividing by the covariance of the scores would change no span.
            Self::Pattern => {
                let patterns = &moments.covariance * &Mat::of_rows(&latent.probe()?.1.layers[0].weight);
                Subspace::spanning(&scale_rows(&patterns, |at| scale[at]), rank)?
            }
        };
        // A class without training rows covaries with nothing.
        let last = (0..covariances.ncols())
            .rfind(|&code| covariances.column(code).iter().any(|&value| value != 0.0))
            .unwrap_or(0);
        let towards = found.0.transposed() * &covariances.columns(last..last + 1);
        for column in (0..found.rank()).filter(|&column| towards[(column, 0)] < 0.0) {
            found.0.column_mut(column).iter_mut().for_each(|value| *value = -*value);
        }
        Ok(found)
    }
}

fn discriminants(latent: &Latent) -> Result<Mat, MethodError> {
    if let LabelSpace::Values(_) = latent.property.space {
        return Err(undefined("LDA needs classes"));
    }
    let (moments, width) = (latent.moments()?, latent.width());
    // A class's covariance with the features is its share times its mean's offset.
    let offsets =
        scale_rows(&moments.cross.transposed(), |class| moments.code_means[class].max(f64::MIN_POSITIVE).recip());
    let mut within = (&moments.covariance - &moments.cross * &offsets) * (1.0 - SHRINKAGE);
    let total = moments.covariance.trace();
    let sphere = within.trace() / (1.0 - SHRINKAGE);
    if sphere <= 1e-10 * total {
        return Err(undefined("nothing varies within the classes"));
    }
    (0..width).for_each(|at| within[(at, at)] += SHRINKAGE * sphere / width as f64);
    let factor = Cholesky::new(&within).ok_or_else(|| undefined("nothing varies within the classes"))?;
    Ok(factor.solve(offsets.transposed()))
}

/// NIPALS, on covariances in place of rows.
fn partial_least_squares(latent: &Latent) -> Result<Mat, MethodError> {
    let moments = latent.moments()?;
    let (mut covariance, mut cross) = (moments.covariance.clone(), moments.cross.clone());
    let mut weights = Mat::zeros(latent.width(), latent.rank());
    for component in 0..latent.rank() {
        if cross.norm() <= 1e-8 * moments.cross.norm() {
            break;
        }
        let weight = span(&cross, 1)?;
        let spread = &covariance * &weight;
        let loading = spread.clone() * (weight.transposed() * &spread)[(0, 0)].recip();
        cross -= &loading * &(weight.transposed() * &cross);
        covariance -= &loading * &spread.transposed();
        weights.column_mut(component).copy_from_slice(weight.column(0));
    }
    Ok(weights)
}

impl Method for Finder {
    fn fit(&self, latent: &Latent) -> Result<Finding, MethodError> {
        let (subspace, Latent { frame, property, .. }) = (self.find(latent)?, latent);
        let scored = frame.predict(frame.dataset(frame.held_out, *property), &[&latent.readout(&subspace)?])?;
        let mut finding = Finding::new(subspace.directions());
        let metrics = latent
            .shares(&subspace)?
            .into_iter()
            .chain([(property.primary_metric(), primary_score(&scored[0], *property))]);
        finding
            .metrics
            .extend(metrics.filter(|(_, value)| value.is_finite()).map(|(name, value)| (name.into(), value)));
        Ok(finding)
    }
}
