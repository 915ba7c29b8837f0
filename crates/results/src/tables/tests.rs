//! The row types against the tables that a release wrote.

use std::path::PathBuf;

use super::*;
use crate::{read_table, write_table};

fn stored(folder: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "../../tests/stored", folder].iter().collect()
}

#[track_caller]
fn assert_round_trip<T: Table>(folder: &str) {
    let scratch = tempfile::tempdir().unwrap();
    write_table(scratch.path(), read_table::<T>(&stored(folder), |_| true).unwrap()).unwrap();
    let [old, new] = [&stored(folder), scratch.path()].map(|at| std::fs::read_to_string(at.join(T::FILE)).unwrap());
    assert_eq!(old.lines().collect::<Vec<_>>(), new.lines().collect::<Vec<_>>());
}

#[test]
fn stored_tables_are_written_back_as_they_were() {
    assert_round_trip::<FitRow>("format-1");
    assert_round_trip::<CapacityRow>("format-1");
    assert_round_trip::<CurveRow>("format-1");
    assert_round_trip::<CodeRow>("format-1");
    assert_round_trip::<MetricRow>("format-1");
    assert_round_trip::<ComparisonRow>("format-1");
    assert_round_trip::<ReliabilityRow>("format-1");
    assert_round_trip::<GroupSplitRow>("edited-1/results");
    assert_round_trip::<StabilityRow>("edited-1/results");
    assert_round_trip::<ErasureRow>("edited-1/results");
    assert_round_trip::<ViewRow>("edited-1/results");
    assert_round_trip::<InterventionRow>("edited-1/results");
}

#[test]
fn a_stored_summary_gains_only_the_added_columns() {
    let rows = read_table::<SummaryRow>(&stored("format-1"), |_| true).unwrap();
    let mut reader = csv::Reader::from_path(stored("format-1").join(SummaryRow::FILE)).unwrap();
    let header = reader.headers().unwrap().clone();
    let lines: Vec<_> = reader.records().map(Result::unwrap).collect();
    assert_eq!(rows.len(), lines.len());
    for (row, line) in rows.iter().zip(&lines) {
        let expected: Vec<_> = header.iter().zip(line).chain([("positive", ""), ("p_floor", "")]).collect();
        assert_eq!(row.record().cells().collect::<Vec<_>>(), expected);
    }
}
