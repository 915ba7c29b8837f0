//! Where and by which release units were fitted.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// The device and the release that fitted a unit.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct FittedOn {
    /// The name of the processor or the GPU.
    pub device: String,
    /// The releases.
    pub versions: Versions,
}

/// The releases of burnprobe and of Burn.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[allow(missing_docs, reason = "the fields are the packages")]
pub struct Versions {
    pub burnprobe: String,
    pub burn: String,
}

/// The units that have one device and release.
#[derive(Debug, PartialEq, Deserialize, Serialize)]
pub struct UnitGroup {
    /// The device and the release.
    #[serde(flatten)]
    pub fitted_on: FittedOn,
    /// The name of each unit.
    pub units: Vec<String>,
}

impl FittedOn {
    /// Lists every distinct name of `all` in each field, or says "unknown" if there are none.
    pub fn joined<'a>(all: impl Iterator<Item = &'a Self> + Clone) -> Self {
        let names = |field: fn(&Self) -> &str| {
            let distinct = Vec::from_iter(all.clone().map(field).collect::<BTreeSet<_>>());
            if distinct.is_empty() { "unknown".into() } else { distinct.join(", ") }
        };
        let burnprobe = names(|fitted_on| &fitted_on.versions.burnprobe);
        let burn = names(|fitted_on| &fitted_on.versions.burn);
        Self { device: names(|fitted_on| &fitted_on.device), versions: Versions { burnprobe, burn } }
    }
}
