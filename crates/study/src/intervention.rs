//! Adding the outcome of edits to a live model to a results folder. The edits themselves need the model's own runtime.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use analysis::{Effect, Jackknife, MIN_GROUPS, Measurement, Trials};
use data::{Categories, canonical, stream};
use report::{Row, begins_with, read_table};
use serde::Deserialize;

use crate::output::{GROUP_SPLITS, INTERVENTIONS, lock, refuse_foreign, write_report, write_table};
use crate::settings::{Evaluate, Output};
use crate::sheet::Record;
use crate::{Choice, Error, SavedProbe};

const COLUMNS: [&str; 21] = [
    "id",
    "task",
    "layer",
    "probe",
    "behaviour",
    "towards",
    "weights",
    "prediction",
    "foreseen",
    "held_out",
    "n",
    "n_groups",
    "n_known_groups",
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
    let sides = sides(folder, &Choice::of_id(id).fit(folder)?, groups)?;
    Ok(sides.map(|sides| sides.into_iter().map(|is_seen| is_seen == Some(true)).collect()))
}

/// As [`seen_groups`], with `None` for a group that the study does not have.
fn sides(folder: &Path, fit: &Row, groups: &[String]) -> Result<Option<Vec<Option<bool>>>, Error> {
    if groups.is_empty() || !folder.join(GROUP_SPLITS).exists() {
        return Ok(None);
    }
    let rows = read_table(folder, GROUP_SPLITS, |row| row.text("fold") == fit.text("fold"))?;
    let known: HashMap<String, bool> =
        rows.iter().map(|row| (canonical(row.text("group")), row.text("split") != "test")).collect();
    Ok(Some(groups.iter().map(|group| known.get(&canonical(group)).copied()).collect()))
}

/// The rows of the folder's table, if burnprobe wrote one.
pub(crate) fn saved(folder: &Path) -> Result<Vec<Row>, Error> {
    let is_there = begins_with(&folder.join(INTERVENTIONS), report::INTERVENTIONS.1);
    Ok(if is_there { read_table(folder, INTERVENTIONS, |_| true)? } else { Vec::new() })
}

/// Writes back those of an earlier study's `rows` whose probe the folder still has.
pub(crate) fn carry_over(folder: &Path, rows: &[Row]) -> Result<(), Error> {
    let is_current = |rows: &&[Row]| {
        SavedProbe::open(folder, &Choice::of_id(rows[0].text("id")))
            .is_ok_and(|probe| probe.digest() == rows[0].text("weights"))
    };
    let kept: Vec<Record> =
        rows.chunk_by(|a, b| a.text("id") == b.text("id")).filter(is_current).flatten().map(copied).collect();
    if kept.is_empty() { Ok(()) } else { write_table(&folder.join(INTERVENTIONS), kept) }
}

fn copied(row: &Row) -> Record {
    COLUMNS.iter().fold(Record::default(), |record, &name| record.text(name, row.text(name)))
}

impl Intervention {
    /// Saves the effects in place of any earlier ones of this probe and behaviour, and returns the warnings.
    pub fn record(&self, folder: &Path) -> Result<Vec<String>, Error> {
        let _lock = lock(folder).map_err(|refusal| refusal.of(folder))?;
        let (probe, Manifest { study }) =
            (SavedProbe::open(folder, &Choice::of_id(&self.id))?, report::read_manifest(folder)?);
        refuse_foreign(folder, INTERVENTIONS)?;
        // Towards the other of two classes is the same test, mirrored.
        let is_same = |row: &Row| {
            [row.text("id"), row.text("behaviour")] == [&self.id, &self.behaviour]
                && (probe.task.classes.len() == 2 || row.text("towards") == self.towards)
        };
        let (earlier, others): (Vec<Row>, _) = saved(folder)?.into_iter().partition(is_same);
        let is_foreseen = self.prediction.as_ref().map(|prediction| {
            let agrees = |row: &Row| (row.text("prediction") == prediction) == (row.text("towards") == self.towards);
            earlier.first().is_none_or(|row| row.text("foreseen") == "true" && agrees(row))
        });

        let texts = self.trials.natural.len();
        let names: Vec<String> = self.groups.iter().flatten().map(|group| canonical(group)).collect();
        let groups = if names.is_empty() { Categories::singletons(texts) } else { Categories::of(&names) };
        let sides = sides(folder, &probe.fit, &Vec::from_iter(BTreeSet::from_iter(names)))?;
        let known = sides.as_ref().map(|sides| sides.iter().flatten().count());
        let head = ["id", "task", "layer", "probe"]
            .into_iter()
            .fold(Record::default(), |record, column| record.text(column, probe.fit.text(column)))
            .text("behaviour", &self.behaviour)
            .text("towards", &self.towards)
            .text("weights", probe.digest())
            .optional("prediction", self.prediction.as_ref())
            .optional("foreseen", is_foreseen)
            .optional("held_out", sides.map(|sides| !sides.contains(&Some(true))))
            .text("n", texts)
            .text("n_groups", groups.count)
            .optional("n_known_groups", known);

        let random = stream(study.seed, "intervention", "", 0);
        let effects = self.trials.effects(&Jackknife::new(&groups.codes, study.evaluate.bootstrap, random));
        let own = effects.iter().flat_map(|effect| records(&head, effect));
        write_table(&folder.join(INTERVENTIONS), others.iter().map(copied).chain(own))?;
        if study.output.report {
            write_report(folder)?;
        }

        let warnings = [
            (!earlier.is_empty(), format!("this replaces the earlier results of {:?}; another name keeps both", self.behaviour)),
            (is_foreseen == Some(false), "this behaviour was tested before this prediction was stated, so it does not count as one".into()),
            (known == Some(0), "the study has none of these groups, so all count as new; check that they are spelled as it spells them".into()),
            (groups.count < MIN_GROUPS, format!("intervals need {MIN_GROUPS} groups, and there are {}", groups.count)),
        ];
        Ok(warnings.into_iter().filter_map(|(applies, warning)| applies.then_some(warning)).collect())
    }
}

fn records(head: &Record, Effect { test, dose, measure, arms, lead }: &Effect) -> Vec<Record> {
    let record = |edit: &str, repeat: Option<usize>, figure: &Measurement| {
        let record = head.clone().text("test", test).number("dose", *dose).text("measure", measure);
        record.text("edit", edit).optional("repeat", repeat).measurement("value", "", Some(*figure))
    };
    let controls = arms[1..].iter().enumerate().map(|(repeat, figure)| record("random", Some(repeat), figure));
    let lead = lead.iter().map(|lead| record("lead", None, lead));
    [record("probe", None, &arms[0])].into_iter().chain(lead).chain(controls).collect()
}
