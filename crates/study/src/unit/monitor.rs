//! Thresholds for each chosen probe of two classes, from benign rows that it was not fitted on.
//!
//! All is scored as `predict` would score it: with the weights that are saved, on raw activations, on the CPU.

use std::collections::HashMap;

use data::{Categories, Pool, Sequences};
use kernels::{Backend, Device, Status};
use rayon::prelude::*;
use results::store::{BlobBuffer, MonitorLogits, StreamThresholds, TaskProbeResults, Thresholds};
use train::{Probe, Scaling, Source, TokenProbe, Tokens, Workspace, predict, scan_sequences};

use super::scoring::{Candidate, Scorer, UnitFits};
use super::weights::Scalings;
use crate::Error;
use crate::making::RunningPooling;
use crate::plan::{
    MonitoredRows, Origin, RawLayer, Scaled, ScaledTokens, Sources, Stored, VectorProbes, by_token, highest,
};
use crate::settings::TestMode;

/// One seed of a chosen setting.
struct Monitor {
    /// The places of its task and probe, and of its task, in the plan.
    position: usize,
    task: usize,
    is_first_seed: bool,
    is_diverged: bool,
    saved: Probe,
    /// How far rounding may move a logit that is near 0.
    rounding: f32,
}

/// What a monitor gives for some rows.
#[derive(Clone)]
struct Logits {
    whole: Vec<f32>,
    /// The highest of each row's prefixes, if rows are sequences.
    peaks: Option<Vec<f32>>,
}

impl Logits {
    /// Picks the logits of the monitored `rows`, given the `places` at which all were scored. A single token is its own peak.
    fn of(&self, rows: &MonitoredRows, places: &HashMap<usize, usize>) -> Self {
        let pick = |logits: &Vec<f32>| rows.rows.iter().map(|row| logits[places[row]]).collect();
        let peaks = if rows.replies.is_empty() { self.peaks.as_ref() } else { Some(&self.whole) };
        Self { whole: pick(&self.whole), peaks: peaks.map(pick) }
    }

    fn save(&self, blobs: &mut BlobBuffer) -> MonitorLogits {
        MonitorLogits { whole: blobs.put(&self.whole), peaks: self.peaks.as_ref().map(|peaks| blobs.put(peaks)) }
    }
}

/// Some rows of one layer in the study's activations or a transfer set's.
#[derive(Clone, Copy)]
struct LayerRows<'a> {
    stored: &'a Stored,
    rows: &'a [usize],
    /// The place in the files of every row of the study or the set.
    input_rows: &'a [usize],
}

/// Gives thresholds to the results of the layer at `input`, and the logits that they are judged on.
pub(super) fn set_thresholds(
    scorer: &Scorer,
    sources: &Sources,
    input: usize,
    scalings: Scalings,
    fits: &UnitFits,
    all_results: &mut [TaskProbeResults],
    blobs: &mut BlobBuffer,
) -> Result<(), Error> {
    let Scorer { plan, fold, name, .. } = *scorer;
    let (Some(settings), Origin::Stored(stored)) = (&plan.settings.monitor, &sources.inputs[input]) else {
        return Ok(());
    };
    let of_study = |rows| LayerRows { stored, rows, input_rows: &plan.rows };
    let all_rows: Vec<Vec<usize>> = plan.transfers.iter().map(|set| set.all_rows()).collect();
    let of_set = |set: usize| {
        let stored = sources.transfers[set].iter().find(|stored| stored.entry.name == name)?;
        Some(LayerRows { stored, rows: &all_rows[set], input_rows: &plan.transfers[set].rows })
    };
    let benign_set = plan.transfers.iter().position(|set| plan.settings.is_benign(&set.name));
    let Some(benign) = benign_set.map_or(Some(of_study(&fold.val)), of_set) else { return Ok(()) };

    let mut device = Device::open(Backend::Cpu, None)?;
    device.stop = scorer.workspace.device.stop.clone();
    let pool = match plan.making(&plan.settings.data.reading()).running_pool(name) {
        RunningPooling::By(pool) => Some(pool),
        RunningPooling::Unknown | RunningPooling::Impossible(_) => None,
    };
    let raw = RawScorer {
        workspace: Workspace { device: &device, ..scorer.workspace },
        pool,
        is_unit: scalings.pooled.is_unit,
    };
    let monitors = chosen_monitors(scorer, scalings, fits, all_results);
    let every_seed = Vec::from_iter(&monitors);
    let places = places_of(benign.rows);
    for (monitor, logits) in monitors.iter().zip(raw.score(benign, &every_seed)?) {
        let rows = plan.benign_rows(monitor.task, fold);
        let logits = logits.of(&rows, &places);
        let thresholds = all_results[monitor.position].thresholds.get_or_insert_default();
        add_seed(thresholds, monitor, &rows, &logits, settings.false_positive_rate);
        if monitor.is_first_seed {
            thresholds.on_benign = Some(logits.save(blobs));
            thresholds.on_transfers = vec![None; plan.transfers.len()];
        }
    }

    // The first seed stands for them all. `None` is the test rows, and any other a transfer set.
    let first_seeds: Vec<&Monitor> = monitors.iter().filter(|monitor| monitor.is_first_seed).collect();
    let tested = (plan.settings.evaluate.test != TestMode::None).then(|| (None, of_study(&fold.test)));
    let other_sets = (0..plan.transfers.len()).filter(|&set| Some(set) != benign_set);
    for (set, layer) in tested.into_iter().chain(other_sets.filter_map(|set| Some((Some(set), of_set(set)?)))) {
        let places = places_of(layer.rows);
        for (monitor, logits) in first_seeds.iter().zip(raw.score(layer, &first_seeds)?) {
            let thresholds = all_results[monitor.position].thresholds.get_or_insert_default();
            let (rows, slot) = match set {
                Some(set) => {
                    (plan.monitored_transfer(monitor.task, &plan.transfers[set]), &mut thresholds.on_transfers[set])
                }
                None => (plan.monitored_test(monitor.task, fold), &mut thresholds.on_test),
            };
            *slot = Some(logits.of(&rows, &places).save(blobs));
        }
    }
    Ok(())
}

fn places_of(rows: &[usize]) -> HashMap<usize, usize> {
    rows.iter().copied().zip(0..).collect()
}

fn chosen_monitors(
    scorer: &Scorer,
    scalings: Scalings,
    fits: &UnitFits,
    all_results: &[TaskProbeResults],
) -> Vec<Monitor> {
    let mut monitors = Vec::new();
    for (position, task_probe) in scorer.plan.task_probes().enumerate() {
        let task = position / scorer.plan.grids.len();
        let seeds = Candidate::new(task_probe, &fits[position], 0, all_results[position].chosen()).seeds;
        for (seed, fit) in seeds.iter().enumerate().filter(|_| scorer.plan.is_monitored(task)) {
            let saved = scalings.saved(task_probe, &fit.probe);
            let rounding = saved.rounding(&scalings.of(task_probe).mean);
            let is_diverged = fit.status == Status::Diverged;
            monitors.push(Monitor { position, task, is_first_seed: seed == 0, is_diverged, saved, rounding });
        }
    }
    monitors
}

/// Adds the thresholds of one seed, whose `logits` are those of the benign `rows`.
fn add_seed(thresholds: &mut Thresholds, monitor: &Monitor, rows: &MonitoredRows, logits: &Logits, rate: f64) {
    // Each negative is its row and its score.
    let threshold = |negatives: Vec<(usize, f32)>| {
        let groups = Categories::of(negatives.iter().map(|&(row, _)| rows.groups[row])).count;
        let scores: Vec<f32> = negatives.into_iter().map(|(_, score)| score).collect();
        let asked = analysis::rate_in_groups(rate, scores.len(), groups);
        let logit = analysis::threshold(&scores, asked, monitor.rounding).filter(|_| !monitor.is_diverged);
        (logit, analysis::held_rate(rate, groups) as f32)
    };
    let scored = rows.rows.iter().copied().zip(logits.whole.iter().copied());
    let (logit, held) = threshold(scored.filter(|&(row, _)| !rows.is_positive(row)).collect());
    thresholds.seeds.push(logit);
    thresholds.rate = Some(held);
    if let Some(peaks) = &logits.peaks {
        let benign = rows.stretches().into_iter().filter(|stretch| !stretch.is_positive);
        let (logit, rate) = threshold(benign.map(|stretch| (stretch.row, stretch.peak(peaks))).collect());
        thresholds.of_streams.get_or_insert(StreamThresholds { seeds: Vec::new(), rate }).seeds.push(logit);
    }
}

/// Applies saved weights to raw activations.
struct RawScorer<'a> {
    workspace: Workspace<'a>,
    /// How a stream would pool its tokens, if that is known.
    pool: Option<Pool>,
    /// Whether the weights read rows of length 1.
    is_unit: bool,
}

impl RawScorer<'_> {
    /// What raw rows of this `width` go through on their way to saved weights.
    fn centring(&self, width: usize) -> Scaling {
        Scaling { is_unit: self.is_unit, ..Scaling::centring(vec![0.0; width]) }
    }

    fn score(&self, layer: LayerRows, monitors: &[&Monitor]) -> Result<Vec<Logits>, Error> {
        let entry = &layer.stored.entry;
        let input_rows: Vec<usize> = layer.rows.iter().map(|&row| layer.input_rows[row]).collect();
        let probes: Vec<&Probe> = monitors.iter().map(|monitor| &monitor.saved).collect();
        let rows = Vec::from_iter(0..input_rows.len());
        let whole = |source: &dyn Source| {
            predict(self.workspace, source, &rows, &probes, |_, logits| logits).map_err(Error::in_layer(&entry.name))
        };
        let scaling = self.centring(entry.shape[1]);
        let pooled = Scaled { layer: RawLayer(entry.open(&input_rows)?), scaling };
        let Some(sequences) = entry.sequences() else {
            return Ok(whole(&pooled)?.into_iter().map(|whole| Logits { whole, peaks: None }).collect());
        };
        let mut tokens = ScaledTokens::open(&sequences, &input_rows)?;
        tokens.scaled.scaling = self.centring(entry.shape[1]);
        let source = tokens.beside(pooled);
        let peaks = self.pool.map(|pool| self.peaks(&source, &sequences, &input_rows, &probes, pool)).transpose()?;
        let mut peaks = peaks.into_iter().flatten();
        Ok(whole(&source)?.into_iter().map(|whole| Logits { whole, peaks: peaks.next() }).collect())
    }

    /// Each probe's highest logit over the prefixes of each sequence at `input_rows`, which are the rows of `source`.
    fn peaks(
        &self,
        source: &dyn Source,
        sequences: &Sequences,
        input_rows: &[usize],
        probes: &[&Probe],
        pool: Pool,
    ) -> Result<Vec<Vec<f32>>, Error> {
        let layer = &sequences.tokens.name;
        let centring = &self.centring(source.width());
        let converted: Vec<Option<TokenProbe>> = probes.iter().map(|probe| by_token(probe, centring, pool)).collect();
        let of_tokens: Vec<TokenProbe> = converted.iter().flatten().cloned().collect();
        let peak = |probe: &TokenProbe, scores: &[f32]| vec![highest(probe.advance(&mut probe.start(), scores))];
        let rows = Vec::from_iter(0..input_rows.len());
        let scanned = scan_sequences(self.workspace, Tokens::of(source), &rows, &of_tokens, peak);
        let mut scanned = scanned.map_err(Error::in_layer(layer))?.into_iter();

        let others = probes.iter().zip(&converted).filter(|(_, converted)| converted.is_none());
        let others: Vec<&Probe> = others.map(|(&probe, _)| probe).collect();
        let origin = sequences.tokens.path();
        let of_vectors = VectorProbes { workspace: self.workspace, probes: &others, centring, origin, layer };
        let tokens = sequences.tokens.open_whole()?;
        let spans = if others.is_empty() { Vec::new() } else { sequences.spans(input_rows) };
        let of_span = |span| Ok(of_vectors.prefixes(&tokens, span, pool)?.into_iter().map(highest).collect());
        let by_sequence: Vec<Result<Vec<f32>, Error>> = spans.into_par_iter().map(of_span).collect();
        let by_sequence: Vec<Vec<f32>> = by_sequence.into_iter().collect::<Result<_, _>>()?;
        let mut pooled = (0..others.len()).map(|probe| by_sequence.iter().map(|peaks| peaks[probe]).collect());
        Ok(converted.iter().filter_map(|probe| if probe.is_some() { scanned.next() } else { pooled.next() }).collect())
    }
}
