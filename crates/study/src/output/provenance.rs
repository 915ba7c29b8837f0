//! Where and by which release each unit was fitted, for `run.json`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use kernels::{Device, Reading};
use results::manifest::{FittedOn, UnitGroup};
use results::store::Unit;
use results::{Manifest, Shard, migrate};

use crate::plan::Plan;

/// What a command knows of a run, beside its units.
#[derive(Default)]
pub(crate) struct Provenance {
    pub memory: Option<usize>,
    pub shard: Option<Shard>,
    pub solver: Reading,
    /// Whether it fitted a unit itself.
    pub has_fitted: bool,
    /// The manifests of the shards that it joined.
    pub shards: Vec<Manifest>,
    /// Where those say that the inputs lie, by their keys.
    pub locations: BTreeMap<String, PathBuf>,
}

impl Provenance {
    pub fn new(devices: &[Device], memory: usize, shard: Option<Shard>, has_fitted: bool) -> Self {
        let solver = devices.iter().fold(Reading::default(), |sum, device| sum + device.meter.read());
        Self { memory: Some(memory), shard, solver, has_fitted, ..Self::default() }
    }

    /// The devices and releases of all `units` together, and the units of each. `earlier` is the folder's manifest.
    pub(super) fn of_units(
        &self,
        plan: &Plan,
        units: &[Unit],
        earlier: Option<&Manifest>,
    ) -> (FittedOn, Vec<UnitGroup>) {
        let manifests: Vec<&Manifest> = earlier.into_iter().chain(&self.shards).collect();
        let mut groups = BTreeMap::<FittedOn, Vec<String>>::new();
        for unit in units {
            let name = plan.unit_name((unit.input, unit.fold));
            groups
                .entry(unit.fitted_on.clone().unwrap_or_else(|| migrate::fitted_on(&name, &manifests)))
                .or_default()
                .push(name);
        }
        let groups: Vec<_> = groups.into_iter().map(|(fitted_on, units)| UnitGroup { fitted_on, units }).collect();
        match earlier {
            Some(earlier) if !self.has_fitted && earlier.fitted_on == groups => (earlier.overall.clone(), groups),
            _ => (FittedOn::joined(groups.iter().map(|group| &group.fitted_on)), groups),
        }
    }
}
