//! Turning columns of text into rows of numbers.

use std::collections::HashMap;

use rayon::prelude::*;

use crate::categories::placeholder_notice;
use crate::decimal::{Decimal, is_grouped};
use crate::spelling::{canonical, missing_among_numbers};
use crate::{Column, Fault, InputError, Label};

/// Rows that are gathered from the columns at a time, so that both sides stay in cache.
const TRANSPOSED_ROWS: usize = 32;
/// A task may have thousands of columns.
const MAX_NOTICES: usize = 3;

/// The different rows of values that some columns hold. A label is one of them, so controls treat it like a class.
#[derive(Clone, Debug)]
pub struct Numbers {
    /// Each different row, row after row.
    pub table: Vec<f64>,
    /// Each row's place in `table`, or `None` if any of its cells is missing.
    pub labels: Vec<Label>,
    /// What was left out in reading.
    pub notices: Vec<String>,
}

impl Numbers {
    /// Reads at least one column, in which any of `missing` stands for no value.
    pub fn read(columns: &[Column], missing: &[String]) -> Result<Self, InputError> {
        // Collected whole first, so that the error is the first column's whichever thread is quicker.
        let read = |column: &Column| Ok(column.numbers(missing)?.iter().map(|cell| cell.unwrap_or(f64::NAN)).collect());
        let cells: Vec<Result<Vec<f64>, InputError>> = columns.par_iter().map(read).collect();
        let (cells, width) = (cells.into_iter().collect::<Result<Vec<_>, _>>()?, columns.len());
        let mut table = vec![0.0; cells[0].len() * width];
        table.par_chunks_mut(TRANSPOSED_ROWS * width).enumerate().for_each(|(block, rows)| {
            for (place, column) in cells.iter().enumerate() {
                rows[place..]
                    .iter_mut()
                    .step_by(width)
                    .zip(&column[block * TRANSPOSED_ROWS..])
                    .for_each(|(out, &value)| *out = value);
            }
        });
        let placeholders = columns.iter().zip(&cells).filter_map(|(column, values)| {
            placeholder(values).map(|value| placeholder_notice(column.name(), &value.to_string(), "a value"))
        });
        let mut notices: Vec<String> = placeholders.take(MAX_NOTICES).collect();
        drop(cells);

        let absent = |row: &[f64]| row.iter().filter(|value| value.is_nan()).count();
        let partial = table.par_chunks(width).filter(|row| (1..width).contains(&absent(row))).count();
        let keys: Vec<_> = table
            .par_chunks(width)
            .map(|row| (absent(row) == 0).then(|| blake3::hash(bytemuck::cast_slice(row))))
            .collect();
        let mut codes = HashMap::new();
        let label = |(row, key): (usize, Option<_>)| {
            let next = codes.len();
            Some(*codes.entry(key?).or_insert_with(|| {
                table.copy_within(row * width..(row + 1) * width, next * width);
                next as u32
            }))
        };
        let labels = keys.into_iter().enumerate().map(label).collect();
        table.truncate(codes.len() * width);
        table.shrink_to_fit();
        let notice = format!(
            "rows that have only some of the values that begin with column {:?} were left out: {partial}",
            columns[0].name()
        );
        notices.extend((partial > 0).then_some(notice));
        Ok(Self { table, labels, notices })
    }
}

/// The value that seems to stand for no label: a whole number that recurs, and is the only one below 0.
fn placeholder(values: &[f64]) -> Option<f64> {
    let mut negatives = values.iter().copied().filter(|&value| value < 0.0).peekable();
    let first = negatives.next().filter(|first| first.fract() == 0.0)?;
    let is_lone = negatives.peek().is_some() && negatives.all(|value| value == first);
    let is_signs = first == -1.0 && !values.iter().any(|&value| value >= 0.0 && value != 1.0);
    (is_lone && !is_signs).then_some(first)
}

impl Column<'_> {
    /// Each cell's number, or `None` for one of `missing`. `NA` and its like go with the empty cell.
    pub fn numbers(self, missing: &[String]) -> Result<Vec<Option<f64>>, InputError> {
        let missing: Vec<String> = missing_among_numbers(missing).iter().map(|text| canonical(text)).collect();
        let sentinels: Vec<f64> = missing.iter().filter_map(|text| Decimal::Point.read(text, false)).collect();
        let may_be_number = missing.iter().any(|text| text.contains(|letter: char| letter.is_ascii_digit()));
        let settle = |row: usize, number: Option<f64>, cell: &dyn Fn() -> String| {
            let is_sentinel = number.is_some_and(|number| sentinels.contains(&number));
            if is_sentinel || ((number.is_none() || may_be_number) && missing.contains(&canonical(&cell()))) {
                return Ok(None);
            }
            number.map(|value| Some(value + 0.0)).ok_or_else(|| {
                let (column, line, row) = (self.name().into(), self.line(row), self.table.input_rows()[row]);
                self.table.error(Fault::NotANumber { column, line, row, value: cell() })
            })
        };
        if let Some(floats) = self.floats() {
            return floats
                .enumerate()
                .map(|(row, (value, cell))| settle(row, value.is_finite().then_some(value), &cell))
                .collect();
        }
        let (decimal, is_stated) =
            (self.table.decimal.map_or_else(|| self.decimal(), Ok)?, self.table.decimal.is_some());
        self.cells()
            .enumerate()
            .map(|(row, cell)| settle(row, decimal.read(cell, is_stated), &|| cell.into()))
            .collect()
    }

    /// A comma is the decimal mark if some cell can be read in no other way. Between semicolons, a point needs that too.
    fn decimal(self) -> Result<Decimal, InputError> {
        let doubtful =
            [(Decimal::Comma, ',')].into_iter().chain(self.table.has_semicolons.then_some((Decimal::Point, '.')));
        for (decimal, mark) in doubtful {
            let has_mark = |(_, cell): &(usize, &str)| cell.contains(mark) && decimal.read(cell, false).is_some();
            let mut marked = self.cells().enumerate().filter(has_mark).peekable();
            let Some((row, value)) = marked.peek().copied() else { continue };
            if marked.any(|(_, cell)| !is_grouped(cell, mark)) {
                return Ok(decimal);
            }
            let (column, line) = (self.name().into(), self.line(row));
            return Err(self.table.error(Fault::AmbiguousNumber { column, line, value: value.into() }));
        }
        Ok(Decimal::Point)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::table::tests::table;

    #[test]
    fn equal_rows_share_a_label_and_partial_ones_have_none() {
        let table = table("a,b\n1,−2.5\n 1.0 ,-25e-1\n3,\n-999.0,4\n0,-0\n");
        let columns: Vec<_> = table.columns().collect();
        let numbers = Numbers::read(&columns, &[String::new(), "-999".into()]).unwrap();
        assert_eq!(
            (numbers.table, numbers.labels),
            (vec![1.0, -2.5, 0.0, 0.0], vec![Some(0), Some(0), None, None, Some(1)])
        );
        assert!(numbers.notices[0].ends_with("left out: 2"));
    }

    #[test]
    fn a_recurring_lone_negative_value_is_taken_for_a_placeholder() {
        assert_eq!(placeholder(&[2.5, -1.0, 0.0, -1.0]), Some(-1.0));
        for values in [[2.5, -1.0, 0.0, 3.0], [-1.0, -1.0, -2.0, 3.0], [1.0, -1.0, -1.0, f64::NAN]] {
            assert_eq!(placeholder(&values), None, "{values:?}");
        }
    }

    #[test]
    fn commas_are_decimal_marks_where_that_is_clear_or_stated() {
        let read = |cells: [&str; 2], decimal| {
            let mut table = table(&format!("a;b\n{};x\n{};x\n", cells[0], cells[1]));
            table.decimal = decimal;
            table
                .column("a")
                .unwrap()
                .numbers(&[])
                .map(|numbers| numbers.into_iter().flatten().collect::<Vec<_>>())
                .map_err(|error| error.to_string())
        };
        assert_eq!(read(["1,234", "-0,5e1"], None).unwrap(), [1.234, -5.0]);
        assert_eq!(read(["1,234", "1,234,567.5"], Some(Decimal::Point)).unwrap(), [1234.0, 1_234_567.5]);
        assert_eq!(read(["1,234", "1.234,5"], Some(Decimal::Comma)).unwrap(), [1.234, 1234.5]);
        assert!(read(["7", "1,234"], None).unwrap_err().contains("line 3: column \"a\" has \"1,234\", whose mark"));
        assert!(read(["2.796", "13"], None).is_err() && read(["2.796", "0.5"], None).unwrap() == [2.796, 0.5]);
        assert!(read(["1,5", "1.234"], None).is_err() && read(["1", "1,5"], Some(Decimal::Point)).is_err());
    }

    #[test]
    fn na_is_missing_where_an_empty_cell_is() {
        let table = table("a,b\n1.5,x\nNA,x\n#N/A,x\n nan,x\n");
        assert_eq!(table.column("a").unwrap().numbers(&[String::new()]).unwrap(), [Some(1.5), None, None, None]);
    }

    #[test]
    fn text_is_refused_with_its_place() {
        for cell in ["NA", "nan", "inf", "1e999", "\"1,2,5\"", "12%"] {
            let table = table(&format!("a,b\n1,x\n{cell},x\n"));
            let message = table.column("a").unwrap().numbers(&[]).unwrap_err().to_string();
            assert!(message.contains("line 3 (row 1") && message.contains(cell), "{message}");
        }
    }
}
