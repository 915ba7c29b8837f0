//! What a folder keeps so that its study can be run again: `study.toml`, labels from memory, and where the inputs lie.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};

use results::files::{STUDY, STUDY_SIGNATURE, is_labels_name, labels_name};
use results::{Folder, Staged};

use super::{Run, labels_copy};
use crate::Error;
use crate::plan::resolved_settings;
use crate::settings::{EDITION, Settings, stands_for_memory};

pub(super) struct Recipe {
    pub study: Staged,
    pub labels: Vec<Staged>,
    /// Where each input lies, as seen from the folder. One that is in no file is left out.
    pub locations: BTreeMap<String, String>,
}

impl Recipe {
    pub fn stage(folder: &Folder, run: &Run) -> Result<Self, Error> {
        let mut settings = resolved_settings(run.plan);
        let mut labels = Vec::new();
        let mut locations = BTreeMap::new();
        for (key, path) in settings.named_paths() {
            let source = run.provenance.locations.get(&key).unwrap_or(path).clone();
            let location = match copy_of_labels(folder, run, &source)? {
                Some(copy) => {
                    let name = copy.name();
                    labels.push(copy);
                    Some(name)
                }
                None if stands_for_memory(&source) || data::is_stream(&source) => None,
                None => Some(seen_from(&folder.path, &source)),
            };
            *path = location.clone().unwrap_or_else(|| format!("<{key}>")).into();
            locations.extend(location.map(|location| (key, location)));
        }
        let study = Staged::new(folder.path.join(STUDY), |out| write_study(out, &settings, folder, run.plan.edition))?;
        Ok(Self { study, labels, locations })
    }
}

/// The folder's copy of the table at `source`, if that is in memory or is another folder's copy.
fn copy_of_labels(folder: &Folder, run: &Run, source: &Path) -> Result<Option<Staged>, Error> {
    if let Some(copy) = run.plan.in_memory.lent_table(source).and_then(|table| labels_copy::of(run.plan, table)) {
        return Ok(Some(Staged::new(folder.path.join(labels_name(&copy.digest())), |out| copy.write(out))?));
    }
    let name = source.file_name().filter(|name| name.to_str().is_some_and(is_labels_name) && source.is_file());
    let copy = |name| Staged::new(folder.path.join(name), |out| io::copy(&mut File::open(source)?, out).map(drop));
    Ok(name.map(copy).transpose()?)
}

fn write_study(out: &mut dyn Write, settings: &Settings, folder: &Folder, edition: u32) -> io::Result<()> {
    let identity = &folder.identity;
    writeln!(out, "{STUDY_SIGNATURE}, with its defaults filled in.")?;
    writeln!(out, "# It ran with --backend {} --kernels {}.", identity.backend, identity.kernels)?;
    writeln!(out, "# Paths are relative to this file. One in <brackets> stands for an input that was in memory.")?;
    if edition < EDITION {
        writeln!(out, "# It was split by an earlier release's rules, which only `burnprobe run FOLDER` applies.")?;
    }
    write!(out, "\n{}", toml::to_string(settings).map_err(io::Error::other)?)
}

/// The way from `folder` to `input`. It is relative, so that both can move together, unless they share only the root.
fn seen_from(folder: &Path, input: &Path) -> String {
    let input = resolved(input);
    let folder = folder.canonicalize().unwrap_or_default();
    let shared = folder.components().zip(input.components()).take_while(|(a, b)| a == b).count();
    if !folder.components().take(shared).any(|part| matches!(part, Component::Normal(_))) {
        return input.to_string_lossy().into_owned();
    }
    let up = folder.components().skip(shared).map(|_| Component::ParentDir);
    let parts = up.chain(input.components().skip(shared)).map(|part| part.as_os_str().to_string_lossy());
    parts.collect::<Vec<_>>().join("/")
}

/// The absolute path without links among its folders. Its last name stays, since that can name a layer or be a pattern.
fn resolved(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let through = |ancestor: &Path| Some(ancestor.canonicalize().ok()?.join(path.strip_prefix(ancestor).ok()?));
    path.ancestors().skip(1).find_map(through).unwrap_or_else(|| path.clone())
}
