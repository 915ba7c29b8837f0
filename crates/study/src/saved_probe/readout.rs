//! The direction of a linear probe.

use geometry::Subspace;
use kernels::{Matrix, Packed, product};
use probe_core::Architecture;

use super::probe::SavedProbe;
use crate::Error;

/// What a linear or low-rank probe reads, in raw activation space.
#[derive(Debug)]
pub struct Readout {
    /// The classes, or the columns of values.
    pub outputs: Vec<String>,
    /// Whether those are classes.
    pub has_classes: bool,
    /// A row for each output, or for two classes one that points to the second.
    pub weight: Matrix,
    /// Orthonormal rows that span what changes the prediction.
    pub basis: Vec<Vec<f64>>,
    /// Of the layer's training rows.
    pub mean: Vec<f32>,
}

impl SavedProbe {
    /// Refuses a probe that is not linear.
    pub fn readout(&self) -> Result<Readout, Error> {
        let (layers, description) = (&self.probe.layers, &self.description);
        let weight = match self.probe.architecture {
            Architecture::Linear => layers[0].weight.clone(),
            Architecture::LowRank(_) => product(&layers[1].weight, &Packed::new(&layers[0].weight)),
            _ => {
                let cause = format!("probe {:?} is not linear, so it has no direction", description.probe);
                return Err(Error::unsuitable(&self.origin, cause));
            }
        };
        let ([outputs, width], has_classes) = (weight.shape(), !description.classes.is_empty());
        // Adding one vector to every class's weights changes no prediction.
        let common = if has_classes && outputs > 1 { weight.column_means(f64::from) } else { vec![0.0; width] };
        // Columns of values may be in any units, and a small one still has its own dimension.
        let sizes: Vec<f32> =
            weight.rows().map(|row| row.iter().fold(f32::MIN_POSITIVE, |most, own| own.abs().max(most))).collect();
        let size = |row: usize| if has_classes { 1.0 } else { sizes[row] };
        let contrasts =
            Matrix::from_fn(outputs, width, |row, at| (weight.row(row)[at] - common[at] as f32) / size(row));
        let mut basis =
            Subspace::of_rows(contrasts.values(), width).map_err(Error::in_method(&description.layer))?.directions();
        basis.truncate(description.outputs().len() - usize::from(has_classes));
        Ok(Readout { outputs: description.outputs().to_vec(), has_classes, weight, basis, mean: self.mean.clone() })
    }
}
