//! The row types against the tables that a release wrote.

use std::path::PathBuf;

use super::*;
use crate::{read_table, write_table};

/// The hyperparameters that the release lacked.
const SETTING_COLUMNS: [&str; 5] = ["heads", "window", "aggregate", "k", "l1"];

fn stored(folder: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "../../tests/stored", folder].iter().collect()
}

#[track_caller]
fn assert_round_trip<T: Table>(folder: &str, added: &[&str]) {
    let scratch = tempfile::tempdir().unwrap();
    write_table(scratch.path(), read_table::<T>(&stored(folder), |_| true).unwrap()).unwrap();
    let [old, new] = [&stored(folder), scratch.path()].map(|at| std::fs::read_to_string(at.join(T::FILE)).unwrap());
    let extended = |(index, line): (usize, &str)| {
        added.iter().fold(line.to_owned(), |line, &column| line + "," + if index == 0 { column } else { "" })
    };
    assert_eq!(old.lines().enumerate().map(extended).collect::<Vec<_>>(), new.lines().collect::<Vec<_>>());
}

#[test]
fn stored_tables_are_written_back_as_they_were_before_any_added_columns() {
    assert_round_trip::<FitRow>("format-1", &[&SETTING_COLUMNS[..], &["nonzero"]].concat());
    assert_round_trip::<CapacityRow>("format-1", &SETTING_COLUMNS);
    assert_round_trip::<CurveRow>("format-1", &SETTING_COLUMNS);
    assert_round_trip::<CodeRow>("format-1", &[]);
    assert_round_trip::<MetricRow>("format-1", &[]);
    assert_round_trip::<ComparisonRow>("format-1", &[]);
    assert_round_trip::<ReliabilityRow>("format-1", &[]);
    assert_round_trip::<GroupSplitRow>("edited-1/results", &[]);
    assert_round_trip::<StabilityRow>("edited-1/results", &[]);
    assert_round_trip::<ErasureRow>("edited-1/results", &[]);
    assert_round_trip::<ViewRow>("edited-1/results", &[]);
    assert_round_trip::<InterventionRow>("edited-1/results", &[]);
}

#[test]
fn a_stored_summary_gains_only_the_added_columns() {
    let rows = read_table::<SummaryRow>(&stored("format-1"), |_| true).unwrap();
    let mut reader = csv::Reader::from_path(stored("format-1").join(SummaryRow::FILE)).unwrap();
    let header = reader.headers().unwrap().clone();
    let lines: Vec<_> = reader.records().map(Result::unwrap).collect();
    assert_eq!(rows.len(), lines.len());
    for (row, line) in rows.iter().zip(&lines) {
        let added = SETTING_COLUMNS.into_iter().chain(["positive", "p_floor"]).map(|column| (column, ""));
        let expected: Vec<_> = header.iter().zip(line).chain(added).collect();
        assert_eq!(row.record().cells().collect::<Vec<_>>(), expected);
    }
}
