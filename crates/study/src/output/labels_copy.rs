//! What a folder keeps of a label table that was in memory: the columns that the study read, and no text of the user's.

use std::borrow::Cow;

use data::{InMemoryColumn, LentTable, TableCopy, Use, renamed};
use results::tables::GroupSplitRow;

use crate::plan::{Plan, are_texts};

/// The copy of `table`, unless the study cannot run without texts that it did not ask to have in its results.
pub(super) fn of<'a>(plan: &Plan, table: &'a LentTable) -> Option<TableCopy<'a>> {
    let columns = table.used().map(|(name, column, usage)| Some((name, kept(plan, name, column, usage)?)));
    Some(table.copy(columns.collect::<Option<_>>()?))
}

fn kept<'a>(plan: &Plan, name: &str, column: &'a InMemoryColumn, usage: Use) -> Option<Cow<'a, InMemoryColumn>> {
    let data = &plan.settings.data;
    let is_this =
        |key: &Option<String>| key.as_ref().is_some_and(|key| key.trim().to_lowercase() == name.to_lowercase());
    // A task's classes are all over the results.
    let is_shown = is_this(&data.text) || plan.tasks.iter().any(|task| task.columns.iter().any(|label| label == name));
    let cells = match column {
        InMemoryColumn::Text(cells) => cells,
        // A chat or a list of words is spelled out too.
        InMemoryColumn::Spelled(cells) if are_texts(&plan.settings, name, cells) => cells,
        _ => return Some(Cow::Borrowed(column)),
    };
    let has_digests = plan.group_names.iter().all(|group| GroupSplitRow::digest(group) == *group);
    let cells = match usage {
        _ if is_shown => return Some(Cow::Borrowed(column)),
        Use::Compared if !is_this(&data.group) => renamed(cells, |_, number| number.to_string()),
        Use::Compared if has_digests => renamed(cells, |group, _| GroupSplitRow::digest(group)),
        _ => return (!are_texts(&plan.settings, name, cells)).then_some(Cow::Borrowed(column)),
    };
    Some(Cow::Owned(InMemoryColumn::Text(cells)))
}
