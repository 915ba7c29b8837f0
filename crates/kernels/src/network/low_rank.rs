//! The penalty of a low-rank probe, which is on the product of its two layers: l2/2 · ‖UV‖².

use burn::tensor::Tensor;
use cpu_kernels::Matrix;
use cpu_kernels::simd::add_scaled;

use super::later_layers::batched_product;
use super::{Parameter, StackArray};
use crate::{Device, DeviceError};

/// The strength of each probe's penalty.
pub struct ProductPenalty {
    l2: Vec<f32>,
    /// `[probes, 1, 1]`
    tensor: Tensor<3>,
}

impl ProductPenalty {
    /// `l2` has a value for each probe.
    pub fn new(device: &Device, l2: Vec<f32>) -> Self {
        Self { tensor: device.tensor(l2.clone(), [l2.len(), 1, 1]), l2 }
    }

    /// Adds l2 · UᵀUV to the gradient of V, which is `down`, and l2 · UVVᵀ to that of U, which is `up`.
    pub fn add_gradients(
        &self,
        device: &Device,
        [down, up]: [&Parameter; 2],
        [of_down, of_up]: [StackArray; 2],
    ) -> Result<[StackArray; 2], DeviceError> {
        let (Some(v), Some(u)) = (down.on_host(), up.on_host()) else {
            let v = down.tensor();
            let u = up.tensor();
            let gram_of_u = u.clone().transpose().matmul(u.clone()) * self.tensor.clone();
            let gram_of_v = v.clone().matmul(v.clone().transpose()) * self.tensor.clone();
            let of_down = of_down.into_tensor(device);
            let of_up = of_up.into_tensor(device);
            return Ok([of_down + gram_of_u.matmul(v), of_up + u.matmul(gram_of_v)].map(StackArray::from));
        };
        let [probes, rank, width] = down.shape();
        let gram_of_u = self.scaled(batched_product(&transposed(u, up.shape()), u, probes, rank));
        let gram_of_v = self.scaled(batched_product(v, &transposed(v, down.shape()), probes, rank));
        let add = |gradient: StackArray, term: Vec<f32>| {
            let shape = gradient.dims();
            let mut sum = gradient.into_values()?;
            add_scaled(&mut sum, 1.0, &term);
            Ok::<_, DeviceError>(StackArray::Host(sum, shape))
        };
        Ok([
            add(of_down, batched_product(&gram_of_u, v, probes, width))?,
            add(of_up, batched_product(u, &gram_of_v, probes, rank))?,
        ])
    }

    /// Each probe's matrix times its penalty.
    fn scaled(&self, mut matrices: Vec<f32>) -> Vec<f32> {
        let each = matrices.len() / self.l2.len();
        for (matrix, l2) in matrices.chunks_mut(each).zip(&self.l2) {
            matrix.iter_mut().for_each(|value| *value *= l2);
        }
        matrices
    }
}

fn transposed(matrices: &[f32], [_, rows, columns]: [usize; 3]) -> Vec<f32> {
    let of_probe = |matrix: &[f32]| Matrix::new(rows, columns, matrix.to_vec()).transposed().into_values();
    matrices.chunks(rows * columns).map(of_probe).collect::<Vec<_>>().concat()
}
