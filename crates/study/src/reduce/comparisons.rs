//! `comparisons.csv`: each layer against its neighbours, its baselines, and the first linear probe.

use std::collections::HashMap;

use analysis::{Measurement, Metric};
use data::listed;

use super::line::Line;
use super::summary::has_every_class;
use crate::output::Staging;
use crate::plan::Plan;
use crate::settings::Kind;
use crate::sheet::{Record, Sheet};

/// A line among those of a task.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Place {
    pub probe: usize,
    pub line: usize,
}

impl Place {
    pub fn all(probes: &[Vec<Line>]) -> impl Iterator<Item = Self> {
        probes.iter().enumerate().flat_map(|(probe, lines)| (0..lines.len()).map(move |line| Self { probe, line }))
    }
}

/// A line less another.
pub(super) struct Comparison {
    pub other: Place,
    /// For each metric that both have.
    pub differences: Vec<(Metric, Measurement)>,
}

/// Gives each line its comparisons, still to be measured.
pub(super) fn plan(probes: &mut [Vec<Line>]) {
    let linear = probes.iter().position(|lines| lines[0].pairing.probe.kind == Kind::Linear);
    let mut of_linear = HashMap::new();
    if let Some(probe) = linear {
        of_linear.extend(probes[probe].iter().enumerate().map(|(line, own)| (own.name(), Place { probe, line })));
    }
    for (probe, lines) in probes.iter_mut().enumerate() {
        let baselines: Vec<usize> = (0..lines.len()).filter(|&line| lines[line].is_baseline()).collect();
        for depth in 0..lines.len() - baselines.len() {
            let own = &lines[depth];
            let neighbours = [depth.wrapping_sub(1), depth + 1]
                .into_iter()
                .filter(|&other| own.is_layer() && lines.get(other).is_some_and(Line::is_layer));
            let applies = |&baseline: &usize| lines[baseline].counterpart().is_none_or(|layer| layer == own.name());
            let others = neighbours.chain(baselines.iter().copied().filter(applies)).map(|line| Place { probe, line });
            let same_layer = of_linear.get(own.name()).copied().filter(|place| place.probe != probe);
            lines[depth].comparisons =
                others.chain(same_layer).map(|other| Comparison { other, differences: Vec::new() }).collect();
        }
    }
}

/// Those of `lines`, which are one of the task's `probes`.
pub(super) fn add(plan: &Plan, lines: &[Line], probes: &[Vec<Line>], sheet: &mut Sheet<Staging>) {
    let pairing = lines[0].pairing;
    let has_every_class = has_every_class(plan, pairing.task);
    for line in lines {
        for Comparison { other, differences } in &line.comparisons {
            let other = &probes[other.probe][other.line];
            let against = match &other.pairing.probe.name {
                probe if *probe == pairing.probe.name => other.name().to_owned(),
                probe => format!("probe:{probe}"),
            };
            let record = Record::default()
                .text("task", &pairing.task.name)
                .text("probe", &pairing.probe.name)
                .text("layer", line.name())
                .text("against", against);
            for &(metric, difference) in differences {
                if has_every_class || !metric.needs_every_class() {
                    let record = record.clone().text("metric", metric.name());
                    sheet.push(&record.measurement("difference", "", Some(difference)));
                }
            }
        }
    }
}

/// A warning, if the selected layer is not clearly better than all of its baselines.
pub(super) fn rival_baselines(lines: &[Line], probes: &[Vec<Line>]) -> Option<String> {
    let selected = lines.iter().find(|line| line.selected)?;
    let headline = selected.pairing.task.space.metrics()[0];
    let rival = |comparison: &Comparison| {
        let other = &probes[comparison.other.probe][comparison.other.line];
        let (_, lead) = comparison.differences.iter().find(|(metric, _)| *metric == headline)?;
        let least = lead.interval.map_or(lead.value, |interval| interval.low);
        (other.is_baseline() && least <= 0.0).then(|| other.name())
    };
    let rivals: Vec<&str> = selected.comparisons.iter().filter_map(rival).collect();
    let probe = &selected.pairing.probe.name;
    (!rivals.is_empty())
        .then(|| format!("for probe {probe:?}, the selected layer is not clearly better than {}", listed(&rivals)))
}
