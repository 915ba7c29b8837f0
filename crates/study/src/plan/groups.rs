//! The rows that belong together: the groups that a study names, or else those that its inputs show.

use data::{Activations, Categories, InputError, LayerEntry, Part, Table, canonical};

use super::copies::Copies;
use crate::Study;
use crate::settings::SplitSource;

/// The extracted texts that rows are words or tokens of.
pub(super) struct Texts {
    /// The column that numbers them.
    pub column: String,
    /// The number of each row's text.
    pub numbers: Vec<String>,
}

impl Texts {
    /// Reads the texts of the rows of `table`, which is lined up with this `layer` of the `file`.
    pub fn read(
        study: &Study,
        table: &Table,
        file: &Activations,
        layer: &LayerEntry,
    ) -> Result<Option<Self>, InputError> {
        if study.is_first_edition() {
            return Ok(None);
        }
        if table.is_extracted() {
            // A sequence of several texts has no one number, and holds them together itself.
            let column = table.text_numbers().and_then(|column| table.column(column.name()).ok());
            return Ok(column.map(|column| Self {
                column: column.name().into(),
                numbers: column.cells().map(canonical).collect(),
            }));
        }
        let Some(extracted) = study.in_memory.extracted_rows(file)? else { return Ok(None) };
        let sequences = layer.sequences();
        let stored_rows = sequences.as_ref().map_or(layer, |sequences| &sequences.tokens).shape[0];
        let Some(column) = extracted.text_numbers().filter(|_| extracted.row_count() == stored_rows) else {
            return Ok(None);
        };
        let cells: Vec<&str> = column.cells().collect();
        let number = |&row: &usize| canonical(cells[sequences.as_ref().map_or(row, |found| found.offsets[row])]);
        Ok(Some(Self { column: column.name().into(), numbers: table.input_rows().iter().map(number).collect() }))
    }
}

/// What shows which rows belong together where no column of groups is named.
pub(super) struct Kinship<'a> {
    pub texts: Option<&'a Texts>,
    /// The column that rows were joined on. Those with one id have one row of the table.
    pub id: Option<&'a str>,
    pub copies: &'a Copies,
}

impl Kinship<'_> {
    /// Makes a group of the rows of each text or id, and then of copies.
    pub fn groups(&self, study: &Study, table: &Table) -> Result<Categories, InputError> {
        let groups = match (self.texts, self.id) {
            (Some(texts), _) => Categories::of(&texts.numbers),
            (None, Some(id)) => Categories::of(table.column(id)?.cells().map(canonical)),
            (None, None) => Categories::singletons(table.row_count()),
        };
        Ok(if study.is_first_edition() { groups } else { self.copies.merge(groups) })
    }

    /// The study's own groups. A given split is kept, so it cuts a group that has rows on two of its sides.
    pub fn groups_within_split(&self, study: &Study, table: &Table) -> Result<Categories, InputError> {
        let groups = self.groups(study, table)?;
        let SplitSource::Column(column) = &study.settings.data.split else { return Ok(groups) };
        Ok(Categories::of(groups.codes.into_iter().zip(Part::read(table.column(column)?)?)))
    }

    /// The column of the texts, if some have several rows and each lies whole in one of the `groups`.
    pub fn text_column(&self, groups: &Categories) -> Option<String> {
        let Texts { column, numbers } = self.texts?;
        let texts = Categories::of(numbers).count;
        let pieces = Categories::of(numbers.iter().zip(&groups.codes)).count;
        (texts < numbers.len() && pieces == texts).then(|| column.clone())
    }
}

/// Each group as it is first spelled in `column`. Without one there are no names.
pub(super) fn group_names(table: &Table, column: Option<&str>, groups: &Categories) -> Result<Vec<String>, InputError> {
    let Some(column) = column else { return Ok(Vec::new()) };
    let mut names = Vec::new();
    for (cell, &code) in table.column(column)?.cells().zip(&groups.codes) {
        if code == names.len() {
            names.push(cell.trim().to_owned());
        }
    }
    Ok(names)
}
