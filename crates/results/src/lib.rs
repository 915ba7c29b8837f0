//! The results folder: a type for each table, the manifest, warnings and saved units, and how each is read and written.
//!
//! Whatever is stored is defined here, so a change to this crate may be a change to the format, which `tests/stored`
//! guards. [`Results::read`] opens a finished folder, and [`Folder::claim`] takes one to write to.

mod argument;
mod codec;
mod commit;
mod contents;
mod digests;
mod error;
mod examples;
pub mod files;
mod folder;
mod lock;
pub mod manifest;
pub mod migrate;
mod mistakes;
mod probe_description;
mod shard;
pub mod shown;
mod staging;
pub mod store;
pub mod tables;
mod warning;

pub use argument::{Argument, Spelling};
pub use codec::{Record, Table, TableWriter, read_table, table_difference, write_records, write_table};
pub use commit::{MAY_STOP, NewFiles};
pub use contents::{Contents, Indexed, IntervalMethod, Located, Results};
pub use digests::{Digests, are_equal, warn_of_edits};
pub use error::{Error, FolderError, FolderProblem, ReadError};
pub use examples::{Example, Examples};
pub use files::{FORMAT_VERSION, NEWEST_FORMAT_VERSION};
pub use folder::{Claim, Folder, Kin, file_names, refuse_foreign, refuse_foreign_report};
pub use lock::FolderLock;
pub use manifest::Manifest;
pub use mistakes::Mistakes;
pub use probe_description::{PROBE_FORMAT_VERSION, ProbeDescription};
pub use shard::Shard;
pub use staging::remove;
pub use staging::{Staged, Staging, write_whole};
pub use warning::{Warning, WarningKind};
