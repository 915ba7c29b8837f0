//! The `burnprobe` command, driven from outside as a user would.

mod bad_input;
mod controls;
mod folder;
mod harness;
mod inputs;
mod report;
mod sweep;
