//! The check of the keys that make an example of two rows.

use data::Combine;

use super::rules::{InvalidKey, no_repeats, require};
use super::{List, Settings};

/// Checks `pairs` and `combine`, and writes the latter out as a list.
pub(super) fn complete(settings: &mut Settings) -> Result<(), InvalidKey> {
    let data = &mut settings.data;
    let Some(columns) = &data.pairs else {
        let cause = "needs `pairs`, the two columns that number rows";
        require(!data.shared_rows, "data.shared_rows", cause)?;
        return require(data.combine.is_none(), "data.combine", cause);
    };
    let are_two = matches!(&columns[..], [first, second] if first != second);
    require(are_two, "data.pairs", "must name two different columns")?;

    let ways = data.combine.as_deref().unwrap_or(&[Combine::Concatenate]).to_vec();
    require(!ways.is_empty(), "data.combine", "must list at least one of concatenate, difference and product")?;
    no_repeats("data.combine", &Vec::from_iter(ways.iter().map(|way| way.name().to_owned())))?;
    data.combine = Some(List::Many(ways));

    for probe in &settings.probe {
        let cause = format!("make one vector of two rows, and probe {:?} reads every token of a sequence", probe.name);
        require(!probe.kind.reads_tokens(), "data.pairs", cause)?;
    }
    let has_replies = settings.monitor.as_ref().is_some_and(|monitor| monitor.reply.is_some());
    require(!has_replies, "monitor.reply", "is for rows that are single tokens, and these are pairs")
}
