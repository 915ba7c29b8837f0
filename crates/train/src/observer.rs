//! Hearing of logistic fits as they end.

use crate::Fit;

/// A fit that has just ended.
pub struct Ended {
    /// The number of its label set.
    pub target: usize,
    /// The place of its penalty. A path that is fitted again, at a higher precision, starts from 0 again.
    pub penalty: usize,
    /// The fit is not certified yet, so its status and objective may change.
    pub fit: Fit,
}

/// Given a layer's number and fits that have just ended on it, says for each whether its label set stops there.
pub type EndsPath<'a> = &'a (dyn Fn(usize, Vec<Ended>) -> Vec<bool> + Sync);

/// Who hears of fits as they end.
#[derive(Clone, Copy)]
pub(crate) struct Observer<'a> {
    /// Is told the numbers of the label set and the penalty.
    pub on_fit: &'a (dyn Fn(usize, usize) + Sync),
    pub ends_path: Option<EndsPath<'a>>,
}
