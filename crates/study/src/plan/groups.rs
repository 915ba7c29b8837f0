//! The rows that belong together: the groups that a study names, or else those that its inputs show.

use data::{Activations, Categories, InputError, LayerEntry, Part, Table, canonical};

use super::copies::{Copies, row_set};
use super::label_table::blank_table;
use super::sharing::{Sharing, require_separable};
use crate::settings::SplitSource;
use crate::{Error, Study};

/// The extracted texts that rows are words or tokens of, or the sentences of a study of trees.
pub(super) struct Texts {
    /// The column that numbers them.
    pub column: String,
    /// The number of each row's text.
    pub numbers: Vec<String>,
}

impl Texts {
    /// Reads the texts of the rows of `table`, which is lined up with this `layer` of the `file`.
    ///
    /// A pair has the text of its first row.
    pub fn read(
        study: &Study,
        table: &Table,
        file: &Activations,
        layer: &LayerEntry,
    ) -> Result<Option<Self>, InputError> {
        if study.is_first_edition() {
            return Ok(None);
        }
        if let Some((column, numbers)) = table.sentence_numbers() {
            return Ok(Some(Self { column: column.into(), numbers: numbers.iter().map(usize::to_string).collect() }));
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
        let pairs = layer.pairs();
        let layer = layer.unpaired();
        let sequences = layer.sequences();
        let stored_rows = sequences.as_ref().map_or(layer, |sequences| &sequences.tokens).shape[0];
        let Some(column) = extracted.text_numbers().filter(|_| extracted.row_count() == stored_rows) else {
            return Ok(None);
        };
        let cells: Vec<&str> = column.cells().collect();
        let number = |&row: &usize| {
            let row = pairs.map_or(row, |pairs| pairs.of(row)[0]);
            canonical(cells[sequences.as_ref().map_or(row, |found| found.offsets[row])])
        };
        Ok(Some(Self { column: column.name().into(), numbers: table.input_rows().iter().map(number).collect() }))
    }
}

/// What shows which rows belong together where no column of groups is named.
pub(super) struct Kinship<'a> {
    pub texts: Option<&'a Texts>,
    /// The column that rows were joined on. Those with one id have one row of the table.
    pub id: Option<&'a str>,
    pub copies: &'a Copies,
    /// If rows are pairs, this takes the place of the others.
    pub sharing: Option<&'a Sharing>,
}

impl Kinship<'_> {
    /// Makes a group of the rows of each text or id, and then of copies.
    pub fn groups(&self, study: &Study, table: &Table) -> Result<Categories, InputError> {
        if let Some(sharing) = self.sharing {
            return Ok(sharing.groups());
        }
        let groups = match (self.texts, self.id) {
            (Some(texts), _) => Categories::of(&texts.numbers),
            (None, Some(id)) => Categories::of(table.column(id)?.cells().map(canonical)),
            (None, None) => Categories::singletons(table.row_count()),
        };
        Ok(if study.is_first_edition() { groups } else { self.copies.merge(groups) })
    }

    /// The study's own groups. A given split is kept, so it cuts a group that has rows on two of its sides.
    pub fn groups_within_split(&self, study: &Study, table: &Table) -> Result<Categories, Error> {
        let groups = self.groups(study, table)?;
        let SplitSource::Column(column) = &study.settings.data.split else {
            if self.sharing.is_some() {
                require_separable(study, &groups)?;
            }
            return Ok(groups);
        };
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

/// What the pairs that `table` keeps have in common, if the rows of these `layers` of the `file` are pairs.
pub(super) fn sharing_of<'a>(
    study: &Study,
    table: &Table,
    file: &Activations,
    layers: impl IntoIterator<Item = &'a LayerEntry>,
) -> Result<Option<Sharing>, InputError> {
    let layers = Vec::from_iter(layers);
    let Some(pairs) = layers[0].pairs() else { return Ok(None) };
    let members = pairs.members(table.input_rows().iter().copied());
    let unpaired = layers[0].unpaired();
    let mut of_members = blank_table(file.path(), unpaired.shape[0])?;
    of_members.retain(&Vec::from_iter((0..unpaired.shape[0]).map(|row| members.binary_search(&row).is_ok())));

    let copies = Copies::find(row_set(layers.iter().map(|layer| layer.unpaired()), &members), &study.settings)?;
    let texts = Texts::read(study, &of_members, file, unpaired)?;
    let rows = copies.merge(Categories::singletons(members.len()));
    let kin = Kinship { texts: texts.as_ref(), id: None, copies: &copies, sharing: None }.groups(study, &of_members)?;
    Ok(Some(Sharing::new(pairs, table.input_rows(), &members, &rows, &kin)))
}

/// Each group as it is first spelled in `column`. Without one there are no names.
pub(super) fn group_names(table: &Table, column: Option<&str>, groups: &Categories) -> Result<Vec<String>, InputError> {
    let Some(column) = column else { return Ok(Vec::new()) };
    let mut names = Vec::new();
    for (cell, &code) in table.column(column)?.cells_to_compare().zip(&groups.codes) {
        if code == names.len() {
            names.push(cell.trim().to_owned());
        }
    }
    Ok(names)
}
