//! The `burnprobe` command, driven from outside as a user would.

mod bad_input;
mod capacity;
mod controls;
mod effort;
mod evidence;
mod examples;
mod folder;
mod harness;
mod inputs;
mod predict;
mod report;
mod sweep;
mod transfer;
