//! Finding the separator and the header of CSV-like text.

use csv::StringRecord;

const SEPARATORS: [u8; 4] = [b',', b'\t', b';', b'|'];
/// Records looked at to tell the separator and the table's width.
const SAMPLE: usize = 200;

/// How a text's table is laid out.
pub(crate) struct Layout {
    separator: u8,
    /// The number of fields that most records have.
    width: usize,
}

impl Layout {
    /// Takes the separator that cuts the most records into the same number of fields, more than one.
    pub fn detect(text: &str) -> Self {
        let candidates = SEPARATORS.into_iter().rev().filter_map(|separator| {
            let sample =
                Self { separator, width: 1 }.records(text).filter(|(_, record)| !is_blank(record)).take(SAMPLE);
            let widths: Vec<usize> = sample.map(|(_, record)| record.len()).collect();
            let tally = widths.iter().map(|&width| (widths.iter().filter(|&&other| other == width).count(), width));
            let (agreeing, width) = tally.max()?;
            (width > 1).then_some(((agreeing * 1000 / widths.len(), width), Self { separator, width }))
        });
        candidates.max_by_key(|(merit, _)| *merit).map_or(Self { separator: b',', width: 1 }, |(_, layout)| layout)
    }

    /// Each record with the line it starts on. Lines with nothing at all on them are not records.
    pub fn records<'a>(&self, text: &'a str) -> impl Iterator<Item = (u64, StringRecord)> + use<'a> {
        let mut builder = csv::ReaderBuilder::new();
        let reader = builder.delimiter(self.separator).has_headers(false).flexible(true).from_reader(text.as_bytes());
        let (mut counted, mut line) = (0, 1);
        // A flexible reader of valid UTF-8 in memory has no way to fail.
        reader.into_records().flatten().map(move |record| {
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
    pub fn is_preamble(&self, record: &StringRecord) -> bool {
        let fills_one_cell = record.iter().skip(1).all(|field| field.trim().is_empty());
        // A record just one field short is more likely a header that lacks a name, which must not be skipped.
        self.width > 1 && (fills_one_cell || record.len() + 1 < self.width)
    }
}

pub(crate) fn is_blank(record: &StringRecord) -> bool {
    record.iter().all(|field| field.trim().is_empty())
}
