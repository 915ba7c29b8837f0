//! What a user can ask for, apart from running a study.

pub(crate) mod applying;
pub mod bench;
pub(crate) mod compare;
pub(crate) mod erase;
pub(crate) mod export;
pub(crate) mod follow_up;
pub(crate) mod forecast;
pub(crate) mod intervention;
pub(crate) mod latent_space;
pub(crate) mod merge;
pub(crate) mod predict;
pub(crate) mod predict_tokens;
pub(crate) mod predict_trees;
pub(crate) mod repeat;
mod score_table;
pub(crate) mod verify;
