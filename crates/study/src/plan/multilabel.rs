//! Reading a multilabel task. Its labels are called tags here, since a row's label is its whole set of them.

use analysis::TagSets;
use data::{Column, Label, Tags};

use crate::{Error, Study, settings};

/// Whether `column` makes a task of classes a multilabel one. Only the first edition took lists for classes.
pub(super) fn has_lists(study: &Study, column: Column) -> bool {
    !study.is_first_edition() && Tags::are_in(column, &study.settings.data.missing.0)
}

/// Reads the tags, and refuses the parts of a study that cannot take them.
pub(super) fn read(study: &Study, settings: &settings::Task, columns: &[Column]) -> Result<Tags, Error> {
    let column = columns[0].name();
    let refuse =
        |key: &str, cause: &str| study.error(key, format!("the task of column {column:?} is multilabel; {cause}"));
    if settings.positive.is_some() {
        return Err(refuse("task.positive", "this key applies to two classes"));
    }
    if study.settings.has_geometry() {
        let cause = "these are about one property, so make a task of each label's column of 0 and 1";
        return Err(refuse("directions and erasure", cause));
    }
    if study.settings.episodes.is_some() {
        return Err(refuse("episodes", "shots are rows of each class, and its rows have no one class"));
    }
    for probe in &study.settings.probe {
        if let Some(cause) = train::multilabel_refusal(probe.kind) {
            return Err(refuse(&format!("kind of probe {:?}", probe.name), &cause));
        }
    }
    let tags = Tags::read(columns, &study.settings.data.missing.0)?;
    if tags.names.len() < 2 {
        return Err(refuse("task.label", "it needs two labels, as items of its lists or as columns of 0 and 1"));
    }
    Ok(tags)
}

/// Each row's rarest tag. A split that is stratified by these has rare tags on every side.
pub(super) fn rarest_tags(sets: &TagSets, labels: &[Label]) -> Vec<Label> {
    let counts = sets.counts(labels.iter().flatten().copied());
    let rarest = |label: u32| sets.of(label).iter().copied().min_by_key(|&tag| counts[tag as usize]);
    labels.iter().map(|label| label.and_then(rarest)).collect()
}
