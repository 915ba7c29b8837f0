//! Going on in a folder that an earlier release began, under the defaults that it was begun with.

use results::store::Store;

use super::{Plan, Sources, build, identify, load};
use crate::settings::EDITION;
use crate::{Error, RunOptions, Study};

/// The plan of `study` for the folder of `options`: the one that the folder records, if the study file and its inputs
/// give that plan under the defaults of its edition, and else today's.
pub(crate) fn build_for(study: &Study, options: &RunOptions) -> Result<(Plan, Sources), Error> {
    let fingerprint = |plan: &Plan| identify(plan, "", "").fingerprint;
    let rebuilt = |recorded: Plan| {
        let built = build(&study.in_edition(recorded.edition).ok()?).ok()?;
        (fingerprint(&built.0) == fingerprint(&recorded)).then_some(built)
    };
    earlier_plan(options).and_then(rebuilt).map_or_else(|| build(study), Ok)
}

/// The plan of an earlier edition that the folder has, unless the run is to replace it.
///
/// `overwrite` replaces finished results and those that are to be fitted again, but a script that always gives it
/// must not lose an unfinished run.
fn earlier_plan(options: &RunOptions) -> Option<Plan> {
    let mut stores = Store::all(&options.out).ok()?;
    if stores.iter().any(Store::has_units) {
        stores.retain(Store::has_units);
    }
    let [store] = &stores[..] else { return None };
    let (plan, _) = load(store).ok().filter(|(plan, _)| plan.edition < EDITION)?;
    let is_replaced = options.overwrite && (options.refit || store.missing(plan.keys()).is_empty());
    (!is_replaced).then_some(plan)
}
