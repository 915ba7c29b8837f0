//! Finding a probe in a results folder.

use std::path::Path;

use results::tables::{FitRow, SummaryRow};
use results::{Manifest, read_table};
use serde::Deserialize;

use crate::Error;
use crate::commands::applying::choose;

/// Which probe of a results folder is meant.
#[derive(Debug, Default, PartialEq, Deserialize)]
pub struct Choice {
    /// This is needed if the study has several.
    pub task: Option<String>,
    /// This names the probe. The default is the study's first.
    pub probe: Option<String>,
    /// This names the layer. The default is the selected one.
    pub layer: Option<String>,
    /// Any saved fit, in place of the three above.
    pub id: Option<String>,
}

impl Choice {
    /// The fit called `id`.
    pub fn of_id(id: &str) -> Self {
        Self { id: Some(id.into()), ..Self::default() }
    }

    /// The fit's row of `probes.csv`.
    pub(crate) fn fit(&self, folder: &Path) -> Result<FitRow, Error> {
        let id = self.id(folder)?;
        let fit = read_table(folder, |row: &FitRow| row.id == id)?.pop();
        fit.ok_or_else(|| Error::unsuitable(folder, format!("has no fit {id:?} in probes.csv")))
    }

    fn id(&self, folder: &Path) -> Result<String, Error> {
        Manifest::read(folder)?;
        self.id.clone().map_or_else(|| Ok(self.summary_row(folder)?.id), Ok)
    }

    /// The row of `summary.csv` that the task, the probe and the layer name.
    pub fn summary_row(&self, folder: &Path) -> Result<SummaryRow, Error> {
        type Field = fn(&SummaryRow) -> &String;
        let options: [(_, _, Field); 3] = [
            ("task", &self.task, |row| &row.task),
            ("probe", &self.probe, |row| &row.probe),
            ("layer", &self.layer, |row| &row.layer),
        ];
        let mut rows = read_table(folder, |row: &SummaryRow| self.layer.is_some() || row.selected)?;
        for (option, wanted, field) in options {
            let mut names: Vec<String> = rows.iter().map(field).cloned().collect();
            names.dedup();
            let first = names.first().filter(|_| option == "probe");
            let name =
                choose(option, option, wanted.as_ref().or(first), &names).map_err(|problem| problem.at(folder))?;
            rows.retain(|row| *field(row) == name);
        }
        Ok(rows.swap_remove(0))
    }
}
