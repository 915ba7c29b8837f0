//! How hard a property is to read: every probe again on subsets of the training rows, each subset a stack of its own.

use analysis::OnlineCode;
use kernels::Status;
use serde::{Deserialize, Serialize};
use train::Workspace;

use super::outcome::{Fitted, Merit, choose};
use super::scoring::{Candidate, Scorer};
use super::{Batch, Fits, OnFit, Unit, statuses};
use crate::Error;
use crate::plan::{Fold, Pairing, Purpose, Subset};

/// One size and repeat of a learning curve, at the setting that validation prefers for the real labels.
#[derive(Deserialize, Serialize)]
pub(crate) struct CurvePoint {
    pub size: usize,
    pub repeat: u64,
    /// The subset's rows that have a label.
    pub rows: usize,
    pub setting: usize,
    /// One for each label set.
    pub sets: Vec<(Option<Merit>, Status)>,
}

/// One label set's online code.
#[derive(Deserialize, Serialize)]
pub(crate) struct Code {
    /// One for each seed.
    pub seeds: Vec<OnlineCode>,
    /// The setting that validation chose for each block after the first.
    pub choices: Vec<usize>,
    pub is_finished: bool,
}

pub(super) fn measure(batch: &Batch, workspace: Workspace, units: &mut [Unit], on_fit: OnFit) -> Result<(), Error> {
    let (plan, fold) = (batch.crew.plan, &batch.crew.plan.folds[batch.fold]);
    if plan.settings.mdl.is_some() {
        for unit in units.iter_mut() {
            unit.blocks
                .iter_mut()
                .zip(plan.pairings())
                .for_each(|(block, pairing)| block.codes = begin_codes(pairing, fold));
        }
    }
    for subset in &fold.subsets {
        let (places, pairings): (Vec<usize>, Vec<Pairing>) =
            plan.pairings().enumerate().filter(|(_, pairing)| fold.refits(subset, pairing.task)).unzip();
        if places.is_empty() {
            for unit in units.iter_mut() {
                for (block, pairing) in unit.blocks.iter_mut().zip(plan.pairings()) {
                    block.curve.extend(curve_point(pairing, subset, &block.sets));
                }
            }
            continue;
        }
        for (place, (unit, fits)) in
            units.iter_mut().zip(batch.fit(workspace, &pairings, &subset.rows, Vec::new(), on_fit)?).enumerate()
        {
            let scorer = batch.scorer(workspace, place);
            let validated = scorer.validate(&pairings, &fits)?;
            unit.statuses.extend(statuses(&fits));
            for ((&block, &pairing), sets) in places.iter().zip(&pairings).zip(&validated) {
                unit.blocks[block].curve.extend(curve_point(pairing, subset, sets));
            }
            if let Purpose::Code { next } = &subset.purpose {
                let codes = unit.blocks.iter_mut().flat_map(|block| &mut block.codes);
                send_block(&scorer, next, &pairings, &fits, &validated, codes.collect())?;
            }
        }
    }
    Ok(())
}

fn curve_point(pairing: Pairing, subset: &Subset, sets: &[Fitted]) -> Option<CurvePoint> {
    let (Purpose::Curve { size, repeat }, setting) = (&subset.purpose, sets[0].chosen) else { return None };
    let sets = sets.iter().map(|fitted| (fitted.merit(setting), fitted.status(setting))).collect();
    Some(CurvePoint { size: *size, repeat: *repeat, rows: pairing.task.labelled(&subset.rows).count(), setting, sets })
}

fn begin_codes(pairing: Pairing, fold: &Fold) -> Vec<Code> {
    let begin = |set: &crate::plan::LabelSet| {
        let first: Vec<u32> = fold.first_block.iter().filter_map(|&row| set.labels[row]).collect();
        let seeds = vec![OnlineCode::new(pairing.task.classes.len(), &first); pairing.grid.seeds];
        Code { seeds, choices: Vec::new(), is_finished: true }
    };
    pairing.task.label_sets.iter().filter(|_| pairing.task.has_classes()).map(begin).collect()
}

/// A code is a sum of losses, so each label set takes the setting with its own lowest validation loss.
fn send_block(
    scorer: &Scorer,
    rows: &[usize],
    pairings: &[Pairing],
    fits: &Fits,
    validated: &[Vec<Fitted>],
    mut codes: Vec<&mut Code>,
) -> Result<(), Error> {
    let mut candidates = Vec::new();
    for ((&pairing, fits), sets) in pairings.iter().zip(fits).zip(validated) {
        for (set, fitted) in sets.iter().enumerate() {
            let (setting, code) =
                (choose(fitted.merits().map(|merit| merit.map(Merit::by_loss))), &mut codes[candidates.len()]);
            code.choices.push(setting);
            code.is_finished &= fitted.status(setting).is_finished();
            candidates.push(Candidate::new(pairing, fits, set, setting));
        }
    }
    let blocks = scorer.apply(&candidates, rows, |index, predictions| codes[index].seeds[0].cost(&predictions))?;
    for (code, seeds) in codes.iter_mut().zip(blocks) {
        code.seeds.iter_mut().zip(seeds).for_each(|(code, block)| code.add(&block));
    }
    Ok(())
}
