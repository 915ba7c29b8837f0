//! Removing a property from a layer by an affine map.

use kernels::algebra::Mat;
use rand::Rng;

use crate::algebra::{Spectrum, scale_rows, span};
use crate::error::undefined;
use crate::moments::Moments;
use crate::{Frame, Latent, MethodError, Subspace};

/// For standardised features: `z − write · readᵀ · (z − centre)`.
pub struct Eraser {
    pub(crate) centre: Vec<f64>,
    pub(crate) read: Mat,
    pub(crate) write: Mat,
    /// If it fell short of what its method promises.
    pub(crate) note: &'static str,
}

impl Eraser {
    /// LEACE, of at most `rank`. It is the same for any scaling of the features.
    pub(crate) fn least(moments: &Moments, rank: usize) -> Result<Self, MethodError> {
        // On correlations, so that the cut-off does not drop every other feature beside a huge one.
        let Moments { mean, covariance, .. } = moments;
        let varies = |at: usize| covariance[(at, at)] > 1e-12 * mean[at] * mean[at];
        let spread =
            |at: usize, power: f64| if varies(at) { libm::pow(covariance[(at, at)], power / 2.0) } else { 0.0 };
        let inverse: Vec<f64> = (0..mean.len()).map(|at| spread(at, -1.0)).collect();
        let correlations = Mat::from_fn(mean.len(), mean.len(), |a, b| inverse[a] * covariance[(a, b)] * inverse[b]);
        let spectrum = Spectrum::of(&correlations)?;
        if spectrum.variances.is_empty() {
            return Err(undefined("the layer is constant"));
        }
        let whitening = scale_rows(&spectrum.scaled(-0.5), |at| inverse[at]);
        let whitened = whitening.transposed() * &moments.cross;
        // Every code at unit length, so that a rare class is not taken for rounding.
        let lengths: Vec<f64> =
            (0..whitened.ncols()).map(|code| whitened.columns(code..code + 1).norm().max(1e-12)).collect();
        let basis = span(&scale_rows(&whitened.transposed(), |code| lengths[code].recip()).transposed(), rank)?;
        if basis.ncols() == 0 {
            return Err(undefined("the layer does not vary with the labels"));
        }
        Ok(Self {
            centre: moments.mean.clone(),
            read: whitening * &basis,
            write: scale_rows(&(spectrum.scaled(0.5) * &basis), |at| spread(at, 1.0)),
            note: "",
        })
    }

    /// The projection that is orthogonal in raw activation space.
    pub(crate) fn orthogonal(latent: &Latent, subspace: &Subspace) -> Result<Self, MethodError> {
        let write = scale_rows(&subspace.0, |at| latent.frame.scale[at].recip());
        Ok(Self { centre: latent.moments()?.mean.clone(), read: latent.as_weights(subspace), write, note: "" })
    }

    pub(crate) fn random(latent: &Latent, rank: usize, random: &mut impl Rng) -> Result<Self, MethodError> {
        let vectors = Mat::from_fn(latent.width(), rank, |_, _| train::algebra::normal(random));
        Self::orthogonal(latent, &Subspace::spanning(&vectors, rank)?)
    }

    /// How many dimensions it removes.
    pub(crate) fn rank(&self) -> usize {
        self.read.ncols()
    }

    /// Row-major `mean`, `read` `[width, rank]` and `write` `[rank, width]`, for `h − (h − mean) · read · write`.
    pub fn for_raw_activations(&self, Frame { mean, scale, .. }: &Frame) -> [Vec<f32>; 3] {
        let centre = (0..mean.len()).map(|at| (mean[at] + scale[at] * self.centre[at]) as f32).collect();
        let (read, write) = (scale_rows(&self.read, |at| scale[at].recip()), scale_rows(&self.write, |at| scale[at]));
        [centre, read.transposed().to_rows().into_values(), write.to_rows().into_values()]
    }
}
