//! The rows that few-shot episodes are fitted on. They follow from the plan, so they are drawn when they are needed.

use analysis::LabelSpace;
use data::{listed, stream};
use rand::seq::SliceRandom;
use train::Architecture;

use super::{Fold, Plan, Task, TaskProbe};
use crate::settings::Episodes;
use crate::{Error, Study};

/// An episode chooses its setting by cross-validation on its own rows, in at most so many parts.
const MOST_PARTS: usize = 5;

/// So many training rows of each class.
pub(crate) struct Episode {
    /// The rows of each class, in the order in which they were drawn.
    classes: Vec<Vec<usize>>,
}

/// One part of an episode's rows, and the others. Both have every class.
pub(crate) struct InnerSplit {
    pub train: Vec<usize>,
    pub val: Vec<usize>,
}

impl Episode {
    /// All of its rows, in rising order.
    pub fn rows(&self) -> Vec<usize> {
        self.rows_where(|_| true)
    }

    /// The splits by which `task_probe` is to choose its setting, or stop its training.
    pub fn inner_splits(&self, task_probe: TaskProbe) -> Vec<InnerSplit> {
        let parts = inner_parts(task_probe, self.classes[0].len());
        let split = |part: usize| InnerSplit {
            train: self.rows_where(|shot| shot % parts != part),
            val: self.rows_where(|shot| shot % parts == part),
        };
        (0..parts).map(split).collect()
    }

    fn rows_where(&self, is_wanted: impl Fn(usize) -> bool) -> Vec<usize> {
        let shots = self.classes.iter().flat_map(|rows| rows.iter().enumerate());
        let mut rows: Vec<usize> = shots.filter(|&(shot, _)| is_wanted(shot)).map(|(_, &row)| row).collect();
        rows.sort_unstable();
        rows
    }
}

/// There are none if nothing is to be chosen, or if a class has no row to spare.
fn inner_parts(task_probe: TaskProbe, shots: usize) -> usize {
    let settings = task_probe.listed_settings();
    let is_network = task_probe.fitted.settings[settings[0]].network_units(&task_probe.task.space).is_some();
    if shots > 1 && (settings.len() > 1 || is_network) { shots.min(MOST_PARTS) } else { 0 }
}

/// The setting of an episode that has no rows to choose by, which is the middle one.
///
/// A class then has one vote at most, so a k-NN probe takes its smallest k, and unequal votes if it lists any.
pub(crate) fn unchosen_setting(task_probe: TaskProbe) -> usize {
    let ranked = |place: usize| match task_probe.fitted.settings[place].architecture {
        Architecture::Knn(k, temperature) => Some((temperature.0.is_infinite(), k, place)),
        _ => None,
    };
    let nearest = task_probe.listed_settings().into_iter().filter_map(ranked).min();
    nearest.map_or_else(|| task_probe.middle_setting(), |(.., place)| place)
}

/// The settings that an episode of so many `shots` chooses among. Equal votes of all its rows would always tie.
pub(crate) fn episode_settings(task_probe: TaskProbe, shots: usize) -> Vec<usize> {
    let rows = shots * task_probe.task.classes.len();
    let can_decide = |&place: &usize| match task_probe.fitted.settings[place].architecture {
        Architecture::Knn(k, temperature) => temperature.0.is_finite() || k < rows,
        _ => true,
    };
    task_probe.listed_settings().into_iter().filter(can_decide).collect()
}

/// The setting of each fit that one episode of so many `shots` is expected to make at each seed.
pub(crate) fn episode_fits(task_probe: TaskProbe, shots: usize) -> Vec<usize> {
    let mut settings = episode_settings(task_probe, shots).repeat(inner_parts(task_probe, shots));
    settings.push(unchosen_setting(task_probe));
    settings
}

impl Plan {
    /// The episodes that `task` has. Only classes have any.
    pub fn episodes_of(&self, task: &Task) -> Option<&Episodes> {
        self.settings.episodes.as_ref().filter(|_| matches!(task.space, LabelSpace::Classes { .. }))
    }

    /// Draws one episode in the fold at `fold`. Those of one `repeat` share their first shots.
    pub fn episode(&self, task: &Task, fold: usize, repeat: u64, shots: usize) -> Episode {
        let mut classes = vec![Vec::new(); task.classes.len()];
        for (row, class) in task.labelled(&self.episode_pool(&self.folds[fold])) {
            classes[class as usize].push(row);
        }
        let mut random = stream(self.settings.seed, "episode", &task.name, (fold as u64) << 32 | repeat);
        for rows in &mut classes {
            rows.shuffle(&mut random);
            rows.truncate(shots);
        }
        Episode { classes }
    }

    /// An episode has no use for validation rows, so it draws from a given split's whole training side.
    fn episode_pool(&self, fold: &Fold) -> Vec<usize> {
        fold.fitted_rows(self.has_drawn_validation == Some(true) || self.settings.evaluate.final_fit)
    }
}

/// Refuses episodes that cannot be drawn, or whose scores would mean nothing.
pub(super) fn check(study: &Study, plan: &Plan) -> Result<(), Error> {
    check_classes(study, plan)?;
    plan.task_probes().try_for_each(|task_probe| check_votes(study, plan, task_probe))
}

/// Refuses a k-NN probe whose equal votes would always tie, since an episode has as many rows of each class.
fn check_votes(study: &Study, plan: &Plan, task_probe: TaskProbe) -> Result<(), Error> {
    let episodes = plan.episodes_of(task_probe.task);
    let Some(&shots) = episodes.and_then(|episodes| episodes.shots.iter().min()) else { return Ok(()) };
    let setting = &task_probe.fitted.settings[unchosen_setting(task_probe)];
    let Architecture::Knn(k, temperature) = setting.architecture else { return Ok(()) };
    let most = if shots == 1 { 1 } else { shots * task_probe.task.classes.len() - 1 };
    if temperature.0.is_finite() || k <= most {
        return Ok(());
    }
    let cause = format!(
        "is at least {k}, so equal votes would always tie in the {shots}-shot episodes of task {:?}; list a k of at \
         most {most}, or a finite temperature",
        task_probe.task.name
    );
    Err(study.error(format!("k of probe {:?}", task_probe.probe.name), cause))
}

/// Refuses a class that has fewer rows to draw from than the most shots.
fn check_classes(study: &Study, plan: &Plan) -> Result<(), Error> {
    for task in &plan.tasks {
        let Some(&shots) = plan.episodes_of(task).and_then(|episodes| episodes.shots.iter().max()) else { continue };
        for (index, fold) in plan.folds.iter().enumerate() {
            let counts = task.class_counts(&plan.episode_pool(fold));
            let short: Vec<&String> =
                task.classes.iter().zip(&counts).filter(|&(_, &count)| count < shots).map(|(class, _)| class).collect();
            if short.is_empty() {
                continue;
            }
            let place = if plan.folds.len() > 1 { format!(" in fold {index}") } else { String::new() };
            let cause = format!(
                "has {shots}, but some classes of task {:?} have fewer training rows{place}, down to {}: {}; ask for \
                 fewer shots, or list those classes under `missing`",
                task.name,
                counts.iter().min().unwrap_or(&0),
                listed(&short)
            );
            return Err(study.error("episodes.shots", cause));
        }
    }
    Ok(())
}
