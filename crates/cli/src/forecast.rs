//! `burnprobe run --dry-run`

use std::time::Duration;

use indicatif::HumanDuration;
use study::Forecast;

use crate::devices::choice;
use crate::terminal::{columns, warn};

pub(crate) fn describe(forecast: &Forecast) -> String {
    forecast.warnings.iter().for_each(|warning| warn(&warning.message));
    let ([left, all], [peak, budget, least]) = (forecast.units, forecast.memory);
    let time = HumanDuration(Duration::try_from_secs_f64(forecast.seconds.max(1.0)).unwrap_or(Duration::MAX));
    let rows = [
        ("probes", Some(forecast.probes.to_string())),
        ("units", Some(if left < all { format!("{left} left of {all}") } else { all.to_string() })),
        ("device", Some(choice(&forecast.devices))),
        ("memory", Some(format!("about {peak}, of a budget of {budget}; the least that would do is {least}"))),
        (
            "scratch disk",
            forecast.scratch.map(|size| format!("{size} in the results folder, as a layer does not fit the budget")),
        ),
        ("time", Some(format!("roughly {time}"))),
    ];
    columns(
        &["dry run", "the inputs pass their checks"],
        rows.into_iter().filter_map(|(name, value)| Some(vec![name.into(), value?])),
    )
}
