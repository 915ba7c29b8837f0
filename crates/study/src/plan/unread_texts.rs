//! Counts the texts that the model did not read as they were written.

use data::Table;

use crate::making::Making;

/// The name of each flag, in an extraction's rows and in its record, and what it says of a text.
const FLAGS: [(&str, &str); 2] =
    [("truncated", "were cut to fit the model"), ("all_unknown", "are all unknown tokens to the model")];

/// A notice for each kind of such texts. Only a `table` with the extraction's columns knows which the study uses.
pub(super) fn unread_texts(making: Making, table: &Table) -> Vec<String> {
    let notice = |&(flag, what): &(&str, &str)| match table.column(&making.added_column(flag)?) {
        Ok(column) => {
            let count = column.cells().filter(|cell| cell.eq_ignore_ascii_case("true") || *cell == "1").count();
            let rows = table.row_count();
            let remedy = format!("`where = {{ {} = false }}` leaves them out", column.name());
            (count > 0).then(|| format!("{count} of {rows} rows are of texts that {what}; {remedy}"))
        }
        Err(_) => {
            let count = making.recorded(flag).filter(|&count| count != "0")?;
            let texts = making.recorded("texts")?;
            Some(format!("{count} of the {texts} texts that were extracted {what}; the extraction's rows say which"))
        }
    };
    FLAGS.iter().filter_map(notice).collect()
}
