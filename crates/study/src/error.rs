//! Why a study did not run.

use std::path::{Path, PathBuf};

use geometry::MethodError;
use kernels::DeviceError;
use results::{Argument, FolderError, FolderProblem, ReadError, Spelling};
use train::TrainError;

use crate::Size;

/// Why a study did not run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The study's settings are wrong.
    #[error(transparent)]
    Study(#[from] StudyError),
    /// An input file is wrong.
    #[error(transparent)]
    Input(#[from] data::InputError),
    /// The results folder cannot be used, or lacks what was asked of it.
    #[error(transparent)]
    Folder(#[from] FolderError),
    /// A results folder cannot be read.
    #[error(transparent)]
    Report(#[from] ReadError),
    /// Some activations were made in another way than those that a probe was fitted on.
    #[error("{}", self.message(Argument::in_rust))]
    #[non_exhaustive]
    MadeOtherwise {
        /// What messages call them.
        activations: PathBuf,
        /// How they differ.
        cause: String,
    },
    /// The study cannot run within the memory budget.
    #[error("{}", self.message(Argument::in_rust))]
    #[non_exhaustive]
    Memory {
        /// The budget, in bytes.
        allowed: usize,
        /// The smallest that would do.
        least: usize,
    },
    /// The device did not open.
    #[error("{}", self.message(Argument::in_rust))]
    Device(DeviceError),
    /// The threads did not start.
    #[error("cannot start threads: {0}")]
    Threads(#[from] rayon::ThreadPoolBuildError),
    /// A layer could not be fitted or scored.
    #[error("{}", self.message(Argument::in_rust))]
    #[non_exhaustive]
    Layer {
        /// The layer's name.
        layer: String,
        /// What went wrong.
        cause: TrainError,
    },
    /// A method found nothing in a layer.
    #[error("{}", self.message(Argument::in_rust))]
    #[non_exhaustive]
    Method {
        /// The layer's name.
        layer: String,
        /// Why it found nothing.
        cause: MethodError,
    },
    /// A result could not be saved.
    #[error("cannot write {}: {cause}", file.display())]
    #[non_exhaustive]
    Write {
        /// The file or folder.
        file: PathBuf,
        /// What went wrong.
        cause: std::io::Error,
    },
}

impl Error {
    /// Whether the cause is in the input or the usage, rather than in the machine.
    pub fn is_bad_input(&self) -> bool {
        match self {
            Self::Study(_) | Self::Input(_) | Self::Folder(_) | Self::Report(_) | Self::Memory { .. } => true,
            Self::MadeOtherwise { .. } => true,
            Self::Device(cause) | Self::Layer { cause: TrainError::Device(cause), .. } => !matches!(
                cause,
                DeviceError::Failed(_) | DeviceError::Mismatch(_) | DeviceError::OutOfMemory | DeviceError::Stopped
            ),
            Self::Method { cause, .. } => matches!(cause, MethodError::Undefined(_)),
            Self::Layer { .. } | Self::Threads(_) | Self::Write { .. } => false,
        }
    }

    /// The whole message, with the options that it names spelled for a front end.
    #[doc(hidden)]
    pub fn message(&self, spell: Spelling) -> String {
        let of_device = |cause: &DeviceError| format!("{cause}{}", device_advice(cause, spell));
        match self {
            Self::Study(cause) => cause.message(spell),
            Self::Folder(cause) => cause.message(spell),
            Self::Memory { allowed, least } => format!(
                "a memory budget of {} is too small for this study; the least that would do is {}",
                Size(*allowed),
                spell(Argument::Value("memory", &Size(*least).to_string()))
            ),
            Self::MadeOtherwise { activations, cause } => {
                format!("{}: {cause}; if that is meant, pass {}", activations.display(), spell(Argument::Off("check")))
            }
            Self::Device(cause) => of_device(cause),
            Self::Layer { layer, cause: TrainError::Device(cause) } => format!("layer {layer:?}: {}", of_device(cause)),
            Self::Layer { layer, cause } => format!("layer {layer:?}: {cause}"),
            Self::Method { layer, cause } => format!("layer {layer:?}: {cause}"),
            Self::Input(_) | Self::Report(_) | Self::Threads(_) | Self::Write { .. } => self.to_string(),
        }
    }

    /// A folder that lacks something, or has it in a form that cannot be used, as `clause` says.
    pub(crate) fn unsuitable(folder: &Path, clause: impl Into<String>) -> Self {
        FolderProblem::Unsuitable(clause.into()).at(folder).into()
    }

    pub(crate) fn in_layer(layer: &str) -> impl FnOnce(TrainError) -> Self {
        |cause| match cause {
            TrainError::Source(cause) => match cause.downcast() {
                Ok(cause) => Self::Input(*cause),
                Err(cause) => Self::Layer { layer: layer.into(), cause: TrainError::Source(cause) },
            },
            cause => Self::Layer { layer: layer.into(), cause },
        }
    }

    pub(crate) fn in_method(layer: &str) -> impl FnOnce(MethodError) -> Self {
        |cause| match cause {
            MethodError::Failed(cause) => match cause.downcast() {
                Ok(cause) => Self::in_layer(layer)(*cause),
                Err(cause) => match cause.downcast() {
                    Ok(cause) => Self::Layer { layer: layer.into(), cause: TrainError::Device(*cause) },
                    Err(cause) => Self::Method { layer: layer.into(), cause: MethodError::Failed(cause) },
                },
            },
            cause => Self::Method { layer: layer.into(), cause },
        }
    }

    pub(crate) fn write(file: &Path) -> impl FnOnce(std::io::Error) -> Self {
        |cause| Self::Write { file: file.to_owned(), cause }
    }
}

impl From<DeviceError> for Error {
    fn from(cause: DeviceError) -> Self {
        Self::Device(cause)
    }
}

impl From<results::Error> for Error {
    fn from(error: results::Error) -> Self {
        match error {
            results::Error::Read(cause) => Self::Report(cause),
            results::Error::Folder(cause) => Self::Folder(cause),
            results::Error::Write { file, cause } => Self::Write { file, cause },
        }
    }
}

/// What the options can do about a device's failure, to follow its message.
fn device_advice(cause: &DeviceError, spell: Spelling) -> String {
    let cpu = spell(Argument::Value("backend", "cpu"));
    match cause {
        DeviceError::NoAdapter | DeviceError::Unavailable(_) | DeviceError::NotBuilt => format!(", or use {cpu}"),
        DeviceError::AdapterOnCpu(_) => format!("; leave out {}", spell(Argument::Name("device"))),
        DeviceError::TooLarge { .. } => format!("; use {cpu}"),
        DeviceError::OutOfMemory => {
            format!(", so free the GPU or lower {} and run again, or use {cpu}", spell(Argument::Name("memory")))
        }
        DeviceError::Mismatch(_) => format!(", so use {cpu}"),
        DeviceError::Failed(_) => format!("; try {cpu}"),
        _ => String::new(),
    }
}

/// A wrong setting.
#[derive(Debug, thiserror::Error)]
#[error("{}", self.message(Argument::in_rust))]
pub struct StudyError {
    /// The study file, or whatever else the settings came from. If there is none, `place` is an option's name.
    origin: Option<String>,
    /// A line or a key.
    place: String,
    cause: String,
}

impl StudyError {
    pub(crate) fn new(origin: &str, place: impl Into<String>, cause: impl Into<String>) -> Self {
        Self { origin: Some(origin.into()), place: place.into(), cause: cause.into() }
    }

    pub(crate) fn of_option(name: &str, cause: impl Into<String>) -> Self {
        Self { origin: None, place: name.into(), cause: cause.into() }
    }

    /// The key or the line at fault, and what is wrong there, for a front end that has its own names for keys.
    pub fn parts(&self) -> (&str, &str) {
        (&self.place, &self.cause)
    }

    fn message(&self, spell: Spelling) -> String {
        match &self.origin {
            Some(origin) => format!("{origin}: {}: {}", self.place, self.cause),
            None => format!("{}: {}", spell(Argument::Subject(&self.place)), self.cause),
        }
    }
}
