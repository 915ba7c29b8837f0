//! The tables with a row for each fit or family of fits: `probes.csv`, `capacity.csv`, `curves.csv` and `mdl.csv`.

use std::io::Write;

use analysis::{OnlineCode, mean};
use train::Setting;

use super::Run;
use crate::plan::{Pairing, Plan};
use crate::sheet::{Record, Sheet};
use crate::unit::{Block, Code, Merit, Unit, choose};

impl Pairing<'_> {
    /// Names a fit by what was fitted, so that it keeps its id when the study around it grows.
    pub(crate) fn id(self, plan: &Plan, unit: &Unit, set: usize, [setting, seed]: [usize; 2]) -> String {
        let (labels, layer) = (&self.task.label_sets[set], &plan.inputs[unit.input].name);
        let fitted = (plan.settings.seed, &self.task.name, layer, unit.fold, &self.probe.name, self.probe.kind.name());
        let fitted =
            serde_json::json!([fitted, described(&self.grid.settings[setting]), seed, labels.kind.name(), labels.seed]);
        // The letter keeps spreadsheets from reading an id as a number.
        format!("p{}", &blake3::hash(fitted.to_string().as_bytes()).to_hex()[..15])
    }

    /// Adds the columns that name it on `layer`.
    pub(crate) fn record(self, record: Record, layer: &str) -> Record {
        record.text("task", &self.task.name).text("layer", layer).text("probe", &self.probe.name)
    }
}

/// Such as `l2=0.1 rank=4`.
fn described(setting: &Setting) -> String {
    Record::default()
        .setting(Some(setting))
        .filled()
        .map(|(key, value)| format!("{key}={value}"))
        .collect::<Vec<_>>()
        .join(" ")
}

impl Run<'_> {
    /// Every block by task, then probe, then input, then fold, with the name of its input.
    pub(super) fn blocks(&self) -> impl Iterator<Item = (Pairing<'_>, &Unit, &Block, &str)> {
        self.plan.pairings().enumerate().flat_map(move |(block, pairing)| {
            self.units
                .iter()
                .map(move |unit| (pairing, unit, &unit.blocks[block], self.plan.inputs[unit.input].name.as_str()))
        })
    }
}

pub(super) fn probes(run: &Run, sheet: &mut Sheet<impl Write>) {
    for (pairing, unit, block, layer) in run.blocks() {
        let (task, rows) = (pairing.task, pairing.task.labelled(&run.plan.folds[unit.fold].train).count());
        for (set, fitted) in block.sets.iter().enumerate() {
            for (setting, seeds) in fitted.outcomes.iter().enumerate() {
                for (seed, outcome) in seeds.iter().enumerate() {
                    let record = pairing
                        .record(Record::default().text("id", pairing.id(run.plan, unit, set, [setting, seed])), layer);
                    let record = (record.setting(Some(&pairing.grid.settings[setting])).text("fold", unit.fold))
                        .text("seed", seed)
                        .labels(&task.label_sets[set])
                        .text("n_train", rows)
                        .number("objective", outcome.objective)
                        .text("iterations", outcome.iterations)
                        .text("status", outcome.status.name())
                        .headline(task, "train_", outcome.train_headline)
                        .headline(task, "val_", outcome.val.and_then(|merit| merit.headline))
                        .number("val_loss", outcome.val.map(|merit| merit.loss));
                    sheet.push(&record.text("note", note(outcome.val)));
                }
            }
        }
    }
}

fn note(merit: Option<Merit>) -> &'static str {
    match merit {
        None => "the fit diverged, or its outputs are not finite",
        Some(Merit { headline: None, .. }) => "a column is constant on the validation rows",
        Some(_) => "",
    }
}

/// For each size of each probe, the setting that validation prefers. A study of one size has no rows.
pub(super) fn capacity(run: &Run, sheet: &mut Sheet<impl Write>) {
    let is_same_size = |a: &Setting, b: &Setting| a.architecture == b.architecture;
    if run.plan.grids.iter().flat_map(|grid| grid.settings.chunk_by(is_same_size)).count() == 1 {
        return;
    }
    for (pairing, unit, block, layer) in run.blocks() {
        let (task, mut first) = (pairing.task, 0);
        for alike in pairing.grid.settings.chunk_by(is_same_size) {
            let chosen = first + choose(block.sets[0].merits().skip(first).take(alike.len()));
            first += alike.len();
            let (merit, setting) = (block.sets[0].merit(chosen), &pairing.grid.settings[chosen]);
            let controls: Option<Vec<f64>> =
                task.sets_of(task.control_kind()).map(|set| block.sets[set].merit(chosen)?.headline).collect();
            let record =
                pairing.record(Record::default().text("id", pairing.id(run.plan, unit, 0, [chosen, 0])), layer);
            let record = (record.setting(Some(setting)).text("fold", unit.fold))
                .headline(task, "val_", merit.and_then(|merit| merit.headline))
                .headline(task, "val_control_", controls.and_then(|scores| mean(&scores)));
            sheet.push(&record.text("note", note(merit)));
        }
    }
}

pub(super) fn curves(run: &Run, sheet: &mut Sheet<impl Write>) {
    for (pairing, unit, block, layer) in run.blocks() {
        for (set, labels) in pairing.task.label_sets.iter().enumerate() {
            for point in &block.curve {
                let (merit, status) = point.sets[set];
                let record =
                    (pairing.record(Record::default(), layer).setting(Some(&pairing.grid.settings[point.setting])))
                        .text("fold", unit.fold)
                        .labels(labels)
                        .text("size", point.size)
                        .text("n_train", point.rows)
                        .text("repeat", point.repeat)
                        .text("status", status.name())
                        .headline(pairing.task, "", merit.and_then(|merit| merit.headline))
                        .number("loss", merit.map(|merit| merit.loss));
                sheet.push(&record.text("note", note(merit)));
            }
        }
    }
}

pub(super) fn codes(run: &Run, sheet: &mut Sheet<impl Write>) {
    for (pairing, unit, block, layer) in run.blocks() {
        for (labels, Code { seeds, choices, is_finished }) in pairing.task.label_sets.iter().zip(&block.codes) {
            let OnlineCode { prior_bits, .. } = seeds[0];
            // The receiver has to be told which setting each block uses.
            let side_bits = choices.len() as f64 * (pairing.grid.settings.len() as f64).log2();
            let bits = mean(&seeds.iter().map(|seed| seed.bits).collect::<Vec<_>>()).map(|bits| bits + side_bits);
            let settings: Vec<String> =
                choices.iter().map(|&choice| described(&pairing.grid.settings[choice])).collect();
            let record = (pairing.record(Record::default(), layer).text("fold", unit.fold).labels(labels))
                .text("n", seeds[0].labels())
                .number("bits", bits)
                .number("uniform_bits", Some(seeds[0].uniform_bits()))
                .number("prior_bits", Some(prior_bits))
                .number("side_bits", Some(side_bits))
                .number("compression", bits.map(|bits| seeds[0].uniform_bits() / bits))
                .text("settings", settings.join("; "));
            sheet.push(&record.text("note", if *is_finished { "" } else { "a block's probe did not converge" }));
        }
    }
}
