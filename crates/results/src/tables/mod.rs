//! A row type for each table. `docs/results.md` and the pages that it links to describe the columns.

mod breakdown;
mod columns;
mod fits;
mod geometry;
mod held_out;
mod interventions;
mod monitor;
mod summary;
mod terms;
#[cfg(test)]
mod tests;
mod units;

use std::collections::BTreeSet;

pub use breakdown::{OutputRow, TransferRow};
pub use columns::{Added, Metrics, PrimaryScore, Scores, Setting, Widths};
pub use fits::{CapacityRow, CodeRow, CurveRow, FitRow};
pub use geometry::{
    AngleRow, Eraser, ErasureRow, GeometryMeasure, SimilarityMetric, SimilarityRow, StabilityRow, Variation, ViewRow,
};
pub use held_out::{ComparisonRow, GroupSplitRow, MetricRow, PredictionRow, ReliabilityRow, TEST_DATASET};
pub use interventions::{Edit, InterventionRow, Prediction};
pub use monitor::MonitorRow;
pub use summary::{Note, Notes, SummaryRow};
pub use terms::{LabelKind, ProbeKind, Status, Target};
pub use units::{ConditionalRow, FeatureRow, LayerTransferRow};

use crate::codec::Table;

/// The columns, of any table, that hold text. Every other column holds numbers.
pub fn text_columns() -> BTreeSet<&'static str> {
    let of_tables = [
        SummaryRow::text_columns(),
        FitRow::text_columns(),
        CapacityRow::text_columns(),
        CurveRow::text_columns(),
        CodeRow::text_columns(),
        MetricRow::text_columns(),
        TransferRow::text_columns(),
        OutputRow::text_columns(),
        ComparisonRow::text_columns(),
        ReliabilityRow::text_columns(),
        PredictionRow::text_columns(),
        GroupSplitRow::text_columns(),
        AngleRow::text_columns(),
        StabilityRow::text_columns(),
        ErasureRow::text_columns(),
        ViewRow::text_columns(),
        SimilarityRow::text_columns(),
        InterventionRow::text_columns(),
        FeatureRow::text_columns(),
        ConditionalRow::text_columns(),
        LayerTransferRow::text_columns(),
        MonitorRow::text_columns(),
    ];
    of_tables.into_iter().flatten().collect()
}
