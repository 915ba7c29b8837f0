//! Reading inputs as the study's edition does, so that a folder of the first releases goes on as it began.

use std::path::Path;

use data::{Activations, Classes, Column, InputError, Reading};

use crate::Study;

/// The activations at `path`, with their tensors in the order of the study's edition.
pub(super) fn open_activations(study: &Study, path: &Path) -> Result<Activations, InputError> {
    let file = study.in_memory.activations(path)?;
    Ok(if study.is_first_edition() { file.in_first_order() } else { file })
}

/// `reading` as the study's edition applies it. The first read on where there were only signs of padding.
pub(super) fn in_edition(study: &Study, mut reading: Reading) -> Reading {
    if study.is_first_edition() && reading.has_token_axis() {
        reading.mask.get_or_insert_default();
    }
    reading
}

/// The classes of a column of the study's own table. To the first edition, `NA` was a class among numbers too.
pub(super) fn classes_in(study: &Study, column: Column) -> Result<Classes, InputError> {
    let read = if study.is_first_edition() { Classes::read_literally } else { Classes::read };
    read(column, &study.settings.data.missing.0)
}
