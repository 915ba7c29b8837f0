//! The row types against the tables that a release wrote.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::*;
use crate::{read_table, write_table};

fn stored(folder: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "../../tests/stored", folder].iter().collect()
}

fn cells<T: Table>(folder: &Path) -> Vec<BTreeMap<String, String>> {
    csv::Reader::from_path(folder.join(T::FILE)).unwrap().deserialize().map(Result::unwrap).collect()
}

/// Every cell must come back as it was, and those of columns that the release lacked must be empty.
#[track_caller]
fn assert_round_trip<T: Table>(folder: &str) {
    let scratch = tempfile::tempdir().unwrap();
    write_table(scratch.path(), read_table::<T>(&stored(folder), |_| true).unwrap()).unwrap();
    let old = cells::<T>(&stored(folder));
    let mut new = cells::<T>(scratch.path());
    for row in &mut new {
        row.retain(|column, cell| old[0].contains_key(column) || !cell.is_empty());
    }
    assert_eq!(old, new);
}

#[test]
fn stored_tables_are_written_back_as_they_were() {
    assert_round_trip::<SummaryRow>("format-1");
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
    assert_round_trip::<MonitorRow>("monitor-1/results");
}
