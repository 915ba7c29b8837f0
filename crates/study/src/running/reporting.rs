//! Telling a front end how the work goes, within a long fit as well as between fits.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use kernels::Device;

use crate::Event;

const TICK: Duration = Duration::from_millis(200);

/// Runs `work`, and meanwhile tells `observe` how much more of `total` the `devices` have done.
pub(crate) fn with_reports<T>(
    devices: &[Device],
    total: u64,
    observe: &(dyn Fn(Event) + Sync),
    work: impl FnOnce() -> T,
) -> T {
    let done = || devices.iter().map(|device| device.meter.progress.done()).sum::<u64>();
    let before = done();
    std::thread::scope(|scope| {
        // Nothing is sent: the channel closes when the work ends, however it does.
        let (_alive, ended) = mpsc::channel::<()>();
        scope.spawn(move || {
            let mut told = 0;
            loop {
                let is_over = ended.recv_timeout(TICK) != Err(RecvTimeoutError::Timeout);
                let further = done().saturating_sub(before).min(total).saturating_sub(told);
                told += further;
                observe(Event::Worked(further));
                if is_over {
                    return;
                }
            }
        });
        work()
    })
}
