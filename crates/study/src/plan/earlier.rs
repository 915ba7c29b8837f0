//! Going on in a folder that an earlier release began, under the defaults that it was begun with.

use results::store::Store;

use super::difference::{Difference, from_record};
use super::{Plan, Sources, build, identify, load};
use crate::settings::EDITION;
use crate::{Error, RunOptions, Study};

/// The plan of `study` for the folder of `options`: under the defaults of the folder's edition, unless it is to replace
/// the folder's study, and else under today's.
pub(crate) fn build_for(study: &Study, options: &RunOptions) -> Result<(Plan, Sources), Error> {
    let fingerprint = |plan: &Plan| identify(plan, "", "").fingerprint;
    // Another study is then refused, and should be told only of the keys that its user changed.
    let is_guarded =
        || !options.overwrite && Store::all(&options.out).is_ok_and(|stores| stores.iter().any(Store::has_units));
    let rebuilt = |recorded: Plan| {
        let built = build(&study.in_edition(recorded.edition).ok()?).ok()?;
        let is_same = fingerprint(&built.0) == fingerprint(&recorded);
        (is_same || is_guarded() || Difference::between(&recorded, &built.0).is_growth()).then_some(built)
    };
    let (mut plan, sources) = earlier_plan(options).and_then(rebuilt).map_or_else(|| build(study), Ok)?;
    if let Some(repeated) = &study.repeated {
        let changes = from_record(&repeated.manifest, &plan);
        let notice = format!("this is no exact repeat, as the recorded run differs in {}", changes.join(", "));
        plan.notices.extend((!changes.is_empty()).then_some(notice));
        let notice =
            "the folder's study.toml was edited, and this is the study as it ran; for the edited one, run that file";
        plan.notices.extend(repeated.has_edited_study.then(|| notice.into()));
    }
    Ok((plan, sources))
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
    // A growth that was stopped leaves a second store, of a larger plan.
    let saved =
        stores.iter().map(|store| Some((store, load(store).ok()?.0)).filter(|(_, plan)| plan.edition < EDITION));
    let (store, plan) = saved.collect::<Option<Vec<_>>>()?.into_iter().min_by_key(|(_, plan)| plan.inputs.len())?;
    let is_replaced = options.overwrite && (options.refit || store.missing(plan.keys()).is_empty());
    (!is_replaced).then_some(plan)
}
