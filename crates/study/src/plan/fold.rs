//! Which rows train, validate and test, and the subsets of the training rows that effort is measured on.

use analysis::MIN_GROUPS;
use data::{Categories, Dealer, Fault, GroupOrder, InputError, Label, Part, Shares, Split, Table, stream};
use rand::Rng;
use serde::{Deserialize, Serialize};

use super::edition::classes_in;
use crate::settings::{Curves, Draw, Mdl, Settings, SplitSource, TestMode};
use crate::{Error, Study};

/// The share of the training rows that validates, where the split does not say.
const VALIDATION_SHARE: f64 = 0.15;
/// The default split tests on the first of these shares that has enough groups for an interval, if its own has too few.
const LARGER_TEST_SHARES: [f64; 4] = [0.2, 0.25, 0.3, 0.35];
/// A default curve has up to this many sizes, each a third of the next, and none below the smallest.
const DEFAULT_SIZES: u32 = 5;
const SMALLEST_DEFAULT_SIZE: usize = 16;

#[derive(Deserialize, Serialize)]
pub(crate) struct Fold {
    pub split: Split,
    pub train: Vec<usize>,
    pub val: Vec<usize>,
    pub test: Vec<usize>,
    /// The subsets of the curves come first, by size and then repeat; then those of the code, the smallest first.
    pub subsets: Vec<Subset>,
    /// The rows that the online code sends without a probe.
    pub first_block: Vec<usize>,
}

/// Some training rows to fit everything on again.
#[derive(Deserialize, Serialize)]
pub(crate) struct Subset {
    pub rows: Vec<usize>,
    pub purpose: Purpose,
}

#[derive(Deserialize, Serialize)]
pub(crate) enum Purpose {
    Curve {
        size: usize,
        repeat: u64,
    },
    /// The probes of this fit send the next block of the online code.
    Code {
        next: Vec<usize>,
    },
}

impl Fold {
    pub fn rows(&self, part: Part) -> &[usize] {
        [&self.train, &self.val, &self.test][part as usize]
    }

    /// The training rows, and `with_validation` those rows too, in rising order.
    pub fn fitted_rows(&self, with_validation: bool) -> Vec<usize> {
        let mut rows = [&self.train[..], if with_validation { &self.val } else { &[] }].concat();
        rows.sort();
        rows
    }

    /// The fold as a final fit has it. Its validation rows are training rows too, so they show only if a fit diverges.
    pub fn for_final_fit(&self) -> Self {
        Self {
            split: self.split.clone(),
            train: self.fitted_rows(true),
            val: self.val.clone(),
            test: self.test.clone(),
            subsets: Vec::new(),
            first_block: Vec::new(),
        }
    }

    /// Whether a task is fitted on `subset`. Values have no code, and a curve ends at the fits to all training rows.
    pub fn refits(&self, subset: &Subset, has_classes: bool) -> bool {
        subset.rows.len() < self.train.len() && (has_classes || matches!(subset.purpose, Purpose::Curve { .. }))
    }

    fn add_curves(&mut self, study: &Study, curves: &Curves, groups: &Categories) -> Result<(), Error> {
        let rows = self.train.len();
        let thirds = (0..DEFAULT_SIZES)
            .map(|power| rows / 3usize.pow(power))
            .filter(|&size| size >= SMALLEST_DEFAULT_SIZE.min(rows));
        let mut sizes = curves.sizes.as_ref().map_or_else(|| thirds.collect(), |sizes| sizes.to_vec());
        sizes.sort_unstable();
        if let Some(size) = sizes.last().filter(|&&size| size > rows) {
            return Err(study.error("curves.sizes", format!("has {size}, but there are only {rows} training rows")));
        }
        let order =
            |repeat| GroupOrder::new(&self.train, groups, &mut stream(study.settings.seed, "curve", "", repeat));
        let orders: Vec<GroupOrder> = (0..curves.repeats).map(order).collect();
        for size in sizes {
            self.subsets.extend((0..).zip(&orders).map(|(repeat, order)| Subset {
                rows: order.between(0, order.cut_near(size as f64)),
                purpose: Purpose::Curve { size, repeat },
            }));
        }
        Ok(())
    }

    fn add_code(&mut self, seed: u64, mdl: &Mdl, groups: &Categories) {
        let order = GroupOrder::new(&self.train, groups, &mut stream(seed, "code", "", 0));
        let mut cuts: Vec<usize> =
            mdl.fractions.iter().chain(&[1.0]).map(|share| order.cut_near(share * self.train.len() as f64)).collect();
        cuts.sort_unstable();
        cuts.dedup();
        self.first_block = order.between(0, cuts[0]);
        self.subsets.extend(cuts.windows(2).map(|cuts| Subset {
            rows: order.between(0, cuts[0]),
            purpose: Purpose::Code { next: order.between(cuts[0], cuts[1]) },
        }));
    }
}

/// `tasks` have their labels, if those are classes. The first's stratify a drawn split, unless `stratify` is set.
///
/// The flag says whether validation rows were drawn from the training side of a given split.
pub(super) fn plan(
    study: &Study,
    table: &Table,
    groups: &Categories,
    tasks: &[Option<&[Label]>],
    notices: &mut Vec<String>,
) -> Result<(Vec<Fold>, bool), Error> {
    let settings = &study.settings;
    let classes: Vec<_> = tasks.iter().copied().flatten().collect();
    let strata = match &settings.data.stratify {
        Some(column) => Some(Categories::of(classes_in(study, table.column(column)?)?.labels)),
        None if study.is_first_edition() && tasks.len() > 1 => None,
        None => tasks[0].map(Categories::of),
    };
    let dealer = || Dealer::new(groups, strata.as_ref(), &classes);
    let in_table = |fault| table.error(fault);
    let mut has_drawn_validation = false;
    let splits = match &settings.data.split {
        SplitSource::Column(column) => {
            let mut split = given_split(settings, table, column, groups)?;
            if !split.parts.contains(&Part::Val) {
                let shares = Shares { train: 1.0 - VALIDATION_SHARE, val: VALIDATION_SHARE, test: 0.0 };
                split
                    .deal_training_groups(&dealer(), shares, &mut stream(settings.seed, "split", "", 0))
                    .map_err(in_table)?;
                has_drawn_validation = true;
                let drawn = split.rows(Part::Val).len();
                notices.push(format!(
                    "column {column:?} has no validation rows, so {drawn} were drawn from its training groups"
                ));
            }
            vec![split]
        }
        SplitSource::Drawn(draw) | SplitSource::Repeated { each: draw, .. } => {
            // Permutations keep the classes of each fold, but not of its validation rows. Stratifying those by class
            // would favour the real labels, and so lower their p-value. Earlier editions did so.
            let has_label = tasks[0].map(|labels| Categories::of(labels.iter().map(Option::is_some)));
            let inner = if study.edition >= 2 { dealer().stratified_by(has_label.as_ref()) } else { dealer() };
            drawn_splits(study, [&dealer(), &inner], groups, *draw).map_err(in_table)?
        }
    };
    let fold = |split: Split| {
        let [train, val, test] = Part::ALL.map(|part| split.rows(part));
        let mut fold = Fold { split, train, val, test, subsets: Vec::new(), first_block: Vec::new() };
        settings.curves.iter().try_for_each(|curves| fold.add_curves(study, curves, groups))?;
        if let Some(mdl) = &settings.mdl {
            fold.add_code(settings.seed, mdl, groups);
        }
        Ok(fold)
    };
    Ok((splits.into_iter().map(fold).collect::<Result<_, Error>>()?, has_drawn_validation))
}

/// Every fold of every repeat. The first repeat tests on the rows that the study would without the others.
///
/// The `inner` dealer draws the validation rows of folds.
fn drawn_splits(
    study: &Study,
    [dealer, inner]: [&Dealer; 2],
    groups: &Categories,
    draw: Draw,
) -> Result<Vec<Split>, Fault> {
    let Settings { seed, data, .. } = &study.settings;
    let further = (1..data.split.repeats() as u64).map(|repeat| stream(*seed, "repeat", "", repeat).next_u64());
    let mut splits = Vec::new();
    for seed in [*seed].into_iter().chain(further) {
        match draw {
            Draw::Shares(shares) => splits.push(drawn_split(study, dealer, groups, shares, seed)?),
            Draw::Folds { folds } => splits.extend(Split::folds(dealer, inner, folds, VALIDATION_SHARE, seed)?),
        }
    }
    Ok(splits)
}

fn drawn_split(study: &Study, dealer: &Dealer, groups: &Categories, shares: Shares, seed: u64) -> Result<Split, Fault> {
    let draw = |shares| Split::draw(dealer, shares, seed);
    let has_intervals =
        |split: &Split| Categories::of(split.rows(Part::Test).iter().map(|&row| groups.codes[row])).count >= MIN_GROUPS;
    let split = draw(shares)?;
    if shares != Shares::default() || study.is_first_edition() || has_intervals(&split) {
        return Ok(split);
    }
    let larger = LARGER_TEST_SHARES.map(|test| Shares { train: 1.0 - shares.val - test, test, ..shares });
    Ok(larger.into_iter().flat_map(draw).find(has_intervals).unwrap_or(split))
}

fn given_split(settings: &Settings, table: &Table, column: &str, groups: &Categories) -> Result<Split, InputError> {
    let group_names = settings.data.group.as_ref().map(|name| table.column(name)).transpose()?;
    let split = Split::read(table.column(column)?, group_names.map(|names| (names, groups)))?;
    if settings.evaluate.test != TestMode::None && !split.parts.contains(&Part::Test) {
        let advice = "; to run without them, set test = \"none\" under [evaluate]";
        return Err(table.error(Fault::EmptyPart { column: column.into(), part: "test", advice }));
    }
    Ok(split)
}
