//! The replies and spans of rows that are single tokens.

use data::{Categories, InputError, Table};
use serde::{Deserialize, Serialize};

use super::groups::Texts;
use crate::making::Making;
use crate::{Error, Study};

/// Where rows that are single tokens stand. A monitor's false alarms count by the reply, and its recall by the span.
#[derive(Default, Deserialize, Serialize)]
pub(crate) struct Replies {
    /// The reply of each row.
    pub(super) codes: Vec<usize>,
    /// The marked span of each row, if `extract` numbered them. It tells apart two that touch.
    marks: Vec<usize>,
}

impl Replies {
    /// Reads them if the study has a monitor of single tokens. Otherwise there are none.
    ///
    /// Only the study's own table, for which `is_required` is set, must have the column that `[monitor]` names.
    /// A table that is not the extraction's has no replies of its own, so there they are the extraction's `texts`.
    pub(super) fn read(
        study: &Study,
        table: &Table,
        making: Making,
        texts: impl FnOnce() -> Result<Option<Texts>, InputError>,
        is_required: bool,
    ) -> Result<Self, Error> {
        let Some(monitor) = &study.settings.monitor else { return Ok(Self::default()) };
        let is_pooled =
            making.reading.has_sequences() || making.reading.pairs.is_some() || making.recorded("unit") == Some("text");
        let added = |name| table.column(&making.added_column(name)?).ok();
        let column = match &monitor.reply {
            Some(_) if is_pooled && is_required => {
                return Err(study.error("monitor.reply", "is for rows that are single tokens, and these are pooled"));
            }
            _ if is_pooled => None,
            Some(name) if is_required => Some(table.column(name)?),
            Some(name) => table.column(name).ok(),
            None => added("sequence").filter(|_| making.has_single_tokens()),
        };
        let codes = match column {
            Some(column) => Categories::groups(column)?.codes,
            None if making.has_single_tokens() => {
                texts()?.map_or(Vec::new(), |texts| Categories::of(&texts.numbers).codes)
            }
            None => return Ok(Self::default()),
        };
        let marks = added("marked_span").map_or(Vec::new(), |marks| Categories::of(marks.cells()).codes);
        Ok(Self { codes, marks })
    }

    pub fn is_empty(&self) -> bool {
        self.codes.is_empty()
    }

    /// Whether two neighbouring positives are of one span.
    pub(super) fn are_joined(&self, first: usize, second: usize) -> bool {
        self.codes[first] == self.codes[second] && self.marks.get(first) == self.marks.get(second)
    }
}
