//! Where and by which release each unit was fitted, for `run.json`.

use std::collections::{BTreeMap, BTreeSet};

use kernels::{Device, Reading};
use serde::{Deserialize, Serialize};

use super::Earlier;
use crate::Shard;
use crate::plan::Plan;
use crate::unit::Unit;

/// The device and the release that fitted a unit.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub(crate) struct FittedOn {
    pub device: String,
    pub versions: Versions,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub(crate) struct Versions {
    burnprobe: String,
    burn: String,
}

/// The units that have one device and release.
#[derive(PartialEq, Deserialize, Serialize)]
pub(crate) struct UnitGroup {
    #[serde(flatten)]
    fitted_on: FittedOn,
    units: Vec<String>,
}

impl FittedOn {
    pub fn this_release(device: &str) -> Self {
        let versions = Versions { burnprobe: env!("CARGO_PKG_VERSION").into(), burn: kernels::BURN_VERSION.into() };
        Self { device: device.into(), versions }
    }

    /// With every distinct name of `all` in each field, or else "unknown".
    fn joined<'a>(all: impl Iterator<Item = &'a Self> + Clone) -> Self {
        let names = |field: fn(&Self) -> &str| {
            let distinct = Vec::from_iter(all.clone().map(field).collect::<BTreeSet<_>>());
            if distinct.is_empty() { "unknown".into() } else { distinct.join(", ") }
        };
        let versions =
            Versions { burnprobe: names(|own| &own.versions.burnprobe), burn: names(|own| &own.versions.burn) };
        Self { device: names(|own| &own.device), versions }
    }
}

/// What a command knows of a run, beside its units.
#[derive(Default)]
pub(crate) struct Provenance {
    pub memory: Option<usize>,
    pub shard: Option<Shard>,
    pub solver: Reading,
    /// Whether it fitted a unit itself.
    pub has_fitted: bool,
    /// The manifests of the shards that it joined.
    pub shards: Vec<Earlier>,
}

impl Provenance {
    pub fn new(devices: &[Device], memory: usize, shard: Option<Shard>, has_fitted: bool) -> Self {
        let solver = devices.iter().fold(Reading::default(), |sum, device| sum + device.meter.read());
        Self { memory: Some(memory), shard, solver, has_fitted, shards: Vec::new() }
    }

    /// The devices and releases of all `units` together, and the units of each. `earlier` is the folder's manifest.
    pub(super) fn of_units(
        &self,
        plan: &Plan,
        units: &[Unit],
        earlier: Option<&Earlier>,
    ) -> (FittedOn, Vec<UnitGroup>) {
        let manifests: Vec<&Earlier> = earlier.into_iter().chain(&self.shards).collect();
        // The first release kept this only in its manifests.
        let from_manifests = |name: &String| {
            let mut groups = manifests.iter().flat_map(|manifest| &manifest.fitted_on);
            let listed = groups.find(|group| group.units.contains(name)).map(|group| group.fitted_on.clone());
            let without_list = manifests.iter().filter(|manifest| manifest.fitted_on.is_empty());
            listed.unwrap_or_else(|| FittedOn::joined(without_list.map(|manifest| &manifest.overall)))
        };
        let mut groups = BTreeMap::<FittedOn, Vec<String>>::new();
        for unit in units {
            let name = crate::store::unit_label(plan, (unit.input, unit.fold));
            groups.entry(unit.fitted_on.clone().unwrap_or_else(|| from_manifests(&name))).or_default().push(name);
        }
        let groups: Vec<_> = groups.into_iter().map(|(fitted_on, units)| UnitGroup { fitted_on, units }).collect();
        match earlier {
            Some(earlier) if !self.has_fitted && earlier.fitted_on == groups => (earlier.overall.clone(), groups),
            _ => (FittedOn::joined(groups.iter().map(|group| &group.fitted_on)), groups),
        }
    }
}
