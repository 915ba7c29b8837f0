//! One task's labels: the real ones and their controls.

use analysis::{LabelSpace, TagSets, Values};
use data::{Categories, Classes, Column, Fault, Label, Numbers, Scheme, Shuffler, Table, Tags};
use data::{control_task, listed, seen_share, stream, suggestion};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;
use results::manifest::{Permutation, TypeRole};
use results::tables::{LabelKind, Target};
use serde::{Deserialize, Serialize};

use super::edition::classes_in;
use super::output_array::{Examples, OutputArray};
use super::trees::TreeTask;
use super::{Fold, multilabel, sides, type_role};
use crate::settings::{self, Cell, List, Permute, TargetKind};
use crate::{Error, Study};

/// A task of more columns than this is named after its first and last.
const NAMED_COLUMNS: usize = 3;

#[derive(Deserialize, Serialize)]
pub(crate) struct LabelSet {
    pub kind: LabelKind,
    pub seed: u64,
    /// There is a label for each row. A store keeps them apart, as it does `Task::table`.
    #[serde(skip)]
    pub labels: Vec<Label>,
}

#[derive(Deserialize, Serialize)]
pub(crate) struct Task {
    pub name: String,
    pub columns: Vec<String>,
    /// Other targets have no classes.
    pub classes: Vec<String>,
    /// The labels of a multilabel task, each of which a row has or lacks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    /// The values that labels stand for, row after row; empty for classes.
    #[serde(skip)]
    pub table: Vec<f64>,
    /// If an array gives its values, this is the place of its `[[task]]`, and it has no `table`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub array_of: Option<usize>,
    pub space: LabelSpace,
    /// The real labels, then control tasks, then permutations.
    pub label_sets: Vec<LabelSet>,
    /// For each fold, the share of test rows whose type occurs in training. Empty without control tasks.
    pub seen_shares: Vec<f64>,
    pub permutation: Option<Permutation>,
    /// The plans of earlier releases lack it.
    #[serde(default)]
    pub type_role: Option<TypeRole>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tree: Option<TreeTask>,
}

/// A task's columns, read before there is a split.
pub(super) struct Draft<'a> {
    settings: &'a settings::Task,
    name: String,
    columns: Vec<String>,
    classes: Vec<String>,
    table: Vec<f64>,
    labels: Vec<Label>,
    tags: Option<DraftTags>,
    pub array: Option<OutputArray>,
}

/// What a multilabel task has read.
struct DraftTags {
    names: Vec<String>,
    sets: TagSets,
    /// Each row's rarest tag, which stands for its class in a drawn split.
    rarest: Vec<Label>,
}

/// What all tasks share.
pub(super) struct Shared<'a> {
    pub table: &'a Table,
    pub groups: &'a Categories,
    pub folds: &'a [Fold],
}

/// Each `[[task]]` makes a task of each column that it names, but a list of values is one task, as are multilabel columns.
pub(super) fn read<'a>(
    study: &'a Study,
    examples: Examples,
    notices: &mut Vec<String>,
) -> Result<Vec<Draft<'a>>, Error> {
    let table = examples.table;
    let mut wanted: Vec<(&settings::Task, String, Vec<Column>)> = Vec::new();
    for task in &study.settings.task {
        if task.outputs.is_some() {
            wanted.push((task, task.name.as_ref().unwrap_or(&task.label[0]).clone(), Vec::new()));
            continue;
        }
        let columns = task.label.iter().map(|pattern| table.matching(pattern)).collect::<Result<Vec<_>, _>>()?.concat();
        let is_joint = task.target == TargetKind::Multilabel
            || (task.target == TargetKind::Values && matches!(task.label, List::Many(_)));
        let parts: Vec<&[Column]> = columns.chunks(if is_joint { columns.len() } else { 1 }).collect();
        for part in &parts {
            let names: Vec<&str> = part.iter().map(|column| column.name()).collect();
            let part_name = if names.len() > NAMED_COLUMNS {
                format!("{}..{}", names[0], names[names.len() - 1])
            } else {
                names.join("+")
            };
            let name = task.name.as_ref().map_or(part_name.clone(), |name| {
                if parts.len() > 1 { format!("{name}/{part_name}") } else { name.clone() }
            });
            wanted.push((task, name, part.to_vec()));
        }
    }
    study.require_distinct("task", wanted.iter().map(|(_, name, _)| name))?;
    if study.settings.output.assignments && wanted.iter().any(|(_, name, _)| name == "split") {
        return Err(
            study.error("task.name", "\"split\" is taken by a column of assignments.csv; give the task a `name`")
        );
    }

    let missing = &study.settings.data.missing.0;
    let draft = |(settings, name, columns): (&'a settings::Task, String, Vec<Column>)| {
        if let Some(path) = &settings.outputs {
            let mut notices = Vec::new();
            let array = OutputArray::read(study, settings, path, examples, &mut notices)?;
            return Ok((Draft::of_array(settings, name, array), notices));
        }
        let mut tags = None;
        let (classes, table, labels, notices) = match settings.target {
            TargetKind::Classes if !multilabel::has_lists(study, columns[0]) => {
                let read = read_classes(study, settings, columns[0])?;
                (read.names, Vec::new(), read.labels, read.notices)
            }
            TargetKind::Classes | TargetKind::Multilabel => {
                let Tags { names, sets, labels, mut notices } = multilabel::read(study, settings, &columns)?;
                if settings.target == TargetKind::Classes {
                    notices.push(format!(
                        "column {:?} holds lists, so each item is a label and the main score is auprc. \
                         Set target = \"multilabel\" to confirm it",
                        columns[0].name()
                    ));
                }
                let sets = TagSets { count: names.len(), balance: settings.balance, sets };
                tags = Some(DraftTags { names, rarest: multilabel::rarest_tags(&sets, &labels), sets });
                (Vec::new(), Vec::new(), labels, notices)
            }
            TargetKind::Values => {
                Numbers::read(&columns, missing).map(|read| (Vec::new(), read.table, read.labels, read.notices))?
            }
            TargetKind::Tree => {
                columns[0].heads(missing).map(|read| (Vec::new(), Vec::new(), read.labels, read.notices))?
            }
        };
        let columns = columns.iter().map(|column| column.name().into()).collect();
        Ok((Draft { settings, name, columns, classes, table, labels, tags, array: None }, notices))
    };
    // Collected whole first, so that the error is the first task's whichever thread is quicker.
    let drafts: Vec<Result<_, Error>> = wanted.into_par_iter().map(draft).collect();
    let (drafts, found): (Vec<_>, Vec<_>) = drafts.into_iter().collect::<Result<_, _>>()?;
    notices.extend(found.concat());
    Ok(drafts)
}

/// Reads the classes with the `positive` one second, which is the class that a lone logit stands for everywhere.
fn read_classes(study: &Study, settings: &settings::Task, column: Column) -> Result<Classes, Error> {
    let mut classes = classes_in(study, column)?;
    classes.notices.extend(Tags::joined_among(&classes.names).map(|class| {
        let name = column.name();
        format!(
            "in column {name:?}, {class:?} is taken as one class. If it is several labels, set target = \"multilabel\""
        )
    }));
    if let Some(Cell(positive)) = &settings.positive
        && !classes.put_second(positive)
    {
        let (name, known) = (column.name(), &classes.names);
        let cause = match known.len() {
            2 => format!("column {name:?} has no class {positive:?}; {}", suggestion(positive, known)),
            count => format!("applies to two classes, but column {name:?} has {count}: {}", listed(known)),
        };
        return Err(study.error("task.positive", cause));
    }
    Ok(classes)
}

impl<'a> Draft<'a> {
    fn of_array(settings: &'a settings::Task, name: String, array: OutputArray) -> Self {
        Self {
            settings,
            name,
            columns: (0..array.width()).map(|output| format!("{}_{output}", settings.label[0])).collect(),
            classes: Vec::new(),
            table: Vec::new(),
            labels: Vec::new(),
            tags: None,
            array: Some(array),
        }
    }

    /// Its labels if they are classes, or each row's rarest tag.
    pub fn class_labels(&self) -> Option<&[Label]> {
        let classes = (self.settings.target == TargetKind::Classes).then_some(&self.labels[..]);
        self.tags.as_ref().map(|tags| &tags.rarest[..]).or(classes)
    }
}

pub(super) fn complete(study: &Study, drafts: Vec<Draft>, shared: &Shared) -> Result<Vec<Task>, Error> {
    let tasks: Vec<_> = drafts.into_par_iter().map(|draft| Task::new(study, draft, shared)).collect();
    tasks.into_iter().collect()
}

impl Task {
    fn new(study: &Study, draft: Draft, shared: &Shared) -> Result<Self, Error> {
        let Draft { settings, name, columns, classes, table, labels, tags, array } = draft;
        let array_of = study.settings.task.iter().position(|task| std::ptr::eq(task, settings) && array.is_some());
        let (of_array, values) = array.map(|array| array.fitted(shared.folds)).transpose()?.unzip();
        let labels = of_array.unwrap_or(labels);
        let (tags, sets) = tags.map(|tags| (tags.names, tags.sets)).unzip();
        let mut tree = None;
        let space = match (sets, settings.target) {
            (_, TargetKind::Tree) => {
                let task = TreeTask::new(study, &settings.ignore, shared.table, &shared.folds[0], &labels)?;
                LabelSpace::Trees(tree.insert(task).trees(shared.table)?)
            }
            (Some(sets), _) => LabelSpace::Tags(sets),
            (None, TargetKind::Classes | TargetKind::Multilabel) => {
                LabelSpace::Classes { count: classes.len(), balance: settings.balance }
            }
            (None, TargetKind::Values) => {
                let training: Vec<u32> = shared.folds[0].train.iter().filter_map(|&row| labels[row]).collect();
                LabelSpace::Values(values.unwrap_or_else(|| Values::new(&table, columns.len(), &training)))
            }
        };
        let label_sets = vec![LabelSet { kind: LabelKind::Real, seed: 0, labels }];
        let mut task = Self {
            name,
            columns,
            classes,
            tags: tags.unwrap_or_default(),
            table,
            array_of,
            space,
            label_sets,
            seen_shares: Vec::new(),
            permutation: None,
            type_role: None,
            tree,
        };
        shared.folds.iter().try_for_each(|fold| task.check(fold)).map_err(|fault| shared.table.error(fault))?;
        if let Some(metric) = study.settings.criterion().filter(|metric| !task.space.metrics().contains(metric)) {
            let known: Vec<_> = task.space.metrics().iter().map(|metric| metric.name()).collect();
            let cause = format!(
                "{:?} is not defined for task {:?}, which has \"loss\" and {}",
                metric.name(),
                task.name,
                listed(&known)
            );
            return Err(study.error("evaluate.select", cause));
        }
        if let Some(column) = &settings.type_column {
            task.add_control_tasks(study, &Categories::types(shared.table.column(column)?), shared.folds);
        }
        if study.settings.controls.permutations() > 0 {
            task.add_permutations(study, shared)?;
        }
        Ok(task)
    }

    fn check(&self, fold: &Fold) -> Result<(), Fault> {
        if self.array_of.is_some() {
            // An array's values were checked as they were read.
        } else if let LabelSpace::Values(values) = &self.space {
            let training: Vec<usize> =
                self.labelled(&fold.train).map(|(_, label)| label as usize * self.columns.len()).collect();
            let varies =
                |column: usize| training.iter().any(|row| self.table[row + column] != self.table[training[0] + column]);
            if let Some(column) =
                (0..self.columns.len()).find(|&column| !(varies(column) && values.scales[column].powi(2).is_normal()))
            {
                return Err(Fault::ConstantValues(self.columns[column].clone()));
            }
        } else if self.tree.is_some() {
            self.labelled(&fold.train).next().ok_or_else(|| Fault::NoTrainingTrees(self.columns[0].clone()))?;
        } else if self.has_tags() {
            if self.constant_tags(&fold.train).len() == self.tags.len() {
                return Err(Fault::ConstantTags(self.columns[0].clone()));
            }
        } else if let trained @ ([] | [_]) = &self.classes_where(&fold.train, |count| count > 0)[..] {
            let found = if trained.is_empty() { "none".into() } else { format!("only {}", listed(trained)) };
            return Err(Fault::TooFewClasses { column: self.columns[0].clone(), found });
        }
        self.labelled(&fold.val).next().map(drop).ok_or_else(|| Fault::NoValidationLabels(self.columns[0].clone()))
    }

    pub fn real(&self) -> &[Label] {
        &self.label_sets[0].labels
    }

    /// The rows among `rows` that have a label, each with its label.
    pub fn labelled<'a>(&'a self, rows: &'a [usize]) -> impl Iterator<Item = (usize, u32)> + 'a {
        rows.iter().filter_map(|&row| Some((row, self.real()[row]?)))
    }

    pub fn has_classes(&self) -> bool {
        matches!(self.space, LabelSpace::Classes { .. })
    }

    pub fn values(&self) -> Option<&Values> {
        if let LabelSpace::Values(values) = &self.space { Some(values) } else { None }
    }

    pub fn has_values(&self) -> bool {
        matches!(self.space, LabelSpace::Values(_))
    }

    /// Whether it is multilabel.
    pub fn has_tags(&self) -> bool {
        matches!(self.space, LabelSpace::Tags(_))
    }

    pub fn target(&self) -> Target {
        match self.space {
            LabelSpace::Classes { .. } => Target::Classes,
            LabelSpace::Values(_) => Target::Values,
            LabelSpace::Tags(_) => Target::Multilabel,
            LabelSpace::Trees(_) => Target::Tree,
        }
    }

    /// Its classes, its tags, or its columns of values.
    pub fn output_names(&self) -> &[String] {
        [&self.classes, &self.tags].into_iter().find(|names| !names.is_empty()).unwrap_or(&self.columns)
    }

    /// The class that two-class metrics and directions are about. It is the second.
    pub fn positive(&self) -> Option<&String> {
        if let [_, positive] = &self.classes[..] { Some(positive) } else { None }
    }

    /// What selectivity is measured against: control tasks if there are any, else permutations.
    pub fn control_kind(&self) -> Option<LabelKind> {
        self.label_sets.get(1).map(|set| set.kind)
    }

    /// The places of the label sets of one kind.
    pub fn sets_of(&self, kind: Option<LabelKind>) -> impl Iterator<Item = usize> + Clone {
        (0..self.label_sets.len()).filter(move |&set| Some(self.label_sets[set].kind) == kind)
    }

    /// How many of `rows` each class has.
    pub fn class_counts(&self, rows: &[usize]) -> Vec<usize> {
        let mut counts = vec![0; self.classes.len()];
        self.labelled(rows).filter(|_| self.has_classes()).for_each(|(_, class)| counts[class as usize] += 1);
        counts
    }

    /// The classes whose number of `rows` passes `test`.
    pub fn classes_where(&self, rows: &[usize], test: impl Fn(usize) -> bool) -> Vec<&String> {
        self.classes
            .iter()
            .zip(self.class_counts(rows))
            .filter(|&(_, count)| test(count))
            .map(|(name, _)| name)
            .collect()
    }

    pub fn has_every_class(&self, rows: &[usize]) -> bool {
        self.classes_where(rows, |count| count == 0).is_empty()
    }

    fn add_control_tasks(&mut self, study: &Study, types: &Categories, folds: &[Fold]) {
        let draw = |seed| {
            let mut random = stream(study.settings.seed, "control task", &self.name, seed);
            LabelSet {
                kind: LabelKind::Control,
                seed,
                labels: control_task(self.real(), types, &folds[0].train, &mut random),
            }
        };
        let sets: Vec<_> = (0..study.settings.controls.tasks).into_par_iter().map(draw).collect();
        let folds = folds.iter().filter(|_| !sets.is_empty());
        let fitted = |fold: &Fold| fold.fitted_rows(study.settings.evaluate.final_fit);
        self.seen_shares = folds.map(|fold| seen_share(self.real(), types, &fitted(fold), &fold.test)).collect();
        self.type_role = type_role::of(&self.space, self.real(), &self.seen_shares, types);
        self.label_sets.extend(sets);
    }

    fn add_permutations(&mut self, study: &Study, shared: &Shared) -> Result<(), Error> {
        let (real, Shared { groups, folds, .. }) = (self.real(), shared);
        let repeats = Vec::from_iter(folds.chunks(folds.len() / study.settings.data.split.repeats()));
        if let LabelSpace::Trees(trees) = &self.space {
            let sets = self.permutations(study, |random| trees.shuffled(real, random));
            self.keep_permutations(sets, Scheme::Within, groups, (repeats.len() > 1).then_some(repeats.len()));
            return Ok(());
        }
        let sides = &sides::of(repeats[0]);
        let scheme = match study.settings.controls.permute {
            Permute::Auto => match Shuffler::best_scheme(real, groups, sides) {
                Scheme::Rotate if study.is_first_edition() => Scheme::Within,
                Scheme::Matched if study.is_first_edition() => Scheme::Rows,
                scheme => scheme,
            },
            Permute::Rotate => Scheme::Rotate,
            Permute::Matched => Scheme::Matched,
            Permute::Rows => Scheme::Rows,
            Permute::Within => Scheme::Within,
            Permute::Groups => Scheme::Groups,
        };
        let refuse = |cause| study.error("controls.permute", format!("in task {:?}, {cause}", self.name));
        let shuffler = Shuffler::new(scheme, real, groups, sides)
            .ok_or_else(|| refuse("a group has several labels, so groups cannot exchange theirs; use \"auto\""))?;
        if shuffler.expected_changes() == 0.0 {
            return Err(refuse(match scheme {
                Scheme::Matched => "no groups of one size have several labels, so nothing changes; use \"auto\"",
                Scheme::Within | Scheme::Rotate => {
                    "no group has several labels, so moving them within groups changes nothing; use \"auto\""
                }
                _ => "no fold has several labels, so shuffling within folds changes nothing; use fewer folds",
            }));
        }
        let (shuffler, kept) =
            sides::keep_further(shuffler, &repeats, |sides| Shuffler::new(scheme, real, groups, sides));
        let sets = self.permutations(study, |random| shuffler.draw(random));
        self.keep_permutations(sets, scheme, groups, (repeats.len() > 1).then_some(kept));
        Ok(())
    }

    fn permutations(&self, study: &Study, shuffle: impl Fn(&mut ChaCha8Rng) -> Vec<Label> + Sync) -> Vec<LabelSet> {
        let draw = |seed| {
            let labels = shuffle(&mut stream(study.settings.seed, "permutation", &self.name, seed));
            LabelSet { kind: LabelKind::Permuted, seed, labels }
        };
        (0..study.settings.controls.permutations()).into_par_iter().map(draw).collect()
    }

    /// Labels keep their sides of the split in so many `repeats`, if it has several.
    fn keep_permutations(&mut self, sets: Vec<LabelSet>, scheme: Scheme, groups: &Categories, repeats: Option<usize>) {
        let real = self.real();
        let changed = sets.iter().flat_map(|set| set.labels.iter().zip(real)).filter(|(new, old)| new != old).count();
        let labelled = real.iter().flatten().count();
        let labelled_groups = groups.of_labelled(real);
        self.permutation = Some(Permutation {
            scheme,
            share_changed: changed as f64 / (sets.len() * labelled) as f64,
            respects_groups: scheme != Scheme::Rows || labelled_groups.count == labelled,
            repeats,
        });
        self.label_sets.extend(sets);
    }
}
