//! The saved units of one study, and the plan that they need to become tables. Resuming and merging both rest on them.
//!
//! The serde names of [`Unit`] and of all that it holds are part of the format, and so are those of the saved plan.

mod blobs;
mod checksummed;
mod episodes;
mod unit;
mod validation;

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use analysis::Outputs;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use blobs::{Blob, BlobBuffer, SavedPredictions};
use checksummed::OpenError;
pub use episodes::{EpisodeFit, Shots};
pub use unit::{
    ChosenFeature, ChosenFeatures, Code, CurvePoint, Geometry, GeometryValue, MonitorLogits, StreamThresholds,
    TaskProbeResults, TestResults, Thresholds, Unit,
};
pub use validation::{FinalOutcome, FitOutcome, LabelSetFits, ValidationScore};

use crate::error::{Error, FolderProblem, ReadError};
use crate::staging::{Staging, files_called, is_staging_name, remove_files};

const PREFIX: &str = "units-";
const NAMED_DIGITS: usize = 16;
const PLAN: &str = "plan.bin";

/// A unit is known by its input and its fold.
pub type UnitKey = (usize, usize);

/// What makes two runs the same.
#[derive(Clone, Deserialize, Serialize)]
pub struct Identity {
    /// A digest of the settings, the inputs' content, the split and the two names below. It names the study's store.
    pub fingerprint: String,
    /// The backend's name.
    pub backend: String,
    /// The name of its kernels, which earlier releases left out.
    #[serde(default)]
    pub kernels: String,
}

/// A folder, named after the study's fingerprint, inside a results folder.
#[derive(Clone)]
pub struct Store {
    /// Where it is, or will be.
    pub path: PathBuf,
}

fn is_unit_file(name: &str) -> bool {
    let key = name.strip_prefix("unit-").and_then(|rest| rest.strip_suffix(".bin")?.split_once('-'));
    key.is_some_and(|(input, fold)| input.parse::<usize>().is_ok() && fold.parse::<usize>().is_ok())
}

fn is_store_file(name: &str) -> bool {
    name == PLAN || is_unit_file(name) || is_staging_name(name)
}

impl Store {
    /// The store of a study in `folder`.
    pub fn of(folder: &Path, identity: &Identity) -> Self {
        Self { path: folder.join(format!("{PREFIX}{}", &identity.fingerprint[..NAMED_DIGITS])) }
    }

    /// The store called `name` in `folder`, if that is a store's name.
    pub(crate) fn called(folder: &Path, name: &str) -> Option<Self> {
        let digits = name.strip_prefix(PREFIX)?;
        (digits.len() == NAMED_DIGITS && digits.bytes().all(|digit| digit.is_ascii_hexdigit()))
            .then(|| Self { path: folder.join(name) })
    }

    /// Every store in `folder`. A folder of such a name that has none of a store's files is the user's.
    pub fn all(folder: &Path) -> io::Result<Vec<Self>> {
        let names = fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
        let mut names: Vec<String> = names.collect::<io::Result<_>>()?;
        names.sort();
        let stores = names.iter().filter_map(|name| Self::called(folder, name));
        Ok(stores.filter(|store| files_called(&store.path, is_store_file).next().is_some()).collect())
    }

    /// Whether both stores have the same fingerprint.
    pub fn is_same_study(&self, other: &Self) -> bool {
        self.path.file_name() == other.path.file_name()
    }

    /// Whether it is the store of the study that has this `fingerprint`.
    pub fn is_of(&self, fingerprint: &str) -> bool {
        fingerprint.get(..NAMED_DIGITS).is_some_and(|digits| self.path.ends_with(format!("{PREFIX}{digits}")))
    }

    /// Whether any unit has been saved, sound or not.
    pub fn has_units(&self) -> bool {
        let mut entries = fs::read_dir(&self.path).into_iter().flatten().flatten();
        entries.any(|entry| entry.file_name().to_str().is_some_and(is_unit_file))
    }

    /// Removes the store's files, and its folder unless the user has put something there.
    pub(crate) fn remove(&self) -> Result<(), Error> {
        remove_files(&self.path, is_store_file)?;
        match fs::remove_dir(&self.path) {
            // A link to a folder elsewhere is the user's too.
            Err(cause) if !matches!(cause.kind(), io::ErrorKind::DirectoryNotEmpty | io::ErrorKind::NotADirectory) => {
                Err(Error::write(&self.path)(cause))
            }
            _ => Ok(()),
        }
    }

    fn unit_name((input, fold): UnitKey) -> String {
        format!("unit-{input}-{fold}.bin")
    }

    /// The file of a unit.
    pub fn file(&self, key: UnitKey) -> PathBuf {
        self.path.join(Self::unit_name(key))
    }

    fn checksum_key(&self, name: &str) -> String {
        format!("{}/{name}", self.path.file_name().unwrap_or_default().to_string_lossy())
    }

    /// A checksum shows what a power cut did, so these files need not wait for the disk.
    fn write(&self, name: &str, header: &impl Serialize, blobs: &BlobBuffer) -> Result<(), Error> {
        fs::create_dir_all(&self.path).map_err(Error::write(&self.path))?;
        let mut file = Staging::new(self.path.join(name))?;
        let outcome = checksummed::write(&mut file, &self.checksum_key(name), header, blobs);
        file.close(outcome)?.publish()
    }

    /// Saves a unit whole, by rename.
    pub fn save(&self, unit: &Unit) -> Result<(), Error> {
        self.write(&Self::unit_name((unit.input, unit.fold)), unit, &unit.blobs)
    }

    /// Reads a unit, unless it is missing or damaged.
    pub fn load(&self, key: UnitKey) -> Option<Unit> {
        let (unit, blobs) = checksummed::read(&self.file(key), &self.checksum_key(&Self::unit_name(key))).ok()?;
        Some(Unit { blobs, ..unit })
    }

    /// Those of `keys` whose units are missing or damaged.
    pub fn missing(&self, keys: impl IntoIterator<Item = UnitKey>) -> Vec<UnitKey> {
        keys.into_iter().filter(|&key| self.load(key).is_none()).collect()
    }

    /// Removes these units, so that they are fitted again even if that takes several commands.
    pub fn discard(&self, keys: &[UnitKey]) -> Result<(), Error> {
        let mut files = keys.iter().map(|&key| self.file(key)).filter(|file| file.exists());
        files.try_for_each(|file| fs::remove_file(&file).map_err(Error::write(&file)))
    }

    /// Whether a unit has a file, sound or not.
    pub fn is_saved(&self, key: UnitKey) -> bool {
        self.file(key).exists()
    }

    /// The unit in `content`, if that is what this store's [`Self::file`] would hold, whole.
    pub fn parse(&self, key: UnitKey, content: &[u8]) -> Option<Unit> {
        let (unit, start) = checksummed::parse(content, &self.checksum_key(&Self::unit_name(key))).ok()?;
        Some(Unit { blobs: BlobBuffer::saved(Arc::new(content[start..].to_vec()), 0), ..unit })
    }

    /// Saves what a merge needs beside the units: the plan, and any `arrays` that are too large for its header.
    pub fn save_plan(&self, plan: &impl Serialize, arrays: &[Outputs]) -> Result<(), Error> {
        let mut blobs = BlobBuffer::default();
        arrays.iter().for_each(|values| _ = blobs.put_parts(values));
        self.write(PLAN, plan, &blobs)
    }

    /// Reads what [`Self::save_plan`] saved. The arrays lie end to end.
    pub fn load_plan<P: DeserializeOwned>(&self) -> Result<(P, Outputs), Error> {
        let file = self.path.join(PLAN);
        match checksummed::read(&file, &self.checksum_key(PLAN)) {
            Ok((plan, blobs)) => Ok((plan, blobs.all())),
            Err(OpenError::NewerFormat(found)) => Err(ReadError::NewerFormat { file, found }.into()),
            Err(OpenError::Damaged) => {
                let clause = format!("its {PLAN} is missing or damaged; run that shard again");
                Err(FolderProblem::Unsuitable(clause).at(&self.path).into())
            }
        }
    }
}
