//! Adding the outcome of edits to a live model to a results folder. The edits themselves need the model's own runtime.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use analysis::{Bootstrap, Effect, Estimate, MIN_GROUPS, Trials};
use data::{Categories, canonical, stream};
use report::{Row, read_table};
use serde::Deserialize;

use crate::output::{GROUP_SPLITS, INTERVENTIONS, lock, refuse_foreign, write_report, write_table};
use crate::settings::{Evaluate, Output};
use crate::sheet::Record;
use crate::{Choice, Error};

const COLUMNS: [&str; 20] = [
    "id",
    "task",
    "layer",
    "probe",
    "behaviour",
    "towards",
    "prediction",
    "foreseen",
    "held_out",
    "sample",
    "n",
    "n_groups",
    "test",
    "dose",
    "measure",
    "edit",
    "repeat",
    "value",
    "low",
    "high",
];

/// Every edit of one probe's subspace, for one behaviour.
#[derive(Debug, Deserialize)]
pub struct Intervention {
    /// The probe's.
    id: String,
    behaviour: String,
    /// The class or column that a positive dose moves towards.
    towards: String,
    /// `increase` or `decrease`.
    prediction: Option<String>,
    /// Each text's.
    groups: Option<Vec<String>>,
    trials: Trials,
}

#[derive(Deserialize)]
struct Manifest {
    study: SavedStudy,
}

#[derive(Deserialize)]
struct SavedStudy {
    seed: u64,
    evaluate: Evaluate,
    output: Output,
}

/// Whether the probe called `id` was fitted or chosen on each of `groups`. `None` if the folder names no groups.
pub fn seen_groups(folder: &Path, id: &str, groups: &[String]) -> Result<Option<Vec<bool>>, Error> {
    seen_by(folder, &fit(folder, id)?, groups)
}

fn fit(folder: &Path, id: &str) -> Result<Row, Error> {
    Choice { id: Some(id.into()), ..Choice::default() }.fit(folder)
}

fn seen_by(folder: &Path, fit: &Row, groups: &[String]) -> Result<Option<Vec<bool>>, Error> {
    if !folder.join(GROUP_SPLITS).exists() {
        return Ok(None);
    }
    let is_seen = |row: &Row| row.text("fold") == fit.text("fold") && row.text("split") != "test";
    let seen: HashSet<String> =
        read_table(folder, GROUP_SPLITS, is_seen)?.iter().map(|row| canonical(row.text("group"))).collect();
    Ok(Some(groups.iter().map(|group| seen.contains(&canonical(group))).collect()))
}

impl Intervention {
    /// Saves the effects in place of any earlier ones of this probe and behaviour, and returns the warnings.
    pub fn record(&self, folder: &Path) -> Result<Vec<String>, Error> {
        let (fit, Manifest { study }) = (fit(folder, &self.id)?, report::read_manifest(folder)?);
        let _lock = lock(folder).map_err(|refusal| refusal.of(folder))?;
        refuse_foreign(folder, INTERVENTIONS)?;
        let file = folder.join(INTERVENTIONS);
        let saved = if file.exists() { read_table(folder, INTERVENTIONS, |_| true)? } else { Vec::new() };
        let own = [("id", &self.id), ("behaviour", &self.behaviour), ("towards", &self.towards)];
        let (earlier, others): (Vec<Row>, _) =
            saved.into_iter().partition(|row| own.iter().all(|(column, cell)| row.text(column) == *cell));

        let texts = self.trials.natural.len();
        let names: Vec<String> = self.groups.iter().flatten().map(|group| canonical(group)).collect();
        let groups = if names.is_empty() { Categories::singletons(texts) } else { Categories::of(&names) };
        let seen = self.groups.as_ref().map(|groups| seen_by(folder, &fit, groups)).transpose()?.flatten();
        let sample = blake3::hash(serde_json::json!(BTreeSet::from_iter(&names)).to_string().as_bytes()).to_hex();
        let is_foreseen = self.prediction.as_ref().map(|prediction| {
            let stood = |row: &Row| row.text("prediction") == prediction && row.text("foreseen") == "true";
            earlier.first().is_none_or(|row| row.text("sample") != &sample[..16] || stood(row))
        });
        let head = ["id", "task", "layer", "probe"]
            .into_iter()
            .fold(Record::default(), |record, column| record.text(column, fit.text(column)))
            .text("behaviour", &self.behaviour)
            .text("towards", &self.towards)
            .optional("prediction", self.prediction.as_ref())
            .optional("foreseen", is_foreseen)
            .optional("held_out", seen.map(|seen| !seen.contains(&true)))
            .text("sample", &sample[..16])
            .text("n", texts)
            .text("n_groups", groups.count);

        let random = |index| stream(study.seed, "intervention", "", index);
        let effects =
            self.trials.effects(&Bootstrap { groups: &groups.codes, resamples: study.evaluate.bootstrap }, random);
        let kept =
            |row: &Row| COLUMNS.iter().fold(Record::default(), |record, &name| record.text(name, row.text(name)));
        write_table(&file, others.iter().map(kept).chain(effects.iter().flat_map(|effect| records(&head, effect))))?;
        if study.output.report {
            write_report(folder)?;
        }

        let warnings = [
            (
                !earlier.is_empty(),
                format!("this replaces the earlier results of {:?}; another name keeps both", self.behaviour),
            ),
            (
                is_foreseen == Some(false),
                "these groups were tested before this prediction was stated, so it does not count as one".into(),
            ),
            (groups.count < MIN_GROUPS, format!("intervals need {MIN_GROUPS} groups, and there are {}", groups.count)),
        ];
        Ok(warnings.into_iter().filter_map(|(applies, warning)| applies.then_some(warning)).collect())
    }
}

fn records(head: &Record, Effect { test, dose, measure, arms, lead }: &Effect) -> Vec<Record> {
    let record = |edit: &str, repeat: Option<usize>, estimate: &Estimate| {
        let record = head.clone().text("test", test).number("dose", *dose).text("measure", measure);
        record.text("edit", edit).optional("repeat", repeat).estimate("value", "", Some(estimate))
    };
    let controls = arms[1..].iter().enumerate().map(|(repeat, estimate)| record("random", Some(repeat), estimate));
    let lead = lead.iter().map(|lead| record("lead", None, lead));
    [record("probe", None, &arms[0])].into_iter().chain(lead).chain(controls).collect()
}
