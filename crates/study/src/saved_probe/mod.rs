//! A fitted probe that can be applied again. It comes from a results folder, or from a file of its own.

mod choice;
mod file;
mod folder;
mod monitor;
mod probe;
mod readout;
mod stream;

use std::path::Path;

use burn::tensor::Device;
pub use choice::Choice;
pub use file::ProbeFile;
pub(crate) use monitor::flagging;
pub use probe::SavedProbe;
use probe_core::AnyProbes;
pub(crate) use readout::read_subspace;
pub use stream::Stream;

use crate::Error;

impl SavedProbe {
    /// The probe in a file of its own, or the one that `choice` picks from a results folder.
    pub fn open(path: &Path, choice: &Choice) -> Result<Self, Error> {
        match path.is_file() {
            false => Self::from_folder(path, choice),
            true if *choice == Choice::default() => Self::from_file(path),
            true => Err(Error::unsuitable(path, "is one probe, so it has no task, probe, layer or id to choose")),
        }
    }
}

/// The fit called `id` in a results folder, as a Burn module that takes raw activations: a stack of one.
pub fn load_probe(folder: impl AsRef<Path>, id: &str, device: &Device) -> Result<AnyProbes, Error> {
    Ok(SavedProbe::from_folder(folder.as_ref(), &Choice::of_id(id))?.predictor.module(device))
}

/// As [`load_probe`], for a probe that was saved as a file of its own.
pub fn load_probe_file(file: impl AsRef<Path>, device: &Device) -> Result<AnyProbes, Error> {
    Ok(SavedProbe::from_file(file.as_ref())?.predictor.module(device))
}
