//! A row type for each table. `docs/results.md` and the pages that it links to describe the columns.

mod breakdown;
mod classes;
mod columns;
mod episodes;
mod fits;
mod geometry;
mod held_out;
mod interventions;
mod monitor;
mod repeats;
mod summary;
mod terms;
#[cfg(test)]
mod tests;
mod trees;
mod units;

use std::collections::BTreeSet;

pub use breakdown::{OutputRow, TransferRow};
pub use classes::{ClassRow, ConfusionRow};
pub use columns::{Added, Metrics, PrimaryScore, Scores, Setting, Widths};
pub use episodes::{EpisodeRow, FewShotRow};
pub use fits::{CapacityRow, CodeRow, CurveRow, FitRow};
pub use geometry::{
    AngleRow, Eraser, ErasureRow, GeometryMeasure, SimilarityMetric, SimilarityRow, StabilityRow, Variation, ViewRow,
};
pub use held_out::{ComparisonRow, GroupSplitRow, MetricRow, PredictionRow, ReliabilityRow, TEST_DATASET};
pub use interventions::{Edit, InterventionRow, Prediction};
pub use monitor::MonitorRow;
pub use repeats::{Deviations, MetricValues, RepeatRow};
pub use summary::{Note, Notes, SummaryRow};
pub use terms::{LabelKind, Status, Target};
pub use trees::{TreeExampleRow, TreeScoreRow};
pub use units::{ConditionalRow, FeatureRow, LayerTransferRow};

use crate::codec::Table;

/// Lists the tables that a run writes.
macro_rules! tables_of_a_run {
    ($($row:ty),*) => {
        /// The file of each table that a run writes. The summary, which makes a folder look finished, comes first.
        pub(crate) const FILES: &[&str] = &[$(<$row>::FILE),*];

        /// The columns, of any table, that hold text. Every other column holds numbers.
        pub fn text_columns() -> BTreeSet<&'static str> {
            let of_tables = [$(<$row>::text_columns(),)* SimilarityRow::text_columns(), InterventionRow::text_columns()];
            of_tables.into_iter().flatten().collect()
        }
    };
}

tables_of_a_run! {
    SummaryRow, RepeatRow, FitRow, MetricRow, ComparisonRow, ReliabilityRow, TransferRow, OutputRow, CapacityRow, CurveRow,
    CodeRow, GroupSplitRow, PredictionRow, MonitorRow, FeatureRow, ConditionalRow, LayerTransferRow, AngleRow,
    StabilityRow, ViewRow, ErasureRow, ClassRow, ConfusionRow, EpisodeRow, FewShotRow, TreeScoreRow,
    TreeExampleRow
}
