//! A table of labels. Its rows meet the activations by order alone, so none is ever dropped unannounced.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::categories::is_same_value;
use crate::delimited::{Layout, is_blank};
use crate::names::{matches_pattern, suggestion};
use crate::{Fault, InputError, read_text};

/// A table of text.
#[derive(Debug)]
pub struct Table {
    path: PathBuf,
    header: Vec<String>,
    /// Every cell, row after row, and where each one ends.
    text: String,
    ends: Vec<usize>,
    rows: Vec<Row>,
    /// The row of the activations that each row describes.
    input_rows: Vec<usize>,
    /// A digest of the file's text.
    pub digest: String,
    /// What was assumed or left out in reading.
    pub notices: Vec<String>,
}

#[derive(Debug)]
struct Row {
    first_cell: usize,
    line: u64,
    is_blank: bool,
}

impl Table {
    /// Reads a CSV file, or one with tabs, semicolons or bars between its fields.
    pub fn open(path: &Path) -> Result<Self, InputError> {
        let (text, notice) = read_text(path)?;
        let mut table = Self::parse(path, &text)?;
        table.notices.extend(notice);
        Ok(table)
    }

    pub(crate) fn parse(path: &Path, text: &str) -> Result<Self, InputError> {
        let layout = Layout::detect(text);
        let mut records = layout.records(text);
        let mut notices = Vec::new();
        let header: Vec<String> = loop {
            let (line, record) = records.next().ok_or_else(|| Fault::EmptyTable.at(path))?;
            if is_blank(&record) {
                continue;
            }
            if !layout.is_preamble(&record) {
                break record.iter().map(|name| name.trim().to_owned()).collect();
            }
            notices.push(format!("{}: line {line} was taken for a title above the header", path.display()));
        };

        let (mut cells, mut ends, mut rows) = (String::new(), vec![0], Vec::new());
        for (line, record) in records {
            let is_blank = is_blank(&record);
            let spills = record.iter().skip(header.len()).any(|field| !field.is_empty());
            if !is_blank && (spills || record.len() < header.len()) {
                return Err(Fault::RaggedRow { line, found: record.len(), expected: header.len() }.at(path));
            }
            rows.push(Row { first_cell: ends.len() - 1, line, is_blank });
            for column in 0..header.len() {
                cells.push_str(record.get(column).unwrap_or(""));
                ends.push(cells.len());
            }
        }
        let digest = blake3::hash(text.as_bytes()).to_string();
        Ok(Self {
            path: path.to_owned(),
            header,
            text: cells,
            ends,
            input_rows: (0..rows.len()).collect(),
            rows,
            digest,
            notices,
        })
    }

    /// Requires one row for each of the `expected` rows of `activations`.
    ///
    /// A row of empty cells may be a spreadsheet's spacer or a row without labels; only the count can tell.
    pub fn align(&mut self, expected: usize, activations: &Path) -> Result<(), InputError> {
        let before = self.rows.len();
        if self.rows.iter().filter(|row| !row.is_blank).count() == expected {
            self.rows.retain(|row| !row.is_blank);
        } else if self.rows.iter().skip(expected).all(|row| row.is_blank) {
            self.rows.truncate(expected);
        }
        if self.rows.len() != expected {
            let activations = activations.display().to_string();
            return Err(self.error(Fault::RowCount { rows: before, activations, expected }));
        }
        self.input_rows.truncate(expected);
        if before > expected {
            self.notices.push(format!(
                "{}: rows with only empty cells were left out: {}",
                self.path.display(),
                before - expected
            ));
        }
        Ok(())
    }

    /// Keeps the rows that have, in each named column, one of its values. Call it after [`Self::align`].
    pub fn keep_where<'a>(
        &mut self,
        conditions: impl Iterator<Item = (&'a str, &'a [String])>,
    ) -> Result<(), InputError> {
        let mut is_kept = vec![true; self.rows.len()];
        for (name, values) in conditions {
            let column = self.column(name)?;
            let mut cells: BTreeSet<&str> = column.cells().collect();
            if let Some(value) = values.iter().find(|value| !cells.iter().any(|cell| is_same_value(cell, value))) {
                let hint = suggestion(value, &Vec::from_iter(cells));
                return Err(self.error(Fault::UnknownValue { column: name.into(), value: value.clone(), hint }));
            }
            cells.retain(|cell| values.iter().any(|value| is_same_value(cell, value)));
            is_kept.iter_mut().zip(column.cells()).for_each(|(is_kept, cell)| *is_kept &= cells.contains(cell));
        }
        self.retain(&is_kept);
        if self.rows.is_empty() { Err(self.error(Fault::NoRowsKept)) } else { Ok(()) }
    }

    /// Keeps each row whose flag is set.
    pub fn retain(&mut self, is_kept: &[bool]) {
        let rows = self.rows.drain(..).zip(self.input_rows.drain(..)).zip(is_kept);
        (self.rows, self.input_rows) = rows.filter(|(_, is_kept)| **is_kept).map(|(row, _)| row).unzip();
    }

    /// For each row that is kept, its row in the activations.
    pub fn input_rows(&self) -> &[usize] {
        &self.input_rows
    }

    /// The number of rows below the header.
    pub fn row_count(&self) -> usize {
        self.rows.len()
    }

    /// Every column.
    pub fn columns(&self) -> impl Iterator<Item = Column<'_>> {
        (0..self.header.len()).map(|index| Column { table: self, index })
    }

    /// The column called `name`, or else the one whose name differs only in letter case.
    pub fn column(&self, name: &str) -> Result<Column<'_>, InputError> {
        let mut found: Vec<_> = self.columns().filter(|column| column.name() == name.trim()).collect();
        if found.is_empty() {
            found =
                self.columns().filter(|column| column.name().to_lowercase() == name.trim().to_lowercase()).collect();
        }
        match found[..] {
            [column] => Ok(column),
            [] => Err(self.error(Fault::UnknownColumn { name: name.into(), hint: suggestion(name, &self.header) })),
            _ => Err(self.error(Fault::RepeatedColumn { name: name.into(), count: found.len() })),
        }
    }

    /// The column called `pattern`, or else those that it matches, where `*` stands for any text. There is one at least.
    pub fn matching(&self, pattern: &str) -> Result<Vec<Column<'_>>, InputError> {
        let matches: Vec<_> = self.columns().filter(|column| matches_pattern(pattern.trim(), column.name())).collect();
        match self.column(pattern) {
            Err(error) if matches!(*error.fault, Fault::UnknownColumn { .. }) && !matches.is_empty() => {
                matches.iter().map(|column| self.column(column.name())).collect()
            }
            named => Ok(vec![named?]),
        }
    }

    /// `fault`, as found in this table's file.
    pub fn error(&self, fault: Fault) -> InputError {
        fault.at(&self.path)
    }
}

/// One column of a [`Table`].
#[derive(Clone, Copy)]
pub struct Column<'a> {
    pub(crate) table: &'a Table,
    index: usize,
}

impl<'a> Column<'a> {
    /// The name in the header.
    pub fn name(self) -> &'a str {
        &self.table.header[self.index]
    }

    /// The cells, exactly as written.
    pub fn cells(self) -> impl Iterator<Item = &'a str> {
        let Table { text, ends, rows, .. } = self.table;
        rows.iter().map(move |row| &text[ends[row.first_cell + self.index]..ends[row.first_cell + self.index + 1]])
    }

    /// The line of the file that `row` starts on.
    pub(crate) fn line(self, row: usize) -> u64 {
        self.table.rows[row].line
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    pub(crate) fn table(text: &str) -> Table {
        Table::parse(Path::new("t.csv"), text).unwrap()
    }

    fn cells(table: &Table, name: &str) -> Vec<String> {
        table.column(name).unwrap().cells().map(String::from).collect()
    }

    #[test]
    fn resaved_tables_read_alike() {
        for text in [
            "y,w,n\na,\"x, y\",1\nNA,null,2\n",
            "y;w;n\r\na;x, y;1\r\nNA;null;2",
            "sep=;\ny;w;n\na;x, y;1\nNA;null;2\n",
            "y\tw\tn\ra\tx, y\t1\rNA\tnull\t2\r",
            ", Y ,W,n\n0,a,\"x, y\",1\n1,NA,null,2\n",
            "Tags,,\n,,\ny,w,n\na,\"x, y\",1\n\n,,\nNA,null,2\n,,\n",
        ] {
            let mut table = table(text);
            table.align(2, Path::new("x")).unwrap();
            assert_eq!([cells(&table, "y"), cells(&table, "w")], [["a", "NA"], ["x, y", "null"]], "{text:?}");
        }
    }

    #[test]
    fn a_row_without_labels_keeps_its_place() {
        let mut table = table("a,b\n1,2\n,\n3,4\n,\n");
        table.align(3, Path::new("x")).unwrap();
        assert_eq!(cells(&table, "b"), ["2", "", "4"]);
    }

    #[test]
    fn conditions_keep_rows_with_their_places() {
        let mut table = table("lang,n,ok\nen,1.0,True\nde,1,True\nfr,1,TRUE\n en,2,true\nen,1,False\n");
        let conditions =
            [("lang", vec!["en".to_owned(), "fr".into()]), ("n", vec!["1".into()]), ("ok", vec!["true".into()])];
        table.keep_where(conditions.iter().map(|(name, values)| (*name, &values[..]))).unwrap();
        assert_eq!((table.input_rows(), cells(&table, "lang")), (&[0, 2][..], vec!["en".to_owned(), "fr".into()]));
    }

    #[test]
    fn a_ragged_row_is_refused_with_its_line() {
        for newline in ["\n", "\r\n", "\r"] {
            let text = ["a,b", "1,2", "", "\"3", "3\",4", "5,6,7", "8,9"].join(newline);
            let message = Table::parse(Path::new("t.csv"), &text).unwrap_err().to_string();
            assert!(message.starts_with("t.csv: line 6 has 3 fields, but the header has 2"), "{message}");
        }
    }

    #[test]
    fn an_exact_column_name_wins_and_a_repeated_one_is_refused() {
        let table = table("y,Y,z,z\n1,2,3,4\n");
        assert_eq!(cells(&table, "Y"), ["2"]);
        assert!(matches!(*table.column("z").err().unwrap().fault, Fault::RepeatedColumn { count: 2, .. }));
    }
}
