//! Activations, label tables, splits and control labels.

mod activations;
mod arrow;
mod bags;
mod categories;
mod controls;
mod deal;
mod decimal;
mod depth;
mod error;
mod file;
mod in_memory;
mod limits;
mod lists;
mod names;
mod numbers;
mod parquet_file;
mod random;
mod spelling;
mod split;
mod subsets;
mod table;
mod tags;
mod text;

pub use activations::{
    Activations, Axis, Bits, Bytes, Combine, Entry, Extraction, Ids, Layer, LayerEntry, Normalize, Pairs, Pool,
    Reading, Role, RowSet, Selection, Sequences, SpooledFloats, StoredType, Tensor, Verified, first_equal_rows,
    is_array_file, is_extracted, nearly_equal_rows, spool_floats, without_local_path,
};
pub use bags::{Bags, Counts};
pub use categories::{Categories, Classes, Label};
pub use controls::{Scheme, Shuffler, control_task, seen_share};
pub use deal::Dealer;
pub use decimal::Decimal;
pub use error::{Fault, InputError};
pub use file::is_stream;
pub use in_memory::{InMemory, InMemoryArray};
pub use lists::list_cell;
pub use names::{listed, matches_pattern, suggestion};
pub use numbers::Numbers;
pub use random::stream;
pub use spelling::canonical;
pub use split::{Part, Shares, Split};
pub use subsets::GroupOrder;
pub use table::{Column, Heads, InMemoryColumn, LentTable, Table, TableCopy, TextTable, Use, renamed};
pub use tags::Tags;
pub use text::read_text;

/// Makes an input file that is cut short while it is read an error, where SIGBUS would end the process.
///
/// It installs a handler of that signal, and a panic hook that keeps a damaged Parquet file's error to one line.
/// Both belong to the whole process, so the library never calls this. The command does.
pub fn guard_process() {
    #[cfg(unix)]
    file::truncation::install_handler();
    parquet_file::hide_expected_panics();
}
