//! The tokens behind the rows of a source.

use std::ops::Range;

use kernels::{Matrix, Rows};

use crate::input::source::Tokens;
use crate::{Source, TrainError};

/// Rows that are pooled from sequences, beside the tokens of those.
pub struct WithTokens<P, T> {
    /// What most probes read.
    pub pooled: P,
    /// A row for each token.
    pub tokens: T,
    /// The tokens of each pooled row.
    pub spans: Vec<Range<usize>>,
}

impl<P: Source, T: Source> Source for WithTokens<P, T> {
    fn width(&self) -> usize {
        self.pooled.width()
    }

    fn total_variance(&self) -> f64 {
        self.pooled.total_variance()
    }

    fn is_sparse(&self) -> bool {
        self.pooled.is_sparse()
    }

    fn read(&self, rows: &[usize]) -> Result<Rows, TrainError> {
        self.pooled.read(rows)
    }

    fn directions(&self, rows: &[usize]) -> Result<Matrix, TrainError> {
        self.pooled.directions(rows)
    }

    #[cfg(feature = "gpu")]
    fn write(
        &self,
        gpu: &kernels::gpu::Gpu,
        rows: &[usize],
        out: &kernels::gpu::DeviceMatrix,
    ) -> Result<(), TrainError> {
        self.pooled.write(gpu, rows, out)
    }

    fn tokens(&self) -> Option<Tokens<'_>> {
        Some(Tokens { source: &self.tokens, spans: Some(&self.spans) })
    }
}
