//! What `inspect` says of one input.

pub(super) struct Description {
    pub text: String,
    /// It is unknown for activations that cannot be read yet.
    pub rows: Option<usize>,
}
