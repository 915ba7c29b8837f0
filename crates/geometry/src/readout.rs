//! What a subspace holds: its readout, and its share of the variance.

use kernels::algebra::Mat;
use train::{Dense, Probe, Projection};

use crate::algebra::{BARELY, scale_rows, span};
use crate::error::undefined;
use crate::latent::linear_grid;
use crate::{Frame, Latent, MethodError, Subspace};

const READOUT_PENALTY: f64 = 1e-4;

impl Latent<'_> {
    /// The first principal components.
    pub(crate) fn leading(&self, count: usize) -> Result<Subspace, MethodError> {
        let axes = &self.principal()?.axes;
        let leading = axes.columns(0..count.min(axes.ncols()));
        if leading.ncols() == 0 { Err(undefined("the layer is constant")) } else { Ok(Subspace(leading)) }
    }

    /// The same directions, as weights on standardised features.
    pub(crate) fn as_weights(&self, subspace: &Subspace) -> Mat {
        scale_rows(&subspace.0, |at| self.frame.scale[at])
    }

    /// The best linear probe that sees only `subspace`.
    pub(crate) fn readout(&self, subspace: &Subspace) -> Result<Probe, MethodError> {
        let weights = self.as_weights(subspace);
        let spread = weights.transposed() * &(&self.moments()?.covariance * &weights);
        let whitened = weights * &crate::algebra::Spectrum::of(&spread)?.scaled(-0.5);
        let down = Dense { weight: whitened.to_rows(), bias: vec![0.0; whitened.ncols()] };
        if down.bias.is_empty() {
            return Err(undefined("the layer is constant along these directions"));
        }
        let frame = Frame { source: &Projection::linear(self.frame.source, down), ..self.frame };
        let probe = frame.fit(&self.train, &[self.property.at(&linear_grid(&[READOUT_PENALTY]))])?.remove(0);
        let Dense { weight, bias } = &*probe.layers[0];
        Ok(Probe::linear(Dense { weight: (whitened * &Mat::of_rows(weight)).to_rows(), bias: bias.clone() }))
    }

    /// The axes along which the standardised features do more than barely vary.
    fn varying(&self) -> Result<Mat, MethodError> {
        let spectrum = self.moments()?.spectrum()?;
        let least = BARELY * spectrum.variances.iter().sum::<f64>() / self.width() as f64;
        Ok(spectrum.axes.columns(0..spectrum.variances.partition_point(|&variance| variance >= least)))
    }

    /// The linear probe without its weights along the other axes. It gives what it gave at the training mean.
    pub(crate) fn without_null_part(&self) -> Result<Probe, MethodError> {
        let Dense { weight, bias } = &*self.probe()?.1.layers[0];
        let weights = Mat::of_rows(weight);
        let varying = self.varying()?;
        let kept = &varying * &(varying.transposed() * &weights);
        let mean = &self.moments()?.mean;
        let lost = Mat::from_fn(1, mean.len(), |_, at| mean[at]) * &(&weights - kept.clone());
        let bias = bias.iter().enumerate().map(|(output, bias)| bias + lost[(0, output)] as f32).collect();
        Ok(Probe::linear(Dense { weight: kept.to_rows(), bias }))
    }

    /// The share of the raw variance that lies in `subspace`, and the share of `subspace` that lies where the
    /// standardised features barely vary. That part is set by the penalty or by noise, not by the data.
    pub(crate) fn shares(&self, subspace: &Subspace) -> Result<[(&'static str, f64); 2], MethodError> {
        let (moments, weights) = (self.moments()?, self.as_weights(subspace));
        let spread = weights.transposed() * &(&moments.covariance * &weights);
        let varying = self.varying()?;
        let basis = span(&weights, usize::MAX)?;
        Ok([
            ("variance_share", spread.trace() / moments.raw_variance(self.frame.scale)),
            ("null_share", (1.0 - (varying.transposed() * &basis).norm().powi(2) / basis.ncols() as f64).max(0.0)),
        ])
    }
}
