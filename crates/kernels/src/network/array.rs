//! What one pass over a stack hands to the next.

use burn::tensor::Tensor;

use crate::{Device, DeviceError};

/// `[probes, rows, columns]` values. They become a tensor only when Burn has work to do on them, because its CPU
/// backends go over every value that they are given.
#[allow(clippy::large_enum_variant, reason = "there are a few for each step")]
pub enum StackArray {
    /// Row-major values, and their shape.
    Host(Vec<f32>, [usize; 3]),
    /// On any device.
    Tensor(Tensor<3>),
}

impl StackArray {
    /// Zeros on `device`.
    pub fn zeros(device: &Device, shape: [usize; 3]) -> Self {
        match device.is_gpu() {
            true => Self::Tensor(Tensor::zeros(shape, device.burn())),
            false => Self::Host(vec![0.0; shape.iter().product()], shape),
        }
    }

    /// `[probes, rows, columns]`
    pub fn dims(&self) -> [usize; 3] {
        match self {
            Self::Host(_, shape) => *shape,
            Self::Tensor(tensor) => tensor.dims(),
        }
    }

    /// The row-major values.
    pub fn into_values(self) -> Result<Vec<f32>, DeviceError> {
        match self {
            Self::Host(values, _) => Ok(values),
            Self::Tensor(tensor) => Device::read(tensor),
        }
    }

    /// The same, counted on the meter if they come from a GPU.
    pub fn download(self, device: &Device) -> Result<Vec<f32>, DeviceError> {
        match self {
            Self::Host(values, _) => Ok(values),
            Self::Tensor(tensor) => device.download(tensor),
        }
    }

    /// As a tensor on `device`, which is where the stack runs.
    pub fn into_tensor(self, device: &Device) -> Tensor<3> {
        match self {
            Self::Host(values, shape) => device.tensor(values, shape),
            Self::Tensor(tensor) => tensor,
        }
    }

    /// With zeros in the first column.
    pub fn without_first_column(self) -> Self {
        let shape @ [probes, rows, columns] = self.dims();
        match self {
            Self::Host(mut values, _) => {
                values.iter_mut().step_by(columns).for_each(|value| *value = 0.0);
                Self::Host(values, shape)
            }
            Self::Tensor(tensor) => Self::Tensor(tensor.slice_fill([0..probes, 0..rows, 0..1], 0.0)),
        }
    }
}

impl From<Tensor<3>> for StackArray {
    fn from(tensor: Tensor<3>) -> Self {
        Self::Tensor(tensor)
    }
}
