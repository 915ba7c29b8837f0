//! Checking a results folder's files and inputs against their digests, and its results against a second fit.

use std::fmt;
use std::io::ErrorKind;
use std::path::Path;

use data::listed;
use results::files::{DIGESTS, MANIFEST};
use results::store::Store;
use results::{Digests, Manifest, Spelling, are_equal, file_names, table_difference};
use serde::Serialize;

use super::repeat::{GivenInputs, Recorded};
use crate::settings::EDITION;
use crate::{Error, Event, RunOptions, Study, plan, run};

/// What was found in a folder. Each entry is a clause.
#[derive(Debug, Default, Serialize)]
pub struct Verification {
    /// What is not as the folder records it.
    pub differences: Vec<String>,
    /// What could not be checked.
    pub unchecked: Vec<String>,
    /// What is as the folder records it.
    pub passed: Vec<String>,
}

impl fmt::Display for Verification {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let kinds = [("ok", &self.passed), ("not checked", &self.unchecked), ("DIFFERS", &self.differences)];
        let lines =
            kinds.iter().flat_map(|(kind, clauses)| clauses.iter().map(move |clause| format!("{kind}: {clause}")));
        out.write_str(&lines.collect::<Vec<_>>().join("\n"))
    }
}

/// Checks the folder `options.out`, and changes nothing in it. With `options.refit`, its study is fitted again elsewhere.
///
/// `spell` words the options that the findings name, and `observe` is told how a refit goes.
pub fn verify(
    options: &RunOptions,
    given: &GivenInputs,
    spell: Spelling,
    observe: &(dyn Fn(Event) + Sync),
) -> Result<Verification, Error> {
    let folder = &options.out;
    let mut found = Verification::default();
    let manifest = match Manifest::read_if_any(folder)? {
        Some(manifest) => manifest,
        None if Digests::read(folder).is_some() => {
            found.differences.push(format!("{MANIFEST} is missing or damaged, so nothing else can be checked"));
            return Ok(found);
        }
        None => Manifest::read(folder)?,
    };
    found.check_files(folder, &manifest);
    options.install(|| {
        found.check_units(folder, &manifest);
        Ok(())
    })?;
    let study = found.check_inputs(options, &manifest, given, spell)?;
    match study.filter(|_| !manifest.files.is_empty()) {
        _ if !options.refit => {}
        Some(study) => found.check_refit(&study, &manifest, options, observe)?,
        None => found.unchecked.push("a refit, which needs the recorded inputs and a whole study's tables".into()),
    }
    Ok(found)
}

impl Verification {
    fn check_files(&mut self, folder: &Path, manifest: &Manifest) {
        let Some(digests) = Digests::of_run(folder, manifest) else {
            match manifest.has_digests() {
                true => {
                    self.differences.push(format!("{DIGESTS}, which has the files' digests, is missing or damaged"))
                }
                false => {
                    self.unchecked.push("the files' content, as an earlier release recorded no digests of it".into())
                }
            }
            let missing = manifest.files.iter().filter(|name| !folder.join(name).exists());
            self.differences.extend(missing.map(|name| format!("{name} is missing")));
            return;
        };
        let mut intact = 0;
        for name in digests.names() {
            match digests.matches(folder, name) {
                Ok(true) => intact += 1,
                Ok(false) => self.differences.push(format!("{name} was edited after it was written")),
                Err(cause) if cause.kind() == ErrorKind::NotFound => {
                    self.differences.push(format!("{name} is missing"))
                }
                Err(cause) => self.differences.push(format!("{name} cannot be read: {cause}")),
            }
        }
        let unlisted = manifest.files.iter().filter(|name| !digests.has(name));
        self.differences.extend(unlisted.map(|name| format!("{DIGESTS} has lost the digest of {name}")));
        self.passed.push(format!("{intact} files match their digests"));
        let mut others = file_names(folder).unwrap_or_default();
        others.retain(|name| name != DIGESTS && !digests.has(name) && !manifest.files.contains(name));
        self.unchecked.extend((!others.is_empty()).then(|| format!("files that have no digest: {}", listed(&others))));
    }

    /// A finished folder does not need its units, so only those that it has count.
    fn check_units(&mut self, folder: &Path, manifest: &Manifest) {
        for store in Store::all(folder).unwrap_or_default().iter().filter(|store| store.is_of(&manifest.fingerprint)) {
            let Ok((plan, _)) = plan::load(store) else {
                self.differences.push("the plan of the saved units is missing or damaged".into());
                continue;
            };
            let damaged = store.missing(plan.keys().filter(|&key| store.is_saved(key)));
            let names: Vec<String> = damaged.into_iter().map(|key| plan.unit_name(key)).collect();
            self.differences
                .extend((!names.is_empty()).then(|| format!("the saved units of {} are damaged", listed(&names))));
        }
    }

    /// Returns the recorded study if all of its inputs are at hand and unchanged.
    fn check_inputs(
        &mut self,
        options: &RunOptions,
        manifest: &Manifest,
        given: &GivenInputs,
        spell: Spelling,
    ) -> Result<Option<Study>, Error> {
        let recorded = Recorded::read(&options.out, given)?;
        // A refit that was asked for must not pass without taking place.
        let is_refused = options.refit && !recorded.absent.iter().any(|input| input.is_lost);
        if !recorded.absent.is_empty() && !is_refused {
            for input in &recorded.absent {
                let findings = if input.is_lost { &mut self.differences } else { &mut self.unchecked };
                findings.push(format!("the inputs; {}", input.error.message(spell)));
            }
            return Ok(None);
        }
        let study = recorded.into_study()?;
        let changes = match options.install(|| plan::build(&study)) {
            Ok((plan, _)) => plan::from_record(manifest, &plan),
            Err(error) if error.is_bad_input() => {
                vec![format!("the inputs no longer suit the study: {}", error.message(spell))]
            }
            Err(error) => return Err(error),
        };
        self.passed.extend(changes.is_empty().then(|| "the inputs match their digests".into()));
        self.differences.extend_from_slice(&changes);
        Ok(changes.is_empty().then_some(study))
    }

    fn check_refit(
        &mut self,
        study: &Study,
        manifest: &Manifest,
        options: &RunOptions,
        observe: &(dyn Fn(Event) + Sync),
    ) -> Result<(), Error> {
        let scratch = tempfile::tempdir().map_err(Error::write(&std::env::temp_dir()))?;
        let elsewhere = RunOptions { out: scratch.path().into(), shard: None, ..options.clone() };
        run(study, &elsewhere, &|event| {
            // The folder has the warnings of its run.
            if !matches!(event, Event::Warning(_)) {
                observe(event);
            }
        })?;
        let refitted = Manifest::read(scratch.path())?;
        // A folder that an earlier release began may have its units, although this one wrote the tables.
        let is_same_release =
            manifest.edition == Some(EDITION) && manifest.overall.versions == refitted.overall.versions;
        let before = self.differences.len();
        let names: Vec<&String> = manifest.files.iter().filter(|name| options.out.join(name).exists()).collect();
        for name in &names {
            let [recorded, again] = [&options.out, &elsewhere.out].map(|folder| folder.join(name));
            let difference = match name.ends_with(".csv") {
                _ if are_equal(&recorded, &again) => None,
                _ if !again.exists() => Some("is not written".into()),
                true => table_difference(&recorded, &again, !is_same_release),
                false => Some("has other content".into()),
            };
            self.differences.extend(difference.map(|clause| format!("a refit's {name} {clause}")));
        }
        let is_alike = is_same_release && [&manifest.backend, &refitted.backend] == ["cpu", "cpu"];
        if self.differences.len() == before {
            self.passed.push(format!("a refit gives the same {} files", names.len()));
        } else if !is_alike {
            self.unchecked
                .push("whether those differences matter, as only one release on the cpu repeats every digit".into());
        }
        Ok(())
    }
}
