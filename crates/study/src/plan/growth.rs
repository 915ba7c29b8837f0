//! Taking over the units of a folder's study, when the new one only adds layers or baselines to it.

use std::path::Path;

use results::store::{Identity, Store, Unit, UnitKey};
use results::{Kin, Manifest, migrate};

use super::difference::{self, Difference};
use super::{Plan, input_digests, load};

/// What a folder has for a plan, outside of the plan's own store.
pub(super) struct Growth<'a> {
    plan: &'a Plan,
    pub kin: Kin,
    donors: Vec<Donor>,
}

/// A store whose plan differs only in its layers and baselines.
struct Donor {
    store: Store,
    /// The place of each of its inputs in the new plan.
    places: Vec<Option<usize>>,
}

impl<'a> Growth<'a> {
    pub fn find(plan: &'a Plan, identity: &Identity, folder: &Path) -> Self {
        let mut growth = Self { plan, kin: Kin::default(), donors: Vec::new() };
        let target = Store::of(folder, identity);
        let manifest = Manifest::read(folder).ok().filter(|manifest| manifest.fingerprint != identity.fingerprint);
        let is_finished = |store: &Store| manifest.as_ref().is_some_and(|manifest| store.is_of(&manifest.fingerprint));
        for store in Store::all(folder).unwrap_or_default().into_iter().filter(|store| !store.is_same_study(&target)) {
            let Ok((saved, recorded)) = load(&store) else { continue };
            let mut difference = Difference::between(&saved, plan);
            difference.changes.extend(other_backend(&recorded, identity));
            if difference.is_growth() {
                growth.kin.parts.push(store.clone());
            } else if is_finished(&store) || (growth.kin.differences.is_empty() && store.has_units()) {
                growth.kin.differences = difference.changes.iter().chain(&difference.left_out).cloned().collect();
            }
            if difference.changes.is_empty() {
                growth.kin.siblings.extend(difference.left_out.map(|_| store.clone()));
                growth.donors.push(Donor { store, places: difference.places });
            }
        }
        // A study that the folder has nothing of would shrink it, and is no growth that was put aside.
        if growth.kin.parts.is_empty() && !target.path.exists() {
            growth.kin.siblings.clear();
            growth.donors.clear();
        }
        let is_explained = !growth.kin.differences.is_empty() || growth.kin.parts.iter().any(is_finished);
        if let Some(manifest) = manifest.as_ref().filter(|_| !is_explained) {
            growth.kin.differences = without_units(folder, manifest, plan, identity);
        }
        growth
    }

    /// The unit that the plan calls `key`, if another store has it.
    pub fn unit(&self, key: UnitKey) -> Option<Unit> {
        self.donors.iter().find_map(|donor| donor.unit(self.plan, key))
    }
}

impl Donor {
    fn unit(&self, plan: &Plan, (input, fold): UnitKey) -> Option<Unit> {
        let source = self.places.iter().position(|&place| place == Some(input))?;
        let mut unit = Unit { input, ..self.store.load((source, fold))? };
        // Scoring a probe on a further layer needs the probe as it was fitted, which no unit keeps.
        let is_scored_across = unit.task_probes.iter().any(|results| !results.across_layers.is_empty());
        let mut alike = plan.layers().enumerate().filter(|(_, layer)| layer.width == plan.inputs[input].width);
        if is_scored_across && !alike.all(|(layer, _)| self.places.contains(&Some(layer))) {
            return None;
        }
        for results in &mut unit.task_probes {
            let scores = std::mem::take(&mut results.across_layers).into_iter();
            results.across_layers =
                scores.filter_map(|(layer, figures)| Some((self.places[layer]?, figures))).collect();
        }
        Some(unit)
    }
}

fn other_backend(recorded: &Identity, identity: &Identity) -> Option<String> {
    let [was, now] = [recorded, identity].map(|each| format!("{} with {} kernels", each.backend, each.kernels));
    (was != now).then(|| format!("the backend (was {was}, now {now})"))
}

/// How `plan` differs from the study of a folder that has lost its units.
fn without_units(folder: &Path, manifest: &Manifest, plan: &Plan, identity: &Identity) -> Vec<String> {
    let settings = Manifest::read_settings(folder).ok();
    let mut found = settings.map_or(Vec::new(), |settings| difference::of_settings(settings, plan, true));
    found.extend(difference::of_inputs(&manifest.inputs, &input_digests(plan)));
    found.extend(other_backend(&migrate::identity_of(manifest), identity));
    let count = manifest.study.data.layers.len() + manifest.baselines.as_ref().map_or(0, Vec::len);
    if count != plan.inputs.len() {
        found.push("the layers or baselines (a folder cannot grow without its units)".into());
    }
    found
}
