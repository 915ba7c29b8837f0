//! A layer as it reads after an eraser.

use kernels::{Matrix, Operator, Rows};
use rand::RngExt;
use rayon::prelude::*;
use train::algebra::operator_of;
use train::{Source, TrainError, Trainer};

use crate::{Eraser, Frame};

/// A layer after an eraser, or after random edits that move each row as far as the eraser would.
pub(crate) struct Erased<'a> {
    source: &'a dyn Source,
    scale: &'a [f64],
    centre: Vec<f32>,
    read: Operator,
    write: Operator,
    /// With the purpose of its streams, of which each row has one.
    random_edits: Option<(&'a Trainer, String)>,
}

impl<'a> Erased<'a> {
    pub fn new(frame: &Frame<'a>, eraser: &Eraser, random_edit: Option<u64>) -> Self {
        let [read, write] = [&eraser.read, &eraser.write].map(operator_of);
        let random_edits = random_edit.map(|repeat| (frame.trainer, format!("random edit {repeat}")));
        Self {
            source: frame.source,
            scale: frame.scale,
            centre: eraser.centre.iter().map(|&at| at as f32).collect(),
            read,
            write,
            random_edits,
        }
    }
}

impl Source for Erased<'_> {
    fn width(&self) -> usize {
        self.source.width()
    }

    fn total_variance(&self) -> f64 {
        self.source.total_variance()
    }

    fn read(&self, rows: &[usize]) -> Result<Rows, TrainError> {
        let mut values = self.source.read(rows)?.dense()?;
        let mut centred = values.clone();
        centred.subtract(&self.centre);
        let removed: Matrix = self.write.gradients(&self.read.outputs(&centred));
        values.par_rows_mut().zip(rows).enumerate().for_each(|(place, (values, &row))| {
            let Some((trainer, purpose)) = &self.random_edits else {
                return values.iter_mut().zip(removed.row(place)).for_each(|(value, removed)| *value -= removed);
            };
            let (step, mut random) = (
                (raw_square(removed.row(place), self.scale) / values.len() as f64).sqrt(),
                trainer.stream(purpose, row as u64),
            );
            values
                .iter_mut()
                .zip(self.scale)
                .for_each(|(value, scale)| *value += (if random.random() { step } else { -step } / scale) as f32);
        });
        Ok(Rows::Dense(values))
    }
}

/// The squared length in raw activation space of a change to standardised features.
pub(crate) fn raw_square(change: &[f32], scale: &[f64]) -> f64 {
    change.iter().zip(scale).map(|(&change, scale)| (f64::from(change) * scale).powi(2)).sum()
}
