//! The course of a network's training, which a fit without validation rows can follow.

use std::sync::Arc;

/// What one look at the validation rows set for the steps after it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Check {
    pub step: u32,
    /// How often the learning rate has been halved.
    pub halvings: i32,
    /// Whether the weights decay faster, to get off a plateau.
    pub is_stuck: bool,
}

/// The checks of a network's training, up to the one whose weights were kept.
#[derive(Clone, Debug, PartialEq)]
pub struct Pacing(pub(crate) Arc<[Check]>);

impl Pacing {
    /// The steps after which the weights were kept.
    pub fn steps(&self) -> u32 {
        self.0.last().map_or(0, |check| check.step)
    }

    /// The check that is in force after `step` steps.
    pub(crate) fn at(&self, step: u32) -> Check {
        self.0.iter().rfind(|check| check.step <= step).copied().unwrap_or_default()
    }
}
