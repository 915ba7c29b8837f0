//! What a scan pools.

use std::ops::Range;

/// The tokens that a value is pooled over.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Span {
    /// All of them.
    Whole,
    /// The stretch of so many that gives the largest value. A shorter sequence is one stretch.
    Window(usize),
    /// The prefix that gives the largest value, where each token weighs as much as all before it.
    Halving,
}

/// How one probe's scores are laid out and pooled. A token has any queries, and then its values, head after head.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scan {
    /// The number of heads.
    pub heads: usize,
    /// The values of each head.
    pub outputs: usize,
    /// Whether each head weighs tokens by the softmax of a query. Otherwise they count alike.
    pub has_queries: bool,
    /// The tokens that count.
    pub span: Span,
}

impl Scan {
    /// The queries of a token.
    pub fn queries(self) -> usize {
        if self.has_queries { self.heads } else { 0 }
    }

    /// The values of a token, and so the numbers that are pooled from a sequence.
    pub fn values(self) -> usize {
        self.heads * self.outputs
    }

    /// All scores of a token.
    pub fn units(self) -> usize {
        self.queries() + self.values()
    }

    /// The most tokens of a stretch.
    pub fn window(self) -> usize {
        if let Span::Window(window) = self.span { window } else { usize::MAX }
    }

    /// The tokens of the stretch whose last one is `last`, in a sequence that begins at `first`.
    pub(super) fn stretch(self, first: usize, last: usize) -> Range<usize> {
        (last + 1).saturating_sub(self.window()).max(first)..last + 1
    }
}
