//! Keeping texts out of the results, where they are the names of groups.

use results::tables::GroupSplitRow;

use super::Plan;
use crate::settings::Settings;

/// `extract` takes its texts from columns of these names, and writes their parts to them.
const TEXT_COLUMNS: [&str; 4] = ["text", "messages", "word", "token"];
/// A longer name is a text, whatever its column is called. Templates, titles and paths are shorter.
const MOST_WORDS: usize = 12;
const MOST_BYTES: usize = 200;

/// Whether the `cells` of `column` are texts, which stay out of results unless the study asks for them.
pub(crate) fn are_texts(settings: &Settings, column: &str, cells: &[String]) -> bool {
    let is_column = |name: &str| name.trim().eq_ignore_ascii_case(column);
    let is_read_as_text = settings.baseline.iter().any(|baseline| baseline.words.as_deref().is_some_and(is_column));
    let is_long = |cell: &String| cell.len() > MOST_BYTES || cell.split_whitespace().count() > MOST_WORDS;
    TEXT_COLUMNS.into_iter().any(is_column) || is_read_as_text || cells.iter().any(is_long)
}

/// Puts digests in place of the groups' names if those are texts, unless `data.text` names their column.
pub(super) fn withhold(plan: &mut Plan) {
    let data = &plan.settings.data;
    let Some(column) = data.group.as_ref().filter(|_| data.group != data.text) else { return };
    if are_texts(&plan.settings, column, &plan.group_names) {
        plan.group_names = plan.group_names.iter().map(|name| GroupSplitRow::digest(name)).collect();
    }
}
