//! The means and covariances that every closed form here is made of, in `f64` and for standardised features.

use std::sync::OnceLock;

use analysis::LabelSpace;
use kernels::algebra::Mat;

use crate::algebra::Spectrum;
use crate::error::{cached, undefined};
use crate::{Frame, MethodError, Property};

pub(crate) const TILE_ROWS: usize = 1024;

pub(crate) struct Moments {
    pub mean: Vec<f64>,
    pub covariance: Mat,
    /// The mean of each of the properties' [codes](Property::code), and their covariance with the features.
    pub code_means: Vec<f64>,
    pub cross: Mat,
    spectrum: OnceLock<Spectrum>,
}

impl Property<'_> {
    pub(crate) fn code_len(&self) -> usize {
        if let LabelSpace::Classes { count, .. } = self.space { *count } else { self.space.outputs() }
    }

    /// An indicator for each class, or the standardised values. NaN without a label.
    fn code(&self, row: usize, at: usize) -> f64 {
        self.labels[row].map_or(f64::NAN, |label| match self.space {
            LabelSpace::Classes { .. } => f64::from(label as usize == at),
            LabelSpace::Values(values) => values.of(label)[at].into(),
            LabelSpace::Trees(_) => unreachable!("a study of trees has no directions or erasers"),
            LabelSpace::Tags(sets) => f64::from(sets.has(label, at)),
        })
    }
}

/// `[rows, codes]` about `means`. A missing label stands at the mean.
pub(crate) fn centred_codes(properties: &[Property], rows: &[usize], means: &[f64]) -> Mat {
    let places = code_places(properties);
    let offset = |row, place: usize| places[place].0.code(rows[row], places[place].1) - means[place];
    Mat::from_fn(rows.len(), places.len(), |row, place| {
        Some(offset(row, place)).filter(|offset| !offset.is_nan()).unwrap_or(0.0)
    })
}

fn code_places<'a>(properties: &'a [Property<'a>]) -> Vec<(&'a Property<'a>, usize)> {
    properties.iter().flat_map(|property| (0..property.code_len()).map(move |at| (property, at))).collect()
}

impl Moments {
    pub fn new(frame: &Frame, rows: &[usize], properties: &[Property]) -> Result<Self, MethodError> {
        if rows.len() < 2 {
            return Err(undefined("there are fewer than two training rows"));
        }
        let (width, count) = (frame.source.width(), rows.len() as f64);
        let code_mean = |(property, at): (&Property, usize)| {
            analysis::mean(
                &rows.iter().map(|&row| property.code(row, at)).filter(|code| !code.is_nan()).collect::<Vec<_>>(),
            )
            .unwrap_or(0.0)
        };
        let code_means: Vec<f64> = code_places(properties).into_iter().map(code_mean).collect();

        let (mut sums, mut squares, mut cross) =
            (vec![0.0; width], Mat::zeros(width, width), Mat::zeros(width, code_means.len()));
        for tile in rows.chunks(TILE_ROWS) {
            let features = Mat::of_rows(&frame.read(tile)?);
            (0..tile.len())
                .for_each(|row| sums.iter_mut().zip(features.column(row)).for_each(|(sum, value)| *sum += value));
            squares += &features * &features.transposed();
            cross += &features * &centred_codes(properties, tile, &code_means);
        }
        let mean: Vec<f64> = sums.iter().map(|sum| sum / count).collect();
        let covariance = Mat::from_fn(width, width, |a, b| squares[(a, b)] / count - mean[a] * mean[b]);
        Ok(Self { mean, covariance, code_means, cross: cross * count.recip(), spectrum: OnceLock::new() })
    }

    /// Undefined for a constant layer.
    pub fn spectrum(&self) -> Result<&Spectrum, MethodError> {
        let spectrum = cached(&self.spectrum, || Spectrum::of(&self.covariance))?;
        if spectrum.variances.is_empty() { Err(undefined("the layer is constant")) } else { Ok(spectrum) }
    }

    /// The variance of the raw activations, summed over features.
    pub fn raw_variance(&self, scale: &[f64]) -> f64 {
        scale.iter().enumerate().map(|(at, scale)| self.covariance[(at, at)] * scale * scale).sum()
    }
}
