//! CSV-like text: its separator, whether its quotes are quotes, and its header.

use std::path::Path;

use csv::StringRecord;

use super::lines::{fits, lines, stray_quote};
use super::{Table, lone_column};
use crate::Fault;

const SEPARATORS: [u8; 4] = [b',', b'\t', b';', b'|'];
/// Records looked at to tell the separator and the table's width.
const SAMPLE: usize = 200;

/// How a text's table is laid out.
#[derive(Clone, Copy)]
struct Layout {
    separator: u8,
    /// If not, a quotation mark is a character like any other, as in a treebank.
    has_quoting: bool,
    /// The number of fields that most records have.
    width: usize,
}

/// `label` is the column that a task wants, which tells whether a lone column has a header.
pub(super) fn parse(path: &Path, text: &str, label: Option<&str>) -> Result<Table, Fault> {
    let Some(layout) = Layout::detect(text).filter(|layout| !layout.is_lone_column(text, label)) else {
        return lone_column::labels(path, text, label);
    };
    if layout.records(text).all(|(_, record)| fills_one_cell(&record)) {
        let cells = lines(text).map(|(_, line)| line.trim_end_matches(char::from(layout.separator)));
        return lone_column::labels(path, &cells.collect::<Vec<_>>().join("\n"), label);
    }
    parse_as(path, text, layout.with_quoting_settled(text)?)
}

/// As [`parse`], for texts that a model will read. They span lines and quote speech, and a stray space changes their tokens.
pub(super) fn parse_texts(path: &Path, text: &str, column: &str) -> Result<Table, Fault> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let Some(layout) = Layout::detect(&text).filter(|layout| !layout.is_lone_column(&text, Some(column))) else {
        return lone_column::texts(path, &text, column);
    };
    if layout.records(&text).all(|(_, record)| fills_one_cell(&record)) {
        // A text may span lines that end in the separator, so it is taken from its record.
        let quoted = |record: StringRecord| format!("\"{}\"", record.get(0).unwrap_or_default().replace('"', "\"\""));
        let cells: Vec<String> = layout.records(&text).map(|(_, record)| quoted(record)).collect();
        return lone_column::texts(path, &cells.join("\n"), column);
    }
    let text = layout.without_padding(text);
    let layout = Layout::detect(&text).unwrap_or(layout);
    let literal = Layout { has_quoting: false, ..layout };
    // Corpora in TSV seldom escape their quotation marks, and CSV quoting would then join rows.
    let joins_rows = layout.separator == b'\t'
        && literal
            .even_rows(&text)
            .is_some_and(|rows| Layout { has_quoting: true, ..layout }.even_rows(&text) != Some(rows));
    parse_as(path, &text, if joins_rows { literal } else { layout.with_quoting_settled(&text)? })
}

fn parse_as(path: &Path, text: &str, layout: Layout) -> Result<Table, Fault> {
    let mut records = layout.records(text);
    let (mut titles, mut header) = (Vec::new(), None);
    for (line, record) in records.by_ref().filter(|(_, record)| !is_blank(record)) {
        if !layout.is_preamble(&record) {
            header = Some(record);
            break;
        }
        titles.push(line.to_string());
    }
    let (mut header, mut records): (Vec<String>, _) =
        (header.ok_or(Fault::EmptyTable)?.iter().map(String::from).collect(), records.peekable());
    // NumPy writes its header as a comment, and R gives its column of row names no name.
    header[0] = header[0].trim_start_matches("# ").into();
    let first_line = records.peek().map_or(0, |(line, _)| *line);
    let has_row_names = header.len() + 1 == layout.width && layout.has_row_names(text, first_line);
    header.splice(..0, has_row_names.then(String::new));
    let mut table = Table::with_header(path, header.clone())?;
    table.has_semicolons = layout.separator == b';';
    table.notices.extend(
        has_row_names
            .then(|| format!("{}: the first column has no header, and was taken for row names", path.display())),
    );
    if !titles.is_empty() {
        titles.truncate(5);
        table.notices.push(format!(
            "{}: line {} was taken for a title above the header",
            path.display(),
            titles.join(", ")
        ));
    }
    for (line, record) in records {
        let spills = record.iter().skip(header.len()).any(|field| !field.trim().is_empty());
        if !is_blank(&record) && (spills || record.len() < header.len()) {
            return Err(Fault::RaggedRow { line, found: record.len(), expected: header.len() });
        }
        table.push(line, (0..record.len()).map(|column| &record[column]))?;
    }
    Ok(table)
}

impl Layout {
    /// Takes the separator that cuts the most records into the same number of fields, if that is more than one.
    fn detect(text: &str) -> Option<Self> {
        let layouts = SEPARATORS
            .into_iter()
            .rev()
            .flat_map(|separator| [false, true].map(|has_quoting| Self { separator, has_quoting, width: 1 }));
        let candidates = layouts.filter_map(|layout| {
            let sample = layout.records(text).filter(|(_, record)| !is_blank(record)).take(SAMPLE);
            let widths: Vec<usize> = sample.map(|(_, record)| record.len()).collect();
            let tally = widths.iter().map(|&width| (widths.iter().filter(|&&other| other == width).count(), width));
            let (agreeing, width) = tally.max()?;
            let is_quoted_whole =
                || Self { has_quoting: true, ..layout }.records(text).take(SAMPLE).all(|(_, record)| record.len() == 1);
            let is_table = width > 1
                && (layout.has_quoting || stray_quote(text, layout.separator).is_some() || !is_quoted_whole());
            // Splitting inside quotes gives more fields, which is no merit.
            is_table.then_some(((agreeing * 1000 / widths.len(), layout.has_quoting, width), Self { width, ..layout }))
        });
        candidates.max_by_key(|(merit, _)| *merit).map(|(_, layout)| layout)
    }

    /// Whether the text is the `label` column alone, with cells such as `Case=Nom|Number=Sing` or `0,5`.
    fn is_lone_column(self, text: &str, label: Option<&str>) -> bool {
        let mut records = self.records(text).take(SAMPLE).map(|(_, record)| record);
        let Some((first, label)) = records.next().zip(label) else { return false };
        // The label's name could also be the title of a table that has it in its header.
        first.len() == 1 && fits(&first[0], label) && records.all(|record| !record.iter().any(|cell| fits(cell, label)))
    }

    /// Whether the records from `line` on each begin with a different value, and not all end with an empty one.
    fn has_row_names(self, text: &str, line: u64) -> bool {
        let (mut names, mut is_last_filled) = (std::collections::HashSet::new(), false);
        let are_distinct = self
            .records(text)
            .filter(|(record_line, record)| *record_line >= line && !is_blank(record))
            .all(|(_, record)| {
                is_last_filled |= record.get(self.width - 1).is_some_and(|cell| !cell.trim().is_empty());
                names.insert(record[0].to_owned())
            });
        are_distinct && is_last_filled
    }

    /// Quotes are text if every line is then a whole row, and taking them for quotes breaks rows or joins them.
    fn with_quoting_settled(self, text: &str) -> Result<Self, Fault> {
        let [quoted, literal] = [true, false].map(|has_quoting| Self { has_quoting, ..self });
        if !text.contains('"') {
            return Ok(quoted);
        }
        let stray = stray_quote(text, self.separator);
        let has_lone_quote = || literal.records(text).any(|(_, record)| record.iter().any(|field| field == "\""));
        match (literal.even_rows(text), stray) {
            (Some(_), Some(_)) => Ok(literal),
            (None, Some(at)) => Err(Fault::StrayQuote { line: lines(&text[..=at]).count() as u64 }),
            (Some(rows), None) if quoted.even_rows(text) != Some(rows) && has_lone_quote() => Ok(literal),
            (_, None) => Ok(quoted),
        }
    }

    /// The number of rows, if all have the header's width.
    fn even_rows(self, text: &str) -> Option<usize> {
        let rows = self.records(text).map(|(_, record)| record).filter(|record| !is_blank(record));
        rows.skip_while(|record| self.is_preamble(record))
            .try_fold(0, |count, record| (record.len() == self.width).then_some(count + 1))
    }

    /// Without the spaces after each separator, if the header shows them to be part of it.
    fn without_padding(self, text: String) -> String {
        let is_header = |record: &StringRecord| record.len() > 1 && !self.is_preamble(record);
        let header = self.records(&text).map(|(_, record)| record).find(is_header);
        if self.separator == b'\t' || !header.is_some_and(|header| header[1].starts_with(' ')) {
            return text;
        }
        let (mut is_field_start, mut is_after_separator, mut is_quoted_field, mut is_open) =
            (true, false, false, false);
        let is_kept = |&letter: &char| {
            if is_after_separator && letter == ' ' {
                return false;
            }
            is_quoted_field = if is_field_start { letter == '"' } else { is_quoted_field };
            is_open ^= is_quoted_field && letter == '"';
            is_after_separator = !is_open && letter == char::from(self.separator);
            is_field_start = is_after_separator || (!is_open && letter == '\n');
            true
        };
        text.chars().filter(is_kept).collect()
    }

    /// Each record with the line it starts on. Lines with nothing at all on them are not records.
    fn records(self, text: &str) -> impl Iterator<Item = (u64, StringRecord)> {
        let mut builder = csv::ReaderBuilder::new();
        builder.delimiter(self.separator).quoting(self.has_quoting).has_headers(false).flexible(true);
        let (mut counted, mut line) = (0, 1);
        // A flexible reader of valid UTF-8 in memory has no way to fail.
        builder.from_reader(text.as_bytes()).into_records().flatten().map(move |record| {
            // The reader's position is where the record before ended, and its line count misses bare CRs.
            let bytes = text.as_bytes();
            let mut start = record.position().map_or(counted, |position| position.byte() as usize);
            start += bytes[start..].iter().take_while(|byte| matches!(byte, b'\r' | b'\n')).count();
            let ends_line =
                |&at: &usize| bytes[at] == b'\n' || (bytes[at] == b'\r' && bytes.get(at + 1) != Some(&b'\n'));
            line += (counted..start).filter(ends_line).count() as u64;
            counted = start;
            (line, record)
        })
    }

    /// Whether `record`, met before any header, is a title or Excel's `sep=` line.
    fn is_preamble(self, record: &StringRecord) -> bool {
        // A record just one field short is more likely a header that lacks a name, which must not be skipped.
        fills_one_cell(record)
            || record.len() + 1 < self.width
            || (record[0].starts_with('#') && record.len() != self.width)
    }
}

fn fills_one_cell(record: &StringRecord) -> bool {
    record.iter().skip(1).all(|field| field.trim().is_empty())
}

fn is_blank(record: &StringRecord) -> bool {
    record.iter().all(|field| field.trim().is_empty())
}
