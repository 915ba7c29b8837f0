//! A fitted probe with the labels that it is held to.

use analysis::LabelSpace;

use crate::Probe;

/// A probe, and what it is held to.
#[derive(Clone, Copy)]
pub struct Labelled<'a> {
    /// The probe.
    pub probe: &'a Probe,
    /// Each row of the source has one entry.
    pub labels: &'a [Option<u32>],
    /// What the labels stand for.
    pub space: &'a LabelSpace,
}
