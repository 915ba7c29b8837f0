//! Why a GPU computes as it does: the user's switches, and what was refused while it opened.

use std::sync::{Mutex, PoisonError};

/// What a GPU does without, and why.
#[derive(Clone, Debug, Default)]
pub(super) struct Notes {
    /// What it lacks, or was told not to use. Only `burnprobe devices` shows these.
    pub limits: Vec<String>,
    /// What it offers and failed at. Every run warns of these.
    pub failures: Vec<String>,
}

/// What a user can turn off, for a driver that crashes on it. A GPU opens once in a process, so these are variables.
#[derive(Clone, Copy)]
pub(super) enum Switch {
    MatrixUnits,
    Spirv,
}

impl Switch {
    /// The note that says so, if it is turned off.
    pub fn turned_off(self) -> Option<String> {
        let (variable, effect) = match self {
            Self::MatrixUnits => ("BURNPROBE_NO_MATRIX_UNITS", "matrix units are not used"),
            Self::Spirv => ("BURNPROBE_NO_SPIRV", "SPIR-V is not used"),
        };
        let value = std::env::var_os(variable)?;
        (!value.is_empty() && value != "0").then(|| format!("{effect}, because {variable} is set"))
    }
}

/// The warnings that CubeCL has logged since a GPU began to open. It is `None` while none is opening.
static LOGGED: Mutex<Option<Vec<String>>> = Mutex::new(None);

struct WarningKeeper;

impl log::Log for WarningKeeper {
    fn enabled(&self, metadata: &log::Metadata) -> bool {
        metadata.level() <= log::Level::Warn && metadata.target().starts_with("cubecl")
    }

    fn log(&self, record: &log::Record) {
        if self.enabled(record.metadata())
            && let Some(warnings) = &mut *LOGGED.lock().unwrap_or_else(PoisonError::into_inner)
        {
            warnings.push(record.args().to_string());
        }
    }

    fn flush(&self) {}
}

/// Takes the process's logger, so that CubeCL's warnings about a GPU are among its notes.
///
/// The command and the Python package call this. A Rust program keeps its own logger, and finds the warnings there.
pub fn keep_driver_warnings() {
    if log::set_logger(&WarningKeeper).is_ok() {
        log::set_max_level(log::LevelFilter::Warn);
    }
}

/// Runs `open`, and returns the warnings that CubeCL logged meanwhile too.
pub(super) fn with_warnings<T>(open: impl FnOnce() -> T) -> (T, Vec<String>) {
    let logged = || LOGGED.lock().unwrap_or_else(PoisonError::into_inner);
    *logged() = Some(Vec::new());
    let outcome = open();
    (outcome, logged().take().unwrap_or_default())
}
