//! Writing the results folder.

mod folder;
mod manifest;
mod tables;
mod weights;

use std::path::{Path, PathBuf};

use kernels::Device;

pub(crate) use folder::Folder;
use folder::{ASSIGNMENTS, MANIFEST, PROBES, REPORT, SUMMARY, Staged, WEIGHTS};
pub(crate) use manifest::Timings;
pub(crate) use tables::spreadsheet_text;

use crate::plan::Plan;
use crate::settings::Weights;
use crate::unit::Unit;
use crate::{Error, Results};

/// Everything that the files are made from.
pub(crate) struct Run<'a> {
    pub plan: &'a Plan<'a>,
    pub device: &'a Device,
    pub units: &'a [Unit<'a>],
    pub results: &'a Results,
    pub timings: Timings,
}

pub(crate) fn save(folder: &Folder, run: &Run) -> Result<(), Error> {
    let output = &run.plan.settings.output;
    let mut files = vec![folder.stage(PROBES, |out| tables::write_probes(out, run))?];
    if output.weights != Weights::None {
        files.push(folder.stage(WEIGHTS, |out| weights::write(out, run))?);
    }
    if output.assignments {
        files.push(folder.stage(ASSIGNMENTS, |out| tables::write_assignments(out, run.plan))?);
    }
    files.push(folder.stage(SUMMARY, |out| tables::write_rows(out, &run.results.summary))?);

    let names: Vec<&str> = files.iter().map(|file| file.name).collect();
    let manifest = folder.stage(MANIFEST, |out| manifest::write(out, run, &folder.fingerprint, &names))?;
    folder.commit(manifest, files)?;
    if output.report {
        write_report(&folder.path)?;
    }
    Ok(())
}

/// Makes `report.html` from the results in `folder`, and returns its path.
pub fn write_report(folder: &Path) -> Result<PathBuf, Error> {
    let page = report::render(folder)?;
    Staged::new(folder, REPORT, |out| out.write_all(page.as_bytes()))?.publish()?;
    Ok(folder.join(REPORT))
}
