//! Keeping texts out of the results, where they are the names of groups.

use results::tables::GroupSplitRow;

use super::Plan;

/// `extract` takes its texts from columns of these names, and writes their parts to them.
const TEXT_COLUMNS: [&str; 4] = ["text", "messages", "word", "token"];
/// A longer name is a text, whatever its column is called. Templates, titles and paths are shorter.
const MOST_WORDS: usize = 12;
const MOST_BYTES: usize = 200;

/// Puts digests in place of the groups' names if those are texts, unless `data.text` names their column.
pub(super) fn withhold(plan: &mut Plan) {
    let data = &plan.settings.data;
    let Some(column) = data.group.as_ref().filter(|_| data.group != data.text) else { return };
    let is_read_as_text = plan.settings.baseline.iter().any(|baseline| baseline.words.as_ref() == Some(column));
    let is_long = |name: &String| name.len() > MOST_BYTES || name.split_whitespace().count() > MOST_WORDS;
    if TEXT_COLUMNS.contains(&column.as_str()) || is_read_as_text || plan.group_names.iter().any(is_long) {
        plan.group_names = plan.group_names.iter().map(|name| GroupSplitRow::digest(name)).collect();
    }
}
