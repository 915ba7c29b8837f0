use std::path::{Path, PathBuf};

use geometry::MethodError;
use kernels::DeviceError;
use train::TrainError;

use crate::Size;

/// The origin of settings that come from no file.
pub(crate) const FLAGS: &str = "the command line";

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
    Report(#[from] report::ReportError),
    /// The study cannot run within the memory budget.
    #[error("a memory budget of {} is too small for this study; the least that would do is --memory {}", Size(*allowed), Size(*least))]
    #[non_exhaustive]
    Memory {
        /// The budget, in bytes.
        allowed: usize,
        /// The smallest that would do.
        least: usize,
    },
    /// The device did not open.
    #[error(transparent)]
    Device(#[from] DeviceError),
    /// The threads did not start.
    #[error("cannot start threads: {0}")]
    Threads(#[from] rayon::ThreadPoolBuildError),
    /// A layer could not be fitted or scored.
    #[error("layer {layer:?}: {cause}")]
    #[non_exhaustive]
    Layer {
        /// Its name.
        layer: String,
        /// What went wrong.
        cause: TrainError,
    },
    /// A method found nothing in a layer.
    #[error("layer {layer:?}: {cause}")]
    #[non_exhaustive]
    Method {
        /// Its name.
        layer: String,
        /// Why.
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
            Self::Device(cause) | Self::Layer { cause: TrainError::Device(cause), .. } => !matches!(
                cause,
                DeviceError::Failed(_) | DeviceError::Mismatch(_) | DeviceError::OutOfMemory | DeviceError::Stopped
            ),
            Self::Method { cause, .. } => matches!(cause, MethodError::Undefined(_)),
            Self::Layer { .. } | Self::Threads(_) | Self::Write { .. } => false,
        }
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
                Err(cause) => Self::Method { layer: layer.into(), cause: MethodError::Failed(cause) },
            },
            cause => Self::Method { layer: layer.into(), cause },
        }
    }

    pub(crate) fn write(file: &Path) -> impl FnOnce(std::io::Error) -> Self {
        |cause| Self::Write { file: file.to_owned(), cause }
    }
}

/// A wrong setting.
#[derive(Debug, thiserror::Error)]
#[error("{origin}: {place}: {cause}")]
pub struct StudyError {
    /// The study file, or "the command line".
    pub(crate) origin: String,
    /// A line or a key.
    pub(crate) place: String,
    pub(crate) cause: String,
}

impl StudyError {
    pub(crate) fn of_flag(flag: &str, cause: impl Into<String>) -> Self {
        Self { origin: FLAGS.into(), place: format!("--{flag}"), cause: cause.into() }
    }
}

/// A results folder that does not suit what was asked.
#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", folder.display())]
pub struct FolderError {
    folder: PathBuf,
    cause: Refusal,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("cannot be used as the results folder: {0}")]
    Unusable(std::io::Error),
    #[error("holds the results of another study, input or backend; choose another --out, or pass --overwrite{}",
        if *.0 { ", which keeps an intervention only if its probe stays the same" } else { "" })]
    /// With whether they include interventions.
    OtherStudy(bool),
    #[error("is not empty (it has {0}); choose another --out, or pass --overwrite to put the results beside those")]
    NotEmpty(String),
    #[error("has a {0} that burnprobe did not write, and will not replace; move it, or choose another --out")]
    ForeignFile(&'static str),
    #[error("its {0} is an input of this study and would be replaced; choose another --out")]
    HoldsInput(&'static str),
    #[error("is being written by another burnprobe; wait for it, or choose another --out")]
    Busy,
    #[error("{0}")]
    Lacks(String),
}

impl Refusal {
    pub fn of(self, folder: &Path) -> Error {
        FolderError { folder: folder.to_owned(), cause: self }.into()
    }
}
