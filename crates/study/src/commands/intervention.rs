//! Adding the outcome of edits to a live model to a results folder. The edits themselves need the model's own runtime.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use analysis::{Effect, EffectMeasure, Jackknife, MIN_GROUPS, Measurement, Trials};
use data::{Categories, Part, canonical, stream};
use results::files::INTERVENTIONS;
use results::tables::{Added, Edit, FitRow, GroupSplitRow, InterventionRow, Prediction};
use results::{Digests, FolderLock, Manifest, Table, read_table, refuse_foreign, write_table};
use serde::Deserialize;

use crate::{Choice, Error, SavedProbe};

/// Every edit of one probe's subspace, for one behaviour.
#[derive(Debug, Deserialize)]
pub struct Intervention {
    /// The id of the probe whose subspace was edited.
    id: String,
    behaviour: String,
    /// The class or column that a positive dose moves towards.
    towards: String,
    /// The way in which the behaviour was expected to move.
    prediction: Option<Prediction>,
    /// The group of each text.
    groups: Option<Vec<String>>,
    trials: Trials,
}

/// Whether the probe called `id` was fitted or chosen on each of `groups`. `None` if the folder names no groups.
pub fn seen_groups(folder: &Path, id: &str, groups: &[String]) -> Result<Option<Vec<bool>>, Error> {
    let sides = sides(folder, &Choice::of_id(id).fit(folder)?, groups)?;
    Ok(sides.map(|sides| sides.into_iter().map(|is_seen| is_seen == Some(true)).collect()))
}

/// As [`seen_groups`], with `None` for a group that the study does not have.
fn sides(folder: &Path, fit: &FitRow, groups: &[String]) -> Result<Option<Vec<Option<bool>>>, Error> {
    if groups.is_empty() || !folder.join(GroupSplitRow::FILE).exists() {
        return Ok(None);
    }
    let rows = read_table(folder, |row: &GroupSplitRow| row.fold == fit.fold)?;
    let known: HashMap<String, bool> =
        rows.iter().map(|row| (GroupSplitRow::digest(&row.group), row.split != Some(Part::Test))).collect();
    Ok(Some(groups.iter().map(|group| known.get(&GroupSplitRow::digest(group)).copied()).collect()))
}

/// Those of an earlier study's `rows` whose probe the folder still has.
pub(crate) fn still_holding(folder: &Path, rows: &[InterventionRow]) -> Vec<InterventionRow> {
    let is_current = |rows: &&[InterventionRow]| {
        SavedProbe::open(folder, &Choice::of_id(&rows[0].id)).is_ok_and(|probe| probe.digest() == rows[0].weights)
    };
    rows.chunk_by(|a, b| a.id == b.id).filter(is_current).flatten().cloned().collect()
}

impl Intervention {
    /// Saves the effects in place of any earlier ones of this probe and behaviour, and returns the warnings.
    ///
    /// If the study asks for a report, the folder stays locked for the front end to write that again.
    pub fn record(&self, folder: &Path) -> Result<(Vec<String>, Option<FolderLock>), Error> {
        let lock = FolderLock::take(folder)?;
        let choice = Choice::of_id(&self.id);
        let (fit, probe) = (choice.fit(folder)?, SavedProbe::open(folder, &choice)?);
        let study = Manifest::read(folder)?.study;
        refuse_foreign(folder, INTERVENTIONS)?;
        // Towards the other of two classes is the same test, mirrored.
        let is_same = |row: &InterventionRow| {
            row.id == self.id
                && row.behaviour == self.behaviour
                && (probe.description.classes.len() == 2 || row.towards == self.towards)
        };
        let (earlier, others): (Vec<_>, Vec<_>) = InterventionRow::read_all(folder)?.into_iter().partition(is_same);
        let is_foreseen = self.prediction.map(|prediction| {
            let agrees = |row: &InterventionRow| (row.prediction == Some(prediction)) == (row.towards == self.towards);
            earlier.first().is_none_or(|row| row.foreseen == Some(true) && agrees(row))
        });

        let texts = self.trials.texts();
        let names: Vec<String> = self.groups.iter().flatten().map(|group| canonical(group)).collect();
        let groups = if names.is_empty() { Categories::singletons(texts) } else { Categories::of(&names) };
        let sides = sides(folder, &fit, &Vec::from_iter(BTreeSet::from_iter(names)))?;
        let known = sides.as_ref().map(|sides| sides.iter().flatten().count());
        let weights = probe.digest();
        let row = |effect: &Effect, (edit, repeat, measurement): Arm| InterventionRow {
            id: fit.id.clone(),
            task: fit.task.clone(),
            layer: fit.layer.clone(),
            probe: fit.probe.clone(),
            behaviour: self.behaviour.clone(),
            towards: self.towards.clone(),
            weights: weights.clone(),
            prediction: self.prediction,
            foreseen: is_foreseen,
            held_out: sides.as_ref().map(|sides| !sides.contains(&Some(true))),
            n: texts,
            n_groups: groups.count,
            n_known_groups: known,
            test: effect.treatment.test,
            method: Added(effect.treatment.method.map(String::from)),
            dose: effect.treatment.dose,
            measure: effect.measure.clone(),
            edit,
            repeat,
            value: Some(measurement.value),
            interval: measurement.interval,
        };

        let random = stream(study.seed, "intervention", "", 0);
        let effects = self.trials.effects(&Jackknife::new(&groups.codes, study.evaluate.bootstrap, random));
        let added = effects.iter().flat_map(|effect| arms(effect, self.trials.controls).map(|arm| row(effect, arm)));
        // Rows that were edited are written back, so a new digest would vouch for them.
        let is_edited = Digests::read(folder).is_some_and(|digests| digests.is_edited(folder, INTERVENTIONS));
        write_table(folder, others.into_iter().chain(added))?;
        if !is_edited {
            Digests::record(folder, &[INTERVENTIONS])?;
        }

        let warnings = [
            (!earlier.is_empty(), format!("this replaces the earlier results of {:?}; another name keeps both", self.behaviour)),
            (is_foreseen == Some(false), "this behaviour was tested before this prediction was stated, so it does not count as one".into()),
            (known == Some(0), "the study has none of these groups, so all count as new; check that they are spelled as it spells them".into()),
            (groups.count < MIN_GROUPS, format!("intervals need {MIN_GROUPS} groups, and there are {}", groups.count)),
        ];
        let warnings = warnings.into_iter().filter_map(|(applies, warning)| applies.then_some(warning));
        Ok((warnings.collect(), study.output.report.then_some(lock)))
    }
}

/// Whose effect a measurement is, and which repeat if that is a random edit.
type Arm = (Edit, Option<usize>, Measurement);

/// The probe's effect, its lead, and then each control's. Those after the first `uniform` were drawn by covariance.
fn arms(effect: &Effect, uniform: usize) -> impl Iterator<Item = Arm> {
    let lead = effect.lead.map(|lead| (Edit::Lead, None, lead));
    let control = if effect.measure == EffectMeasure::Tcav { Edit::Permuted } else { Edit::Random };
    let random = effect.arms[1..].iter().enumerate().map(move |(place, &arm)| match place.checked_sub(uniform) {
        None => (control, Some(place), arm),
        Some(repeat) => (Edit::Covariance, Some(repeat), arm),
    });
    [(Edit::Probe, None, effect.arms[0])].into_iter().chain(lead).chain(random)
}
