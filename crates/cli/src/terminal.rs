//! Printing text that comes from users' files.

use std::io::{self, Write};

use comfy_table::{Table, presets};

/// Spells out control characters, which a terminal would otherwise obey.
pub(crate) fn printable(text: &str) -> String {
    text.chars().flat_map(|c| if c.is_control() { c.escape_debug().collect() } else { vec![c] }).collect()
}

/// One line on standard error. If that is closed there is no one to tell, so unlike `eprintln!` this carries on.
pub(crate) fn say(line: &str) {
    let _ = writeln!(io::stderr(), "{}", printable(line));
}

pub(crate) fn warn(warning: &str) {
    say(&format!("warning: {warning}"));
}

/// Aligned columns without rules.
pub(crate) fn columns(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_header(header);
    table.add_rows(rows.into_iter().map(|row| row.iter().map(|cell| printable(cell)).collect::<Vec<_>>()));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}
