//! Sources made of other sources' features: a few of one, or all of several side by side.

use kernels::{Matrix, Rows};

use crate::{Source, TrainError};

/// Some of a source's features.
pub(crate) struct Gathered<'a> {
    pub source: &'a dyn Source,
    /// The features are in rising order.
    pub features: Vec<u32>,
}

impl Source for Gathered<'_> {
    fn width(&self) -> usize {
        self.features.len()
    }

    fn total_variance(&self) -> f64 {
        self.source.total_variance() * self.width() as f64 / self.source.width() as f64
    }

    fn is_sparse(&self) -> bool {
        self.source.is_sparse()
    }

    fn read(&self, rows: &[usize]) -> Result<Rows, TrainError> {
        Ok(match self.source.read(rows)? {
            Rows::Dense(all) => Rows::Dense(Matrix::from_fn(rows.len(), self.width(), |row, place| {
                all.row(row)[self.features[place] as usize]
            })),
            Rows::Sparse(all) => Rows::Sparse(all.select_columns(&self.features)),
        })
    }
}

/// Two sources' features side by side. They are sparse if either's are.
pub struct Joined<'a>(pub [&'a dyn Source; 2]);

impl Source for Joined<'_> {
    fn width(&self) -> usize {
        self.0.iter().map(|source| source.width()).sum()
    }

    fn total_variance(&self) -> f64 {
        self.0.iter().map(|source| source.total_variance()).sum()
    }

    fn is_sparse(&self) -> bool {
        self.0.iter().any(|source| source.is_sparse())
    }

    fn read(&self, rows: &[usize]) -> Result<Rows, TrainError> {
        Ok(match (self.0[0].read(rows)?, self.0[1].read(rows)?) {
            (Rows::Dense(left), Rows::Dense(right)) => {
                let pieces: Vec<&[f32]> = left.rows().zip(right.rows()).flat_map(<[_; 2]>::from).collect();
                Rows::Dense(Matrix::new(rows.len(), self.width(), pieces.concat()))
            }
            (left, right) => Rows::Sparse(left.into_sparse().beside(right.into_sparse())),
        })
    }
}
