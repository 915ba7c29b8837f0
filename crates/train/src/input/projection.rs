//! Features seen through one fixed layer.

use std::sync::Arc;

use kernels::{Matrix, Packed, Rows, product};
use rand::{Rng, RngExt};
use rayon::prelude::*;

use crate::algebra::normal;
use crate::{Dense, Source, TrainError};

/// The rows whose directions are projected at a time, since the source may be far wider.
const TILE_ROWS: usize = 256;

/// Another source's features, after one layer.
pub struct Projection<S> {
    source: S,
    pub(crate) layer: Arc<Dense>,
    floor: f32,
    /// The weights and the biases, once a GPU has needed them.
    #[cfg(feature = "gpu")]
    on_gpu: std::sync::OnceLock<[kernels::gpu::DeviceMatrix; 2]>,
}

impl<S: Source> Projection<S> {
    /// A ReLU layer whose inputs have unit variance on average, with biases from −1 to 1 so that few units are dead.
    pub(crate) fn relu(source: S, features: usize, random: &mut impl Rng) -> Self {
        let weight = random_weights(&source, features, random);
        let bias = (0..features).map(|_| random.random_range(-1.0..1.0)).collect();
        Self { floor: 0.0, ..Self::linear(source, Dense { weight, bias }) }
    }

    /// The coordinates in a random subspace, each of unit variance on average.
    pub fn subspace(source: S, dimensions: usize, random: &mut impl Rng) -> Self {
        let layer = Dense { weight: random_weights(&source, dimensions, random), bias: vec![0.0; dimensions] };
        Self::linear(source, layer)
    }

    /// The outputs of `layer`, which should each have about unit variance.
    pub fn linear(source: S, layer: Dense) -> Self {
        Self {
            source,
            layer: layer.into(),
            floor: f32::NEG_INFINITY,
            #[cfg(feature = "gpu")]
            on_gpu: Default::default(),
        }
    }

    fn project(&self, rows: Rows) -> Rows {
        let mut features = match rows {
            Rows::Dense(rows) => product(&rows, &Packed::transposed(&self.layer.weight)),
            sparse => product(&self.layer.weight, &sparse.to_outputs()).transposed(),
        };
        features.par_rows_mut().for_each(|row| {
            row.iter_mut().zip(&self.layer.bias).for_each(|(value, bias)| *value = (*value + bias).max(self.floor));
        });
        Rows::Dense(features)
    }
}

fn random_weights(source: &dyn Source, units: usize, random: &mut impl Rng) -> Matrix {
    let scale = source.total_variance().max(1e-30).sqrt().recip();
    Matrix::from_fn(units, source.width(), |_, _| (scale * normal(random)) as f32)
}

impl<S: Source> Source for Projection<S> {
    fn width(&self) -> usize {
        self.layer.bias.len()
    }

    fn total_variance(&self) -> f64 {
        self.width() as f64
    }

    fn read(&self, rows: &[usize]) -> Result<Rows, TrainError> {
        Ok(self.project(self.source.read(rows)?))
    }

    fn directions(&self, rows: &[usize]) -> Result<Matrix, TrainError> {
        let projected = rows.chunks(TILE_ROWS).map(|rows| Ok(self.project(Rows::Dense(self.source.directions(rows)?))));
        let tiles = projected.map(|tile| tile.map(|tile| super::directions::of_rows(tile).into_values()));
        Ok(Matrix::new(rows.len(), self.width(), tiles.collect::<Result<Vec<_>, TrainError>>()?.concat()))
    }

    #[cfg(feature = "gpu")]
    fn write(
        &self,
        gpu: &kernels::gpu::Gpu,
        rows: &[usize],
        out: &kernels::gpu::DeviceMatrix,
    ) -> Result<(), TrainError> {
        if self.source.is_sparse() {
            return crate::input::source::upload(self, gpu, rows, out);
        }
        let [weight, bias] = match self.on_gpu.get() {
            Some(uploaded) => uploaded,
            None => {
                let bias = Matrix::new(1, self.width(), self.layer.bias.clone());
                let uploaded = [gpu.upload_matrix(&self.layer.weight)?, gpu.upload_matrix(&bias)?];
                self.on_gpu.get_or_init(|| uploaded)
            }
        };
        let tile_rows = gpu.tile_rows(self.source.width());
        for (index, tile) in rows.chunks(tile_rows).enumerate() {
            let inputs = gpu.matrix([1, tile.len(), self.source.width()])?;
            self.source.write(gpu, tile, &inputs)?;
            gpu.multiply(&inputs, &weight.t(), &out.rows(index * tile_rows..index * tile_rows + tile.len()))?;
        }
        gpu.shift(out, bias, self.floor);
        Ok(())
    }
}
