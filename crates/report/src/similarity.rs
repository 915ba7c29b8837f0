//! The heat maps of `similarity.csv`.

use std::path::Path;

use serde::Serialize;

use crate::ReportError;
use crate::figure::{HeatMap, Shading};
use crate::table::{Row, grouped, read_table};

const FILE: &str = "similarity.csv";

#[derive(Serialize)]
pub(crate) struct Stimuli {
    name: String,
    maps: Vec<HeatMap>,
    notes: Vec<String>,
}

/// One for each set of stimuli, if `compare` has written to the folder.
pub(crate) fn sections(folder: &Path) -> Result<Vec<Stimuli>, ReportError> {
    let rows = if folder.join(FILE).exists() { read_table(folder, FILE, |_| true)? } else { Vec::new() };
    let section = |(name, rows): (&str, Vec<&Row>)| {
        let metrics = grouped(rows.iter().copied(), |row| row.text("metric"));
        let noted = grouped(rows.iter().copied().filter(|row| !row.text("note").is_empty()), |row| {
            (row.text("metric"), row.text("note"))
        });
        let notes = noted.iter().take(8).map(|((metric, note), _)| format!("{metric}: {note}")).collect();
        Stimuli { name: name.into(), maps: metrics.into_iter().filter_map(map).collect(), notes }
    };
    Ok(grouped(rows.iter(), |row| row.text("stimuli")).into_iter().map(section).collect())
}

fn map((metric, rows): (&str, Vec<&Row>)) -> Option<HeatMap> {
    let (title, shading) = match metric {
        "cka" => ("Linear CKA", Shading::LIKENESS),
        "cka_unbiased" => ("Unbiased CKA", Shading::LIKENESS),
        "cca" => ("Mean canonical correlation", Shading::LIKENESS),
        "procrustes" => ("Procrustes distance", Shading { range: [2f64.sqrt(), 0.0], ..Shading::LIKENESS }),
        _ => ("RSA", Shading::LIKENESS),
    };
    // One model's table has each pair once, so fewer rows than a full grid.
    let [height, width] = ["layer_a", "layer_b"].map(|side| grouped(rows.iter().copied(), |row| row.text(side)).len());
    let entries = rows.iter().map(|row| (row.text("layer_a"), row.text("layer_b"), row.number("value")));
    HeatMap::new((title.into(), ["Layer"; 2]), shading, rows.len() < height * width, entries)
}
