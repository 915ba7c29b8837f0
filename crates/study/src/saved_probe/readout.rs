//! The direction of a linear probe.

use geometry::{MethodError, Subspace};
use kernels::{Matrix, Packed, product};

use super::probe::SavedProbe;
use crate::Error;

/// What a linear or low-rank probe reads, in raw activation space.
#[derive(Debug)]
pub struct Readout {
    /// A row for each output, or for two classes one that points to the second.
    pub weight: Matrix,
    /// Orthonormal rows that span what changes the prediction.
    pub basis: Vec<Vec<f64>>,
    /// The mean of the layer's training rows.
    pub mean: Vec<f32>,
}

impl SavedProbe {
    /// Refuses a probe that is not linear in a row.
    pub fn readout(&self) -> Result<Readout, Error> {
        let description = &self.description;
        if !description.kind.is_linear() || description.kind.reads_tokens() {
            let cause = format!("probe {:?} is not linear, so it has no direction", description.probe);
            return Err(Error::unsuitable(&self.origin, cause));
        }
        let layers = self.predictor.raw().layers;
        let weight = layers[1..]
            .iter()
            .fold(layers[0].weight.clone(), |below, layer| product(&layer.weight, &Packed::new(&below)));
        let basis = read_subspace(&weight, self.predictor.has_classes).map_err(Error::in_method(&description.layer))?;
        Ok(Readout { weight, basis, mean: self.mean.clone() })
    }
}

/// Orthonormal rows that span what changes the prediction of a linear probe with these weights.
pub(crate) fn read_subspace(weight: &Matrix, has_classes: bool) -> Result<Vec<Vec<f64>>, MethodError> {
    let [outputs, width] = weight.shape();
    // Adding one vector to every class's weights changes no prediction.
    let is_softmax = has_classes && outputs > 1;
    let common = if is_softmax { weight.column_means(f64::from) } else { vec![0.0; width] };
    // Columns of values may be in any units, and a small one still has its own dimension.
    let sizes: Vec<f32> =
        weight.rows().map(|row| row.iter().fold(f32::MIN_POSITIVE, |most, value| value.abs().max(most))).collect();
    let size = |row: usize| if has_classes { 1.0 } else { sizes[row] };
    let contrasts = Matrix::from_fn(outputs, width, |row, at| (weight.row(row)[at] - common[at] as f32) / size(row));
    let mut basis = Subspace::of_rows(contrasts.values(), width)?.directions();
    basis.truncate(outputs - usize::from(is_softmax));
    Ok(basis)
}
