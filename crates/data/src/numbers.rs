//! Turning columns of text into rows of numbers.

use std::collections::HashMap;

use crate::categories::canonical;
use crate::{Column, Fault, InputError, Label};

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
        let cells: Vec<_> = columns.iter().map(|column| column.numbers(missing)).collect::<Result<_, _>>()?;
        let (mut table, mut codes, mut partial) = (Vec::new(), HashMap::<Vec<u64>, u32>::new(), 0);
        let label = |row: usize| {
            let values: Vec<f64> = cells.iter().filter_map(|column| column[row]).collect();
            if values.len() < columns.len() {
                partial += usize::from(!values.is_empty());
                return None;
            }
            let next = codes.len() as u32;
            Some(*codes.entry(values.iter().map(|value| value.to_bits()).collect()).or_insert_with(|| {
                table.extend(values);
                next
            }))
        };
        let labels = (0..cells[0].len()).map(label).collect();
        let notice = format!(
            "rows that have only some of the values that begin with column {:?} were left out: {partial}",
            columns[0].name()
        );
        Ok(Self { table, labels, notices: (partial > 0).then_some(notice).into_iter().collect() })
    }
}

impl Column<'_> {
    /// Each cell's number, or `None` for one of `missing`.
    pub fn numbers(self, missing: &[String]) -> Result<Vec<Option<f64>>, InputError> {
        let missing: Vec<String> = missing.iter().map(|text| canonical(text)).collect();
        let may_be_number = missing.iter().any(|text| text.parse::<f64>().is_ok());
        let read = |(row, cell): (usize, &str)| {
            // Word processors and some exports write a minus sign where a hyphen is meant.
            let number = cell
                .trim()
                .parse()
                .or_else(|_| cell.trim().replace('−', "-").parse::<f64>())
                .ok()
                .filter(|value| value.is_finite());
            if (number.is_none() || may_be_number) && missing.contains(&canonical(cell)) {
                return Ok(None);
            }
            let (column, line, row) = (self.name().into(), self.line(row), self.table.input_rows()[row]);
            number
                .map(|value| Some(value + 0.0))
                .ok_or_else(|| self.table.error(Fault::NotANumber { column, line, row, value: cell.into() }))
        };
        self.cells().enumerate().map(read).collect()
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
    fn text_is_refused_with_its_place() {
        for cell in ["NA", "nan", "inf", "1e999", "\"1,5\"", "12%"] {
            let table = table(&format!("a,b\n1,x\n{cell},x\n"));
            let message = table.column("a").unwrap().numbers(&[]).unwrap_err().to_string();
            assert!(message.contains("line 3 (row 1") && message.contains(cell), "{message}");
        }
    }
}
