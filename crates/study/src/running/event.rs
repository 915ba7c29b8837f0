//! What a run tells its front end as it goes.

use kernels::Device;

/// News of a run.
#[derive(Debug)]
pub enum Event<'a> {
    /// The inputs passed their checks and fitting begins.
    Started {
        /// The run uses these devices.
        devices: &'a [Device],
        /// How many fits there are to do.
        probes: usize,
        /// The fits cost this much, in the unit of [`Event::Worked`].
        work: u64,
        /// How many units an earlier run left finished, and how many there are.
        resumed: [usize; 2],
    },
    /// Fitting of the named layer begins.
    Layer(&'a str),
    /// This much more of the work is done, which may be none. It comes several times a second, within a fit too.
    Worked(u64),
    /// Something to tell the user, such as one of the warnings of the run.
    Warning(&'a str),
}
