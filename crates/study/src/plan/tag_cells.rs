//! What results say of a multilabel task's tags.

use analysis::LabelSpace;
use data::list_cell;

use super::{Plan, Task};

impl Task {
    /// The tags that all of the labelled `rows` have, or none of them. Other tasks have none.
    pub fn constant_tags(&self, rows: &[usize]) -> Vec<&String> {
        let LabelSpace::Tags(sets) = &self.space else { return Vec::new() };
        let labels = rows.iter().filter_map(|&row| self.real()[row]);
        sets.constant(labels).into_iter().map(|tag| &self.tags[tag]).collect()
    }

    /// The cell that lists some of its `tags`.
    pub fn tag_cell(&self, tags: impl Iterator<Item = usize>) -> String {
        list_cell(tags.map(|tag| &self.tags[tag]))
    }

    /// The cell of a class, a set of tags or a head. `space` is the task's own, or that of its labels in a transfer set.
    pub fn label_cell(&self, space: &LabelSpace, label: u32) -> Option<String> {
        match space {
            LabelSpace::Tags(sets) => Some(self.tag_cell(sets.of(label).iter().map(|&tag| tag as usize))),
            LabelSpace::Trees(_) => Some(label.to_string()),
            _ => self.classes.get(label as usize).cloned(),
        }
    }
}

impl Plan {
    /// The note of [`unscored_tags`] on the test rows of all folds.
    pub fn unscored_tags(&self, task: &Task) -> Option<String> {
        unscored_tags(&task.space, self.folds.iter().flat_map(|fold| &fold.test).filter_map(|&row| task.real()[row]))
    }
}

/// A note that counts the tags which the means over tags leave out on rows that have these `labels`, if they leave any.
pub(crate) fn unscored_tags(space: &LabelSpace, labels: impl Iterator<Item = u32> + Clone) -> Option<String> {
    let LabelSpace::Tags(sets) = space else { return None };
    let left_out = sets.constant(labels).len();
    (left_out > 0).then(|| {
        format!(
            "macro scores leave out {left_out} of {} labels, which have no positive row or no negative one",
            sets.count
        )
    })
}
