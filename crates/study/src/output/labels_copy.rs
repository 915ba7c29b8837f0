//! What a folder keeps of a label table that was in memory: the columns that the study read, and no text of the user's.

use std::borrow::Cow;

use data::{Categories, InMemoryColumn, LentTable, TableCopy, Use, matches_pattern, renamed};
use results::tables::GroupSplitRow;

use crate::plan::{Plan, are_texts};

/// The copy of `table`, unless the study cannot run without texts that it did not ask to have in its results.
pub(super) fn of<'a>(plan: &Plan, table: &'a LentTable) -> Option<TableCopy<'a>> {
    let columns = table.used().map(|(name, column, usage)| Some((name, kept(plan, name, column, usage)?)));
    Some(table.copy(columns.collect::<Option<_>>()?))
}

fn kept<'a>(plan: &Plan, name: &str, column: &'a InMemoryColumn, usage: Use) -> Option<Cow<'a, InMemoryColumn>> {
    let settings = &plan.settings;
    let data = &settings.data;
    let is_named = |key: &str| matches_pattern(&key.trim().to_lowercase(), &name.to_lowercase());
    let is_this = |key: &Option<String>| key.as_deref().is_some_and(is_named);
    // A task's classes are all over the results.
    let is_shown = is_this(&data.text) || plan.tasks.iter().any(|task| task.columns.iter().any(|label| label == name));
    let mut categories = settings.baseline.iter().flat_map(|each| each.categories.as_deref().unwrap_or_default());
    let is_type = settings.task.iter().any(|task| is_this(&task.type_column)) || categories.any(|key| is_named(key));
    // A tokenizer would turn the ids of tokens back into their texts.
    if is_type && usage == Use::Compared && !is_shown && !is_this(&data.group) {
        return Some(Cow::Owned(numbered(column)));
    }
    let cells = match column {
        InMemoryColumn::Text(cells) => cells,
        // A chat or a list of words is spelled out too.
        InMemoryColumn::Spelled(cells) if are_texts(settings, name, cells) => cells,
        _ => return Some(Cow::Borrowed(column)),
    };
    let has_digests = plan.group_names.iter().all(|group| GroupSplitRow::digest(group) == *group);
    let cells = match usage {
        _ if is_shown => return Some(Cow::Borrowed(column)),
        Use::Compared if !is_this(&data.group) => renamed(cells, |_, number| number.to_string()),
        Use::Compared if has_digests => renamed(cells, |group, _| GroupSplitRow::digest(group)),
        _ => return (!are_texts(settings, name, cells)).then_some(Cow::Borrowed(column)),
    };
    Some(Cow::Owned(InMemoryColumn::Text(cells)))
}

/// `column` with each value replaced by the order in which it first appears. Missing ones stay so.
fn numbered(column: &InMemoryColumn) -> InMemoryColumn {
    let by_number = |cells| renamed(cells, |_, number| number.to_string());
    match column {
        InMemoryColumn::Text(cells) => InMemoryColumn::Text(by_number(cells)),
        InMemoryColumn::Spelled(cells) => InMemoryColumn::Spelled(by_number(cells)),
        InMemoryColumn::Integers(values) => {
            InMemoryColumn::Integers(Categories::of(values).codes.into_iter().map(|code| code as i64).collect())
        }
        InMemoryColumn::Floats(values, is_single) => {
            let codes = Categories::of(values.iter().map(|value| value.to_bits())).codes;
            let number = |(value, code): (&f64, usize)| if value.is_nan() { f64::NAN } else { code as f64 };
            InMemoryColumn::Floats(values.iter().zip(codes).map(number).collect(), *is_single)
        }
    }
}
