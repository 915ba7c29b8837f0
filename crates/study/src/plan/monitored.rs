//! The rows that a monitor takes its thresholds from and is judged on.

use std::collections::{BTreeMap, HashSet};

use data::{Label, Reading};

use super::replies::Replies;
use super::{Fold, Plan, Transfer};
use crate::making::Making;

/// Some labelled rows of the study or of a transfer set, for one task.
pub(crate) struct MonitoredRows<'a> {
    pub rows: Vec<usize>,
    /// This and the following have an entry for every row of the study or the set, unless they are empty.
    pub labels: Vec<Label>,
    pub groups: &'a [usize],
    pub lengths: &'a [usize],
    pub replies: &'a Replies,
}

/// What a stream either flags or does not: a sequence, or of single tokens a benign reply or a span of positives.
pub(crate) struct Stretch {
    /// Its places among the monitored rows.
    places: Vec<usize>,
    /// Its first row.
    pub row: usize,
    pub is_positive: bool,
}

impl Stretch {
    /// Its highest score, given the highest of each monitored row.
    pub fn peak(&self, peaks: &[f32]) -> f32 {
        highest(self.places.iter().map(|&place| peaks[place]))
    }
}

/// The highest of some logits, or NaN if one is.
pub(crate) fn highest(logits: impl IntoIterator<Item = f32>) -> f32 {
    logits.into_iter().fold(f32::NEG_INFINITY, |most, logit| if logit > most || logit.is_nan() { logit } else { most })
}

impl MonitoredRows<'_> {
    pub fn is_positive(&self, row: usize) -> bool {
        self.labels[row] == Some(1)
    }

    pub fn stretches(&self) -> Vec<Stretch> {
        let alone = |place: usize, row: usize| Stretch { places: vec![place], row, is_positive: self.is_positive(row) };
        if self.replies.is_empty() {
            return self.rows.iter().enumerate().map(|(place, &row)| alone(place, row)).collect();
        }
        // What follows a positive span may rightly score high, so its reply has no false alarms.
        let positives = (0..self.labels.len()).filter(|&row| self.is_positive(row));
        let marked: HashSet<usize> = positives.map(|row| self.replies.codes[row]).collect();
        let mut benign = BTreeMap::<usize, Stretch>::new();
        let mut spans = Vec::<Stretch>::new();
        for (place, &row) in self.rows.iter().enumerate() {
            let reply = self.replies.codes[row];
            if !marked.contains(&reply) {
                benign.entry(reply).and_modify(|reply| reply.places.push(place)).or_insert_with(|| alone(place, row));
            } else if self.is_positive(row) {
                let goes_on =
                    |span: &&mut Stretch| span.row + span.places.len() == row && self.replies.are_joined(span.row, row);
                match spans.last_mut().filter(goes_on) {
                    Some(span) => span.places.push(place),
                    None => spans.push(alone(place, row)),
                }
            }
        }
        benign.into_values().chain(spans).collect()
    }
}

impl Plan {
    /// How the study's rows were made. `reading` is that of its `[data]`.
    pub fn making<'a>(&'a self, reading: &'a Reading) -> Making<'a> {
        Making { extraction: self.extraction.as_ref(), reading }
    }

    /// The transfer set that `[monitor]` takes its thresholds from, if it names one.
    pub fn benign_set(&self) -> Option<&Transfer> {
        self.transfers.iter().find(|set| self.settings.is_benign(&set.name))
    }

    /// Whether the task at `index` gets thresholds.
    pub fn is_monitored(&self, index: usize) -> bool {
        self.settings.monitor.is_some() && self.tasks[index].positive().is_some()
    }

    /// The rows whose negatives give the thresholds of the task at `index`.
    pub fn benign_rows(&self, index: usize, fold: &Fold) -> MonitoredRows<'_> {
        match self.benign_set() {
            Some(set) => self.monitored_transfer(index, set),
            None => self.monitored_where(index, &fold.val, |label| label == 0),
        }
    }

    pub fn monitored_test(&self, index: usize, fold: &Fold) -> MonitoredRows<'_> {
        self.monitored_where(index, &fold.test, |_| true)
    }

    /// In the benign set, rows without a label count as negatives.
    pub fn monitored_transfer<'a>(&self, index: usize, set: &'a Transfer) -> MonitoredRows<'a> {
        let unlabelled = self.settings.is_benign(&set.name).then_some(0);
        let label = |row: usize| set.labels[index].as_ref().and_then(|(labels, _)| labels[row]).or(unlabelled);
        let labels: Vec<Label> = (0..set.rows.len()).map(label).collect();
        let rows = (0..labels.len()).filter(|&row| labels[row].is_some()).collect();
        MonitoredRows { rows, labels, groups: &set.groups.codes, lengths: &set.lengths, replies: &set.replies }
    }

    fn monitored_where(&self, index: usize, rows: &[usize], is_wanted: fn(u32) -> bool) -> MonitoredRows<'_> {
        let task = &self.tasks[index];
        MonitoredRows {
            rows: task.labelled(rows).filter(|&(_, label)| is_wanted(label)).map(|(row, _)| row).collect(),
            labels: task.real().to_vec(),
            groups: &self.groups.codes,
            lengths: &self.lengths,
            replies: &self.replies,
        }
    }
}
