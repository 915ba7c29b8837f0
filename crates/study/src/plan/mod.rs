//! A study's inputs, read and checked: everything that can be refused is refused here, before any fit.

mod build;
mod copies;
mod covariates;
mod earlier;
mod edition;
pub(crate) mod extremes;
mod fold;
mod group_texts;
mod groups;
mod identity;
mod input;
mod label_layer;
mod label_table;
mod layout;
mod monitored;
mod prefixes;
mod raw_layer;
mod read_transfer;
#[cfg(feature = "gpu")]
mod resident;
mod saved;
mod source;
mod task;
mod task_probe;
mod tokens;
mod transfer;
mod twins;
mod type_role;
mod unread_texts;

pub(crate) use build::build;
pub(crate) use covariates::{Covariate, Role};
pub(crate) use earlier::build_for;
pub(crate) use fold::{Fold, Purpose, Subset};
pub(crate) use identity::{identify, input_digests, resolved_settings};
pub(crate) use input::{Input, Origin, Sources, Stored, read_like};
pub(crate) use label_table::join_sequences;
pub(crate) use layout::{EDITION, Plan};
pub(crate) use monitored::{MonitoredRows, highest};
pub(crate) use prefixes::{RunningPool, VectorProbes, by_token};
pub(crate) use raw_layer::{RawLayer, Scaled};
pub(crate) use saved::{are_of_one_study, as_recorded, claim_folder, load};
pub(crate) use source::Opened;
pub(crate) use task::{LabelSet, Task};
pub(crate) use task_probe::{Grids, TaskProbe};
pub(crate) use tokens::ScaledTokens;
pub(crate) use transfer::Transfer;
