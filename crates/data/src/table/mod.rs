//! A table of labels. Its rows meet the activations by order or by id, and none is ever dropped unannounced.

mod binary;
mod cells;
mod column;
mod content;
mod delimited;
mod json;
mod lone_column;
mod python_json;
mod rows;
mod texts;

use std::path::{Path, PathBuf};

use rayon::prelude::*;

use crate::parquet_file::ParquetFile;
use crate::{Decimal, Fault, InputError, LentColumn, limits};
use cells::{Cells, Text};
pub use column::Column;
pub(crate) use content::Content;
use content::Format;
pub use texts::TextTable;

/// A table of labels.
#[derive(Debug)]
pub struct Table {
    path: PathBuf,
    header: Vec<String>,
    cells: Vec<Cells>,
    /// For each column, whether its source has types and calls it text.
    is_typed_text: Vec<bool>,
    /// The columns of lists or records, which were left out.
    nested_columns: Vec<String>,
    rows: Vec<Row>,
    /// The row of the activations that each row describes.
    input_rows: Vec<usize>,
    /// The decimal mark of its numbers, if the study says.
    pub decimal: Option<Decimal>,
    /// Spreadsheets put semicolons between fields where a comma is the decimal mark.
    pub(crate) has_semicolons: bool,
    /// What was assumed or left out in reading.
    pub notices: Vec<String>,
}

#[derive(Clone, Copy, Debug)]
struct Row {
    /// Its place in each column, or `None` for a row of empty cells.
    stored: Option<usize>,
    line: u64,
}

impl Table {
    /// Reads delimited text, JSON, Parquet, `.npy`, or one label a line.
    ///
    /// A lone column without a header is called `label`, which is the column that a task wants.
    pub fn open(path: &Path, label: Option<&str>) -> Result<Self, InputError> {
        Self::of_content(&Content::open(path)?, label)
    }

    pub(crate) fn of_content(content: &Content, label: Option<&str>) -> Result<Self, InputError> {
        let file = &content.file;
        let (mut table, notice) = content.read(|format| match format {
            Format::Npy(whole) => binary::npy(file, whole, label),
            Format::Parquet(whole) => ParquetFile::with(whole, |parquet| binary::parquet(file, parquet)),
            Format::Json(text) => json::parse(file, &text, label),
            Format::Delimited(text) => delimited::parse(file, &text, label),
        })?;
        table.notices.extend(notice);
        Ok(table)
    }

    /// Its rows count as lines from 1.
    pub(crate) fn of_columns(path: &Path, columns: &[(String, LentColumn)]) -> Result<Self, Fault> {
        let cells = columns.iter().map(|(_, column)| match column {
            LentColumn::Text(cells) | LentColumn::Spelled(cells) => Cells::Text(cells.iter().collect()),
            LentColumn::Floats(values, is_single) => Cells::floats(values.clone(), *is_single),
        });
        let table = Self::with_header(path, columns.iter().map(|(name, _)| name.clone()).collect())?;
        let is_typed_text = columns.iter().map(|(_, column)| matches!(column, LentColumn::Text(_))).collect();
        Self { is_typed_text, ..table }.with_columns(cells.collect())
    }

    fn with_header(path: &Path, header: Vec<String>) -> Result<Self, Fault> {
        limits::COLUMNS.check(header.len())?;
        let header: Vec<String> = header.iter().map(|name| name.trim().to_owned()).collect();
        let cells = header.iter().map(|_| Cells::Text(Text::default())).collect();
        let (rows, input_rows, notices) = (Vec::new(), Vec::new(), Vec::new());
        let table = Self {
            path: path.to_owned(),
            is_typed_text: vec![false; header.len()],
            nested_columns: Vec::new(),
            header,
            cells,
            rows,
            input_rows,
            decimal: None,
            has_semicolons: false,
            notices,
        };
        if table.header.is_empty() { Err(Fault::EmptyTable) } else { Ok(table) }
    }

    /// Takes a cell for each column, or any number of empty ones.
    fn push<'a>(&mut self, line: u64, cells: impl Iterator<Item = &'a str> + Clone) -> Result<(), Fault> {
        let stored = cells.clone().any(|cell| !cell.trim().is_empty()).then(|| self.cells[0].len());
        for (column, cell) in self.cells.iter_mut().zip(cells.filter(|_| stored.is_some())) {
            if let Cells::Text(text) = column {
                text.push(cell);
            }
        }
        self.input_rows.push(self.rows.len());
        self.rows.push(Row { stored, line });
        limits::CELLS.check(self.cells[0].len() * self.header.len())
    }

    /// Takes whole columns, one for each name, whose rows count as lines from 1.
    fn with_columns(self, cells: Vec<Cells>) -> Result<Self, Fault> {
        let count = cells[0].len();
        if cells.iter().any(|column| column.len() != count) {
            return Err(Fault::damaged("its columns differ in length"));
        }
        let rows = (0..count).map(|row| Row { stored: Some(row), line: row as u64 + 1 }).collect();
        Ok(Self { cells, rows, input_rows: (0..count).collect(), ..self })
    }

    /// A digest of its names and cells, and of which rows are kept. Separators and encodings play no part.
    pub fn digest(&self) -> String {
        let mut digest = blake3::Hasher::new();
        for (name, cells) in self.header.iter().zip(self.cells.par_iter().map(Cells::digest).collect::<Vec<_>>()) {
            digest.update(name.as_bytes()).update(cells.as_bytes());
        }
        let stored: Vec<usize> = self.rows.iter().map(|row| row.stored.unwrap_or(usize::MAX)).collect();
        digest
            .update(bytemuck::cast_slice(&stored))
            .update(bytemuck::cast_slice(&self.input_rows))
            .finalize()
            .to_string()
    }

    /// For each row that is kept, its row in the activations.
    pub fn input_rows(&self) -> &[usize] {
        &self.input_rows
    }

    /// The number of rows below the header.
    pub fn row_count(&self) -> usize {
        self.rows.len()
    }

    /// `fault`, as found in this table's file.
    pub fn error(&self, fault: Fault) -> InputError {
        fault.at(&self.path)
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    pub(crate) fn table(text: &str) -> Table {
        delimited::parse(Path::new("t.csv"), text, None).unwrap()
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
            let message = delimited::parse(Path::new("t.csv"), &text, None).unwrap_err().to_string();
            assert!(message.starts_with("line 6 has 3 fields, but the header has 2"), "{message}");
        }
    }

    #[test]
    fn an_exact_column_name_wins_and_a_repeated_one_is_refused() {
        let table = table("y,Y,z,z\n1,2,3,4\n");
        assert_eq!(cells(&table, "Y"), ["2"]);
        assert!(matches!(*table.column("z").err().unwrap().fault, Fault::RepeatedColumn { count: 2, .. }));
    }
}
