//! The heat maps of `similarity.csv`.

use results::shown::Similarities;
use results::tables::{SimilarityMetric, SimilarityRow};
use serde::Serialize;

use crate::figure::{HeatMap, Shading};
use crate::rows::grouped;

#[derive(Serialize)]
pub(crate) struct Stimuli {
    name: String,
    maps: Vec<HeatMap>,
    notes: Vec<String>,
}

/// A section for each set of stimuli.
pub(crate) fn sections(Similarities { rows, is_thinned }: &Similarities) -> Vec<Stimuli> {
    let section = |(name, rows): (&str, Vec<&SimilarityRow>)| {
        let metrics = grouped(rows.iter().copied(), |row| row.metric);
        let noted = grouped(rows.iter().filter(|row| !row.note.is_empty()), |row| (row.metric, &row.note));
        let notes = noted.iter().take(8).map(|((metric, note), _)| format!("{}: {note}", metric.name())).collect();
        let maps = metrics.iter().filter_map(|(metric, rows)| map(*metric, rows, *is_thinned));
        Stimuli { name: name.into(), maps: maps.collect(), notes }
    };
    grouped(rows.iter(), |row| row.stimuli.as_str()).into_iter().map(section).collect()
}

fn map(metric: SimilarityMetric, rows: &[&SimilarityRow], is_thinned: bool) -> Option<HeatMap> {
    let (title, shading) = match metric {
        SimilarityMetric::Cka => ("Linear CKA", Shading::LIKENESS),
        SimilarityMetric::CkaUnbiased => ("Unbiased CKA", Shading::LIKENESS),
        SimilarityMetric::Cca => ("Mean canonical correlation", Shading::LIKENESS),
        SimilarityMetric::Procrustes => {
            ("Procrustes distance", Shading { range: [2f64.sqrt(), 0.0], ..Shading::LIKENESS })
        }
        SimilarityMetric::Rsa => ("RSA", Shading::LIKENESS),
    };
    // One model's table has each pair once, so it has fewer rows than a full grid.
    let full_grid = grouped(rows.iter(), |row| &row.layer_a).len() * grouped(rows.iter(), |row| &row.layer_b).len();
    let entries = rows.iter().map(|row| (row.layer_a.as_str(), row.layer_b.as_str(), row.value));
    HeatMap::new((HeatMap::title(title, is_thinned), ["Layer"; 2]), shading, rows.len() < full_grid, entries)
}
