//! From typed results to the audit and one self-contained HTML page.

mod across_probes;
mod audit;
mod effort;
mod evidence;
mod few_shot;
mod figure;
mod geometry;
mod grid;
mod intervention;
mod mistakes;
mod monitor;
mod numbers;
mod overview;
mod packing;
mod page;
mod paragraph;
mod paths;
mod rows;
mod section;
mod side_effects;
mod similarity;
mod study;
mod sweep;
mod terms;
mod transfer;
mod trees;
mod units;

pub use numbers::{metric_name, p_value, setting};
pub use page::{Report, render, write, write_if_due};
