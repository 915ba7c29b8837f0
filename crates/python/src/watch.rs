//! Long work on a thread of its own, while the caller's thread keeps Python's signals and progress going.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use pyo3::prelude::*;
use study::{Error, RunOptions};

use crate::convert::exception;

const TICK: Duration = Duration::from_millis(100);

/// Short work, with the interpreter released and on threads of its own.
pub(crate) fn detached<T: Send, E: Into<Error>>(py: Python, work: impl FnOnce() -> Result<T, E> + Send) -> PyResult<T> {
    py.detach(|| study::with_threads(None, || work().map_err(Into::into))).map_err(exception)
}

/// Calls `tick` now and then, and at the end. If that or a signal handler raises, the work of `options` is stopped.
pub(crate) fn watched<T: Send>(
    py: Python,
    options: &RunOptions,
    work: impl FnOnce() -> Result<T, Error> + Send,
    mut tick: impl FnMut() -> PyResult<()>,
) -> PyResult<T> {
    std::thread::scope(|scope| {
        // Nothing is sent: the channel closes when the work ends, however it does.
        let (alive, mut ended) = mpsc::channel::<()>();
        let worker = scope.spawn(move || {
            let _alive = alive;
            work()
        });
        let watching = loop {
            let waiting = &mut ended;
            let is_over = py.detach(move || waiting.recv_timeout(TICK) != Err(RecvTimeoutError::Timeout));
            let ticked = py.check_signals().and_then(|()| tick());
            if is_over || ticked.is_err() {
                break ticked.inspect_err(|_| study::stop_of(options).request());
            }
        };
        let outcome = py.detach(|| worker.join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        watching.and_then(|()| outcome.map_err(exception))
    })
}
