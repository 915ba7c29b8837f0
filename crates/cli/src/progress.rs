//! Progress on standard error: a bar on a terminal, and a line now and then in a log.

use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressState, ProgressStyle};
use study::Event;

use crate::devices::choice;
use crate::terminal::{printable, say, warn};

const LOG_EVERY: Duration = Duration::from_secs(15);

pub(crate) struct Progress {
    bar: ProgressBar,
    quiet: bool,
    start: Instant,
    last_log: Mutex<Instant>,
}

impl Progress {
    pub fn new(quiet: bool) -> Self {
        let style = ProgressStyle::with_template("{wide_bar} {percent:>3}% {msg}, {left}")
            .unwrap_or_else(|_| ProgressStyle::default_bar())
            .with_key("left", |state: &ProgressState, out: &mut dyn std::fmt::Write| {
                let _ = out.write_str(&time_left(state.elapsed(), state.pos(), state.len()));
            });
        let bar = ProgressBar::hidden().with_style(style).with_finish(ProgressFinish::AndClear);
        Self { bar, quiet, start: Instant::now(), last_log: Mutex::new(Instant::now()) }
    }

    pub fn show(&self, event: Event) {
        match event {
            Event::Warning(warning) => self.bar.suspend(|| warn(warning)),
            _ if self.quiet => {}
            Event::Started { devices, probes, work, resumed: [finished, units] } => {
                if finished > 0 {
                    say(&format!("Resuming: {finished} of {units} units are finished"));
                }
                // A search decides as it goes how many fits it needs.
                let about = if probes > 0 { "about " } else { "" };
                say(&format!("Fitting {about}{probes} probes on {}", choice(devices)));
                self.bar.set_length(work);
                self.bar.reset_elapsed();
                self.bar.set_draw_target(ProgressDrawTarget::stderr());
            }
            Event::Layer(name) => {
                self.bar.set_message(printable(name));
                self.bar.enable_steady_tick(Duration::from_millis(250));
            }
            Event::Worked(work) => {
                self.bar.inc(work);
                self.log_if_due();
            }
        }
    }

    pub fn finish(&self, folder: &Path) {
        self.bar.finish_and_clear();
        if !self.quiet {
            say(&format!("Wrote {} in {:.1} s", folder.display(), self.start.elapsed().as_secs_f64()));
        }
    }

    fn log_if_due(&self) {
        let (bar, mut last_log) = (&self.bar, self.last_log.lock().unwrap_or_else(PoisonError::into_inner));
        if bar.is_hidden() && last_log.elapsed() >= LOG_EVERY {
            *last_log = Instant::now();
            let percent = 100 * bar.position() / bar.length().unwrap_or(1).max(1);
            say(&format!("{percent}% {}, {}", bar.message(), time_left(bar.elapsed(), bar.position(), bar.length())));
        }
    }
}

/// From the mean rate so far. Fits end in bursts, so the recent rate would swing.
fn time_left(elapsed: Duration, done: u64, total: Option<u64>) -> String {
    // The work counts only the fits.
    if total.is_some_and(|total| done >= total) {
        return "scoring".into();
    }
    let seconds = elapsed.as_secs_f64() * total.unwrap_or(0).saturating_sub(done) as f64 / done as f64;
    Duration::try_from_secs_f64(seconds).map_or("starting".into(), |left| format!("about {} left", HumanDuration(left)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_left_follows_the_mean_rate() {
        assert_eq!(time_left(Duration::from_secs(10), 25, Some(100)), "about 30 seconds left");
        assert_eq!(time_left(Duration::from_secs(10), 0, Some(100)), "starting");
        assert_eq!(time_left(Duration::from_secs(10), 100, Some(100)), "scoring");
    }
}
