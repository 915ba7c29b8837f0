//! Between typed rows and CSV text.

mod difference;
mod field;
mod record;
mod table;

pub use difference::table_difference;
pub(crate) use field::named;
pub use field::{Cell, Cells, Field};
pub use record::Record;
pub use table::{Table, TableWriter, read_table, write_records, write_table};
pub(crate) use table::{has_column, table};
