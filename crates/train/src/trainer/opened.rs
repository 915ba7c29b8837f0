//! A trainer's inputs as the solvers read them: centred and scaled by the weighted training rows.

use super::{Inputs, Trainer};
use crate::input::target::RowWeights;
use crate::{Scaled, Scaling, Source, TrainError, WithTokens};

/// Rows that are checked at a time.
const TILE_ROWS: usize = 4096;

/// The rows of a dataset that some fits use.
pub(super) struct Split {
    /// The training rows are in rising order.
    pub train: Vec<usize>,
    pub val: Vec<usize>,
    /// The weight of every row, if they are not all the same.
    pub weights: Option<Vec<f32>>,
}

/// A layer that is ready for the solvers.
pub(super) struct Opened<'a> {
    pub source: Box<dyn Source + Send + 'a>,
    /// If the probe reads tokens, this is their scaling.
    pub scaling: Scaling,
}

impl Trainer {
    /// Refuses values that are not finite, in any row. `layer` is the inputs' number, for that message.
    pub(super) fn open<'a>(
        &self,
        layer: usize,
        inputs: &Inputs<'a>,
        split: &Split,
        reads_tokens: bool,
    ) -> Result<Opened<'a>, TrainError> {
        if !reads_tokens {
            return self.scale(layer, inputs, &split.train, split.weights.as_deref());
        }
        // A token has the side and the weight of its sequence.
        let (tokens, spans) = inputs.tokens()?;
        let train = Vec::from_iter(split.train.iter().flat_map(|&row| spans[row].clone()));
        let weights: Option<Vec<f32>> = (split.weights.as_ref())
            .map(|weights| weights.iter().zip(spans).flat_map(|(&weight, span)| vec![weight; span.len()]).collect());
        let Opened { source, scaling } = self.scale(layer, tokens, &train, weights.as_deref())?;
        let pooled = Scaled { layer: inputs.clone(), scaling: scaling.clone() };
        Ok(Opened { source: Box::new(WithTokens { pooled, tokens: source, spans: spans.to_vec() }), scaling })
    }

    fn scale<'a>(
        &self,
        layer: usize,
        inputs: &Inputs<'a>,
        train: &[usize],
        weights: Option<&[f32]>,
    ) -> Result<Opened<'a>, TrainError> {
        let refuse =
            |cause: &dyn std::fmt::Display| TrainError::invalid("inputs", format!("layer {layer} has {cause}"));
        let scaling = Scaling::fit_weighted(inputs, train, RowWeights(weights), self.standardize);
        let scaling = scaling.map_err(|cause| refuse(&cause))?;
        let scaled = Scaled { layer: inputs.clone(), scaling: scaling.clone() };
        let unmeasured = Vec::from_iter((0..inputs.rows()).filter(|row| train.binary_search(row).is_err()));
        for rows in unmeasured.chunks(TILE_ROWS) {
            scaled.read(rows).map_err(|cause| refuse(&cause))?;
        }
        #[cfg(feature = "gpu")]
        if let Some(gpu) = self.device.gpu().filter(|_| !scaled.is_sparse()) {
            return Ok(Opened { source: self.keep_on(&gpu, scaled)?, scaling });
        }
        Ok(Opened { source: Box::new(scaled), scaling })
    }

    /// The same rows, kept on the trainer's `gpu` if they are there already or it has room for them.
    #[cfg(feature = "gpu")]
    fn keep_on<'a>(
        &self,
        gpu: &kernels::gpu::Gpu,
        scaled: Scaled<Inputs<'a>>,
    ) -> Result<Box<dyn Source + Send + 'a>, TrainError> {
        let shape @ [rows, width] = [scaled.layer.rows(), scaled.width()];
        let Scaling { mean, factor, .. } = &scaled.scaling;
        let fill = |row, bytes: &mut [u8]| {
            let mut values = vec![0.0; width];
            crate::RawRows::read_row(&scaled.layer, row, &mut values);
            kernels::standardize::scale(&values, mean, factor, bytemuck::cast_slice_mut(bytes));
        };
        let (stored, standardizer) =
            match scaled.layer.tensor.clone().filter(|tensor| tensor.device() == *self.device()) {
                Some(tensor) => (gpu.borrow(tensor)?, gpu.standardizer(mean, factor)?),
                None if gpu.can_keep(size_of::<f32>() * rows * width) => (
                    gpu.store(shape, kernels::gpu::Encoding::F32, fill)?,
                    gpu.standardizer(&vec![0.0; width], &vec![1.0; width])?,
                ),
                None => return Ok(Box::new(scaled)),
            };
        Ok(Box::new(crate::Resident { scaled, stored, standardizer }))
    }
}
