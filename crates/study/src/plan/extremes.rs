//! Refusing values that `f32` cannot hold once they are scaled, before anything is fitted.

use kernels::{Backend, Device};
use rayon::prelude::*;
use train::{Source, TrainError};

use super::{Origin, Plan, Sources};
use crate::Error;

/// Rows that a thread reads at a time.
const TILE_ROWS: usize = 256;

/// Scales and reads, as a run would, every input whose values are of `moderate` size, or else every other one.
///
/// That takes two passes over a layer in each fold, so a run spares those of moderate size, and a dry run none.
pub(crate) fn check(plan: &Plan, sources: &Sources, moderate: bool) -> Result<(), Error> {
    for (input, origin) in plan.inputs.iter().zip(&sources.inputs) {
        let layers = plan.transfers.iter().zip(&sources.transfers);
        let transferred: Vec<_> = layers
            .filter_map(|(set, layers)| Some((set, layers.iter().find(|stored| stored.entry.name == input.name)?)))
            .collect();
        let is_moderate = match origin {
            Origin::Stored(stored) | Origin::Subspace(stored, _) => stored.is_moderate,
            Origin::Numbers(..) => false,
            Origin::Bags(_) => continue,
        };
        if moderate != (is_moderate && transferred.iter().all(|(_, stored)| stored.is_moderate)) {
            continue;
        }

        let device = Device::open(Backend::Cpu, None)?;
        let read = |source: &dyn Source, rows: &[usize]| read_all(source, rows).map_err(Error::in_layer(&input.name));
        for fold in &plan.folds {
            let opened = origin.open(plan, input, fold, &device)?;
            read(&*opened.source, &[&fold.train[..], &fold.val, &fold.test].concat())?;
            let Some(scaling) = &opened.scaling else { continue };
            for (set, stored) in &transferred {
                let pooled = set.open(stored, scaling)?;
                match set.open_tokens(stored, opened.token_scaling.as_ref())? {
                    Some(tokens) => read(&tokens.beside(pooled), &set.all_rows())?,
                    None => read(&pooled, &set.all_rows())?,
                }
            }
        }
    }
    Ok(())
}

/// Reads `rows` and their tokens, and fails as the first of them does.
fn read_all(source: &dyn Source, rows: &[usize]) -> Result<(), TrainError> {
    let tiles: Vec<_> = rows.par_chunks(TILE_ROWS).map(|rows| source.read(rows).map(drop)).collect();
    tiles.into_iter().collect::<Result<(), _>>()?;
    let Some(tokens) = source.tokens() else { return Ok(()) };
    read_all(tokens.source, &Vec::from_iter(rows.iter().flat_map(|&row| tokens.span(row))))
}
