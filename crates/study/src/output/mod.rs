//! Writing the results folder.

mod fits;
mod folder;
mod manifest;
mod rows;
mod weights;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

pub(crate) use folder::{Folder, RESULT_FILES};
use folder::{MANIFEST, REPORT, Staged, WEIGHTS};
use kernels::Device;
pub(crate) use manifest::Timings;
pub(crate) use weights::{for_raw_activations, read_probe};

use crate::plan::Plan;
use crate::reduce::Sheets;
use crate::settings::Weights;
use crate::sheet::Sheet;
use crate::unit::Unit;
use crate::{Error, Results};

/// Everything that the files are made from.
pub(crate) struct Run<'a> {
    pub plan: &'a Plan<'a>,
    pub device: &'a Device,
    pub units: &'a [Unit],
    pub results: &'a Results,
    pub timings: Timings,
}

/// Fills a table with its rows.
type Fill = fn(&Run, &mut Sheet<&mut dyn Write>);

pub(crate) fn save(folder: &Folder, run: &Run, sheets: Sheets) -> Result<(), Error> {
    let (output, mut files) = (&run.plan.settings.output, Vec::new());
    if output.weights != Weights::None {
        files.push(folder.stage(WEIGHTS, |out| weights::write(out, run))?);
    }
    let Sheets { metrics, comparisons, reliability } = sheets;
    for (name, sheet) in [("metrics.csv", metrics), ("comparisons.csv", comparisons), ("reliability.csv", reliability)]
    {
        if !sheet.is_empty() {
            files.push(folder.stage(name, |out| out.write_all(&sheet.finish()?))?);
        }
    }
    let tables: [(_, bool, Fill); 7] = [
        ("probes.csv", true, |run, sheet| fits::probes(run, sheet)),
        ("capacity.csv", true, |run, sheet| fits::capacity(run, sheet)),
        ("curves.csv", true, |run, sheet| fits::curves(run, sheet)),
        ("mdl.csv", true, |run, sheet| fits::codes(run, sheet)),
        ("assignments.csv", output.assignments, |run, sheet| rows::assignments(run.plan, sheet)),
        ("predictions.csv", output.predictions, |run, sheet| rows::predictions(run, sheet)),
        ("summary.csv", true, |run, sheet| run.results.summary.iter().for_each(|row| sheet.push(&row.0))),
    ];
    for (name, _, fill) in tables.into_iter().filter(|&(_, is_wanted, _)| is_wanted) {
        let mut has_rows = false;
        let staged = folder.stage(name, |out| {
            let mut sheet = Sheet::new(out);
            fill(run, &mut sheet);
            has_rows = !sheet.is_empty();
            sheet.finish().map(drop)
        })?;
        files.extend(has_rows.then_some(staged));
    }

    let names: Vec<String> = files.iter().map(Staged::name).collect();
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
    write_whole(&folder.join(REPORT), |out| out.write_all(page.as_bytes()))?;
    Ok(folder.join(REPORT))
}

/// Replaces `file` by rename, once all of it is written.
pub(crate) fn write_whole(file: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Error> {
    Staged::new(file.to_owned(), write)?.publish()
}
