//! The `burnprobe` command, driven from outside as a user would.

mod audit;
mod bad_input;
mod bench;
mod capacity;
mod controls;
mod effort;
mod evidence;
mod examples;
mod folder;
mod geometry;
mod gpu;
mod harness;
mod help;
mod inputs;
mod long_runs;
mod predict;
mod report;
mod same_bytes;
mod search;
mod soundness;
mod stored;
mod sweep;
#[path = "../support/devices.rs"]
mod test_devices;
mod transfer;
mod typed_results;
