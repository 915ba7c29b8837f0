//! Delimited text, lines, JSON Lines and `.npy` vectors, read as classes and as numbers.

#![no_main]

use data::{Classes, Table};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // Parquet is its library's to parse. Its panics are caught in use, which the fuzzer does not allow.
    if bytes.starts_with(b"PAR1") {
        return;
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(file.path(), bytes).unwrap();
    let Ok(table) = Table::open(file.path(), bytes.len().is_multiple_of(2).then_some("y")) else { return };
    table.digest();
    for column in table.columns().take(4) {
        assert_eq!(column.cells().count(), table.row_count());
        let _ = (Classes::read(column, &[String::new()]), column.numbers(&["-999".into()]));
    }
});
