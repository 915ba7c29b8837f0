//! Between a layer's features and the coordinates in which a diagonal preconditioner works.
//!
//! The basis is applied to directions and gradients, which are small, so no rotated copy of a layer is made.

use crate::DeviceError;
use crate::ROW_ALIGNMENT;
use crate::gpu::{DeviceMatrix, Gpu};

/// Orthonormal axes of a layer whose first feature is constant.
pub struct Basis {
    /// `[count, width]`. If there are as many as features, the first is the constant one and they are the coordinates.
    ///
    /// If there are fewer, the coordinates are what is left of each feature outside of them, padding, and then the
    /// axes. That keeps lengths too, so the penalty is the same.
    pub axes: DeviceMatrix,
    /// Of each coordinate, or 0 for one that holds only rounding error. With few axes, what is left of the features
    /// must have one value for all, or steps would leave the space that it lies in.
    pub mean_squares: Vec<f32>,
    /// No feature's magnitude is above this.
    pub largest: f32,
}

impl Basis {
    /// The number of features, the constant one included.
    pub fn width(&self) -> usize {
        self.axes.shape()[1]
    }

    /// The number of coordinates.
    pub fn coordinates(&self) -> usize {
        self.mean_squares.len()
    }

    /// Where the coordinates along the axes begin, if there are fewer of those than the `width` features.
    pub fn first_axis(width: usize) -> usize {
        width.next_multiple_of(ROW_ALIGNMENT)
    }
}

/// The axes of a stack's layers, as one batch.
pub(super) struct Axes<'a> {
    gpu: &'a Gpu,
    axes: DeviceMatrix,
}

impl<'a> Axes<'a> {
    pub fn new(gpu: &'a Gpu, bases: &[&Basis]) -> Result<Self, DeviceError> {
        let [count, width] = bases[0].axes.shape();
        let axes = gpu.matrix([bases.len(), count, width])?;
        for (layer, basis) in bases.iter().enumerate() {
            gpu.copy(&basis.axes, &axes.matrices(layer..layer + 1));
        }
        Ok(Self { gpu, axes })
    }

    /// The part of `coordinates` that has a column for each feature, and that for the axes unless they are all.
    fn parts(&self, coordinates: &DeviceMatrix) -> (DeviceMatrix, Option<DeviceMatrix>) {
        let [count, width] = self.axes.shape();
        let along = Basis::first_axis(width)..Basis::first_axis(width) + count;
        (coordinates.columns(0..width), (count < width).then(|| coordinates.columns(along)))
    }

    /// Weights for the features. They are written to `spare`, or over `coordinates`.
    pub fn to_features(&self, coordinates: &DeviceMatrix, spare: &DeviceMatrix) -> Result<DeviceMatrix, DeviceError> {
        match self.parts(coordinates) {
            (rest, Some(along)) => {
                // Rounding leaves a little of the rest along the axes, where a massive feature would magnify it.
                self.gpu.add_product(&rest, &self.axes.t(), &along, -1.0)?;
                self.gpu.add_product(&along, &self.axes, &rest, 1.0).map(|()| rest)
            }
            (all, None) => self.gpu.multiply(&all, &self.axes, spare).map(|()| spare.clone()),
        }
    }

    /// Fills `coordinates` from the gradients that `write` gives for the features.
    pub fn to_coordinates(
        &self,
        coordinates: &DeviceMatrix,
        spare: &DeviceMatrix,
        write: impl FnOnce(&DeviceMatrix) -> Result<(), DeviceError>,
    ) -> Result<(), DeviceError> {
        match self.parts(coordinates) {
            (rest, Some(along)) => {
                write(&rest)?;
                self.gpu.multiply(&rest, &self.axes.t(), &along)?;
                self.gpu.add_product(&along, &self.axes, &rest, -1.0)
            }
            (all, None) => write(spare).and_then(|()| self.gpu.multiply(spare, &self.axes.t(), &all)),
        }
    }
}
