//! One task's labels: the real ones and their controls.

use data::{Categories, Classes, Fault, Label, Part, Scheme, Shuffler, Split, Table};
use data::{control_ceiling, control_task, listed, stream};
use rayon::prelude::*;
use serde::Serialize;

use crate::settings::{self, Permute};
use crate::{Error, Study};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum LabelKind {
    Real,
    Control,
    Permuted,
}

impl LabelKind {
    pub fn name(self) -> &'static str {
        ["real", "control", "permuted"][self as usize]
    }
}

pub(crate) struct LabelSet {
    pub kind: LabelKind,
    pub seed: u64,
    /// One for each input row.
    pub labels: Vec<Label>,
}

#[derive(Clone, Copy, Serialize)]
pub(crate) struct Permutation {
    pub scheme: Scheme,
    /// The share of labels that a permutation changed, averaged over the permutations.
    pub share_changed: f64,
    /// False if rows were shuffled across groups, which makes chance look narrower than it is.
    pub respects_groups: bool,
}

pub(crate) struct Task {
    pub name: String,
    pub classes: Vec<String>,
    pub balance: bool,
    /// The real labels, then control tasks, then permutations.
    pub label_sets: Vec<LabelSet>,
    pub control_ceiling: Option<f64>,
    pub permutation: Option<Permutation>,
}

/// What all tasks share.
pub(crate) struct Rows<'a> {
    pub table: &'a Table,
    pub groups: &'a Categories,
    pub split: &'a Split,
}

impl Task {
    pub fn new(study: &Study, settings: &settings::Task, classes: Classes, rows: &Rows) -> Result<Self, Error> {
        let mut task = Self {
            name: settings.name.clone(),
            classes: classes.names,
            balance: settings.balance,
            label_sets: vec![LabelSet { kind: LabelKind::Real, seed: 0, labels: classes.labels }],
            control_ceiling: None,
            permutation: None,
        };
        let trained = task.classes_where(rows.split, Part::Train, |count| count > 0);
        if trained.len() < 2 {
            let found = if trained.is_empty() { "none".into() } else { format!("only {}", listed(&trained)) };
            return Err(rows.table.error(Fault::TooFewClasses { column: settings.label.clone(), found }).into());
        }
        if task.class_counts(rows.split, Part::Val).iter().all(|&count| count == 0) {
            return Err(rows.table.error(Fault::NoValidationLabels(settings.label.clone())).into());
        }
        if let Some(column) = &settings.type_column {
            task.add_control_tasks(study, &Categories::types(rows.table.column(column)?), rows.split);
        }
        if study.settings.controls.permutations > 0 {
            task.add_permutations(study, rows)?;
        }
        Ok(task)
    }

    pub fn real(&self) -> &[Label] {
        &self.label_sets[0].labels
    }

    /// What selectivity is measured against: control tasks if there are any, else permutations.
    pub fn control_kind(&self) -> Option<LabelKind> {
        self.label_sets.get(1).map(|set| set.kind)
    }

    /// How many rows of each class lie on one side of the split.
    pub fn class_counts(&self, split: &Split, part: Part) -> Vec<usize> {
        let mut counts = vec![0; self.classes.len()];
        split
            .rows(part)
            .into_iter()
            .filter_map(|row| self.real()[row])
            .for_each(|class| counts[usize::from(class)] += 1);
        counts
    }

    /// The classes whose number of rows on one side passes `test`.
    pub fn classes_where(&self, split: &Split, part: Part, test: impl Fn(usize) -> bool) -> Vec<&String> {
        let counts = self.classes.iter().zip(self.class_counts(split, part));
        counts.filter(|&(_, count)| test(count)).map(|(name, _)| name).collect()
    }

    fn add_control_tasks(&mut self, study: &Study, types: &Categories, split: &Split) {
        let draw = |seed| {
            let mut random = stream(study.settings.seed, "control task", &self.name, seed);
            LabelSet { kind: LabelKind::Control, seed, labels: control_task(self.real(), types, split, &mut random) }
        };
        let sets: Vec<_> = (0..study.settings.controls.tasks).into_par_iter().map(draw).collect();
        self.control_ceiling = control_ceiling(self.real(), types, split).filter(|_| !sets.is_empty());
        self.label_sets.extend(sets);
    }

    fn add_permutations(&mut self, study: &Study, rows: &Rows) -> Result<(), Error> {
        let (real, Rows { groups, split, .. }) = (self.real(), rows);
        let scheme = match study.settings.controls.permute {
            Permute::Auto => Shuffler::best_scheme(real, groups, split),
            Permute::Rows => Scheme::Rows,
            Permute::Within => Scheme::Within,
            Permute::Groups => Scheme::Groups,
        };
        let refuse = |cause| study.error("controls.permute", format!("in task {:?}, {cause}; use \"auto\"", self.name));
        let shuffler = Shuffler::new(scheme, real, groups, split)
            .ok_or_else(|| refuse("a group has several labels, so groups cannot exchange theirs"))?;
        if shuffler.expected_changes() == 0.0 {
            return Err(refuse("no group has several labels, so shuffling within groups changes nothing"));
        }
        let draw = |seed| {
            let labels = shuffler.draw(&mut stream(study.settings.seed, "permutation", &self.name, seed));
            LabelSet { kind: LabelKind::Permuted, seed, labels }
        };
        let sets: Vec<_> = (0..study.settings.controls.permutations).into_par_iter().map(draw).collect();
        let changed = sets.iter().flat_map(|set| set.labels.iter().zip(real)).filter(|(new, old)| new != old).count();
        let labelled = real.iter().flatten().count();
        let labelled_groups =
            Categories::of(real.iter().zip(&groups.codes).filter_map(|(label, group)| label.map(|_| group)));
        self.permutation = Some(Permutation {
            scheme,
            share_changed: changed as f64 / (sets.len() * labelled) as f64,
            respects_groups: scheme != Scheme::Rows || labelled_groups.count == labelled,
        });
        self.label_sets.extend(sets);
        Ok(())
    }
}
