//! Ordering layers by depth, as far as their names tell it.

use std::collections::HashMap;

use crate::names::{natural_key, words_of};

/// The hooks of a block of TransformerLens, in the order in which they run.
const BLOCK_HOOKS: [&str; 32] = [
    "hook_in",
    "hook_resid_pre",
    "hook_attn_in",
    "hook_q_input",
    "hook_k_input",
    "hook_v_input",
    "ln1.hook_scale",
    "ln1.hook_normalized",
    "attn.hook_q",
    "attn.hook_k",
    "attn.hook_v",
    "attn.hook_rot_q",
    "attn.hook_rot_k",
    "attn.hook_attn_scores",
    "attn.hook_pattern",
    "attn.hook_z",
    "attn.hook_result",
    "ln1_post.hook_normalized",
    "hook_attn_out",
    "hook_resid_mid",
    "hook_mlp_in",
    "ln2.hook_scale",
    "ln2.hook_normalized",
    "mlp.hook_pre",
    "mlp.hook_pre_linear",
    "mlp.hook_mid",
    "mlp.ln.hook_normalized",
    "mlp.hook_post",
    "ln2_post.hook_normalized",
    "hook_mlp_out",
    "hook_resid_post",
    "hook_out",
];
/// These hooks run before the first block, and the next ones after the last.
const FIRST_HOOKS: [&str; 2] = ["hook_embed", "hook_pos_embed"];
const LAST_HOOKS: [&str; 2] = ["ln_final.hook_scale", "ln_final.hook_normalized"];
/// No float is written with more digits.
const FRACTION_DIGITS: usize = 24;

/// A hook's name, rewritten so that all hooks differ only in two numbers, which rise as the model runs.
fn numbered_hook(name: &str) -> Option<String> {
    let find = |hooks: &[&str]| hooks.iter().zip(0..).find_map(|(hook, place)| Some((name.strip_suffix(hook)?, place)));
    let in_block = || {
        let (before, rest) = name.split_once("blocks.")?;
        let (block, hook) = rest.split_once('.')?;
        let place = BLOCK_HOOKS.iter().position(|&known| known == hook)?;
        Some((before, u64::from(block.parse::<u32>().ok()?) + 1, place))
    };
    let (before, stage, place) = in_block()
        .or_else(|| find(&FIRST_HOOKS).map(|(before, place)| (before, 0, place)))
        .or_else(|| find(&LAST_HOOKS).map(|(before, place)| (before, u64::MAX, place)))?;
    Some(format!("{before}blocks.{stage} {place}"))
}

/// Where the digits lie that follow the point of a number such as the 0.25 of `noise_0.25`.
fn fraction_in(name: &str) -> Option<std::ops::Range<usize>> {
    let is_digit = |letter: char| letter.is_ascii_digit();
    name.match_indices('.').find_map(|(point, _)| {
        let before = name[..point].trim_end_matches(is_digit);
        let whole = &name[before.len()..point];
        let end = name.len() - name[point + 1..].trim_start_matches(is_digit).len();
        // In `h.3.11` the dots join keys.
        let is_number = !whole.is_empty() && end > point + 1 && (whole == "0" || !before.ends_with('.'));
        is_number.then_some(point + 1..end)
    })
}

/// For each of `names`, one whose natural order is that of depth.
fn sortable(names: &[&String]) -> Vec<String> {
    // A fraction does not end in 0, so `layer_0.10` shows that these are places in nested lists.
    let is_place = |name: &&String| fraction_in(name).is_some_and(|at| at.len() > 1 && name[at].ends_with('0'));
    let has_fractions = !names.iter().any(is_place);
    let rewritten = |name: &&String| match fraction_in(name).filter(|_| has_fractions) {
        Some(at) => {
            // A whole number that is a key of a dict is called `layer_N`, and a fraction stands alone.
            let stem = if name.parse::<f64>().is_ok() { "layer_" } else { "" };
            format!("{stem}{}{:0<FRACTION_DIGITS$}{}", &name[..at.start], &name[at.clone()], &name[at.end..])
        }
        None => numbered_hook(name).unwrap_or_else(|| name.to_string()),
    };
    names.iter().map(rewritten).collect()
}

/// Sorts the tensors of files, whose own order says nothing.
pub(crate) fn sorted_by_depth<T>(items: Vec<T>, name: impl Fn(&T) -> &String) -> Vec<T> {
    let names = sortable(&items.iter().map(name).collect::<Vec<_>>());
    let mut named: Vec<(String, T)> = names.into_iter().zip(items).collect();
    named.sort_by_cached_key(|(name, _)| natural_key(name));
    named.into_iter().map(|(_, item)| item).collect()
}

/// Items whose names differ only in their numbers take each other's places, in order of depth. The others stay.
///
/// A dict is often in alphabetical order, as safetensors loads it, but names without numbers say nothing of depth.
pub(crate) fn in_order_of_depth<T: Clone>(items: Vec<T>, name: impl Fn(&T) -> &String) -> Vec<T> {
    let names = sortable(&items.iter().map(name).collect::<Vec<_>>());
    in_order_of_numbers(&items, &names)
}

/// As [`in_order_of_depth`], but by the whole numbers in the items' `names` alone.
pub(crate) fn in_order_of_numbers<T: Clone>(items: &[T], names: &[String]) -> Vec<T> {
    let mut families = HashMap::<Vec<String>, Vec<usize>>::new();
    for (place, name) in names.iter().enumerate() {
        families.entry(words_of(name)).or_default().push(place);
    }
    let mut ordered = items.to_vec();
    for places in families.into_values() {
        let mut sorted = places.clone();
        sorted.sort_by_cached_key(|&place| natural_key(&names[place]));
        places.into_iter().zip(sorted).for_each(|(place, from)| ordered[place] = items[from].clone());
    }
    ordered
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_numbered_names_leave_their_places() {
        let names = ["stem", "h.1.mlp", "h.1.attn", "h.10.mlp", "h.10.attn", "h.2.mlp", "h.2.attn", "final"];
        let ordered = in_order_of_depth(names.map(String::from).to_vec(), |name| name);
        assert_eq!(ordered, ["stem", "h.1.mlp", "h.1.attn", "h.2.mlp", "h.2.attn", "h.10.mlp", "h.10.attn", "final"]);
    }

    #[test]
    fn fractions_go_by_value_and_hooks_as_they_run() {
        let hooks = "hook_embed hook_pos_embed blocks.0.hook_resid_pre blocks.0.attn.hook_z blocks.0.hook_attn_out \
            blocks.0.hook_resid_mid blocks.0.mlp.hook_post blocks.0.hook_mlp_out blocks.0.hook_resid_post \
            blocks.2.hook_resid_pre blocks.10.hook_resid_pre ln_final.hook_normalized";
        let fractions = ["t_0.05_h t_0.125_h t_0.5_h t_1.25_h t_1.5_h", "noise.0.125 noise.0.5"];
        let places = ["layer_0.2 layer_0.10 layer_0.11 layer_1.0", "h.3.2 h.3.11"];
        for listed in [hooks].into_iter().chain(fractions).chain(places) {
            let expected: Vec<String> = listed.split(' ').map(String::from).collect();
            let reversed = || expected.iter().rev().cloned().collect::<Vec<_>>();
            assert_eq!(sorted_by_depth(reversed(), |name| name), expected);
            assert_eq!(in_order_of_depth(reversed(), |name| name), expected);
        }
        let keys = ["layer_1", "0.5", "0.125", "layer_0"].map(String::from).to_vec();
        assert_eq!(sorted_by_depth(keys, |name| name), ["layer_0", "0.125", "0.5", "layer_1"]);
    }
}
