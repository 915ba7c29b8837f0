//! `run.b3`: the digest of each file that burnprobe wrote in a folder, in the form that `b3sum --check` reads.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use data::listed;

use crate::error::Error;
use crate::files::{DIGESTS, EXAMPLES, MANIFEST};
use crate::manifest::Manifest;
use crate::staging::Staged;
use crate::warning::{Warning, WarningKind};

/// The digest of each file, by its name.
#[derive(Default)]
pub struct Digests(BTreeMap<String, blake3::Hash>);

fn digest_of(file: &Path) -> io::Result<blake3::Hash> {
    Ok(blake3::Hasher::new().update_reader(File::open(file)?)?.finalize())
}

/// Whether both files can be read, and have the same bytes.
pub fn are_equal(first: &Path, second: &Path) -> bool {
    digest_of(first).is_ok_and(|digest| digest_of(second).is_ok_and(|other| other == digest))
}

impl Digests {
    /// Those of `folder`, unless their file is missing, damaged or somebody else's.
    pub fn read(folder: &Path) -> Option<Self> {
        let text = fs::read_to_string(folder.join(DIGESTS)).ok()?;
        let entry = |line: &str| {
            let (digest, name) = line.split_once("  ").filter(|(_, name)| !name.contains(['/', '\\']))?;
            Some((name.to_owned(), digest.parse().ok()?))
        };
        Some(Self(text.lines().map(entry).collect::<Option<_>>()?)).filter(|digests| digests.has(MANIFEST))
    }

    /// Those of `folder`, unless an earlier release has written its `manifest` since.
    pub fn of_run(folder: &Path, manifest: &Manifest) -> Option<Self> {
        manifest.has_digests().then(|| Self::read(folder)).flatten()
    }

    /// The files that have a digest.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// Whether the file called `name` has a digest.
    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// Whether the file called `name` can be read, has a digest, and no longer matches it.
    pub fn is_edited(&self, folder: &Path, name: &str) -> bool {
        self.matches(folder, name).is_ok_and(|matches| !matches)
    }

    /// Whether the file called `name` matches its digest. One that has none does.
    pub fn matches(&self, folder: &Path, name: &str) -> io::Result<bool> {
        self.0.get(name).map_or(Ok(true), |expected| Ok(digest_of(&folder.join(name))? == *expected))
    }

    /// Takes in the files that a command has written or removed after the run. A folder without digests gets none.
    pub fn record(folder: &Path, names: &[&str]) -> Result<(), Error> {
        let Some(mut digests) = Self::read(folder) else { return Ok(()) };
        for &name in names {
            let file = folder.join(name);
            digests.0.remove(name);
            if file.exists() {
                digests.0.insert(name.into(), digest_of(&file).map_err(Error::write(&file))?);
            }
        }
        digests.stage(folder)?.publish()
    }

    /// Takes in a file that is about to be published.
    pub(crate) fn add(&mut self, file: &Staged) -> Result<(), Error> {
        self.0.insert(file.name(), digest_of(file.path()).map_err(Error::write(file.path()))?);
        Ok(())
    }

    /// The digests of just those files whose names pass `is_kept`.
    pub(crate) fn only(&self, is_kept: impl Fn(&str) -> bool) -> Self {
        Self(self.0.iter().filter(|(name, _)| is_kept(name)).map(|(name, digest)| (name.clone(), *digest)).collect())
    }

    pub(crate) fn stage(&self, folder: &Path) -> Result<Staged, Error> {
        Staged::new(folder.join(DIGESTS), |out| {
            self.0.iter().try_for_each(|(name, digest)| writeln!(out, "{digest}  {name}"))
        })
    }
}

/// The warning that a report of `folder` needs if any file that it is made of was edited.
pub fn warn_of_edits(folder: &Path) -> Option<Warning> {
    let digests = Digests::of_run(folder, &Manifest::read(folder).ok()?)?;
    let is_shown = |name: &&str| name.ends_with(".csv") || [MANIFEST, EXAMPLES].contains(name);
    let edited: Vec<&str> = digests.names().filter(is_shown).filter(|name| digests.is_edited(folder, name)).collect();
    let verb = if edited.len() == 1 { "was" } else { "were" };
    let message = format!("{} {verb} edited after the run, so these figures may not be the run's", listed(&edited));
    (!edited.is_empty()).then(|| WarningKind::Edited.saying(message))
}
