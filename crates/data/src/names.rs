//! Ordering names, and helping with one that was mistyped.

/// Orders runs of digits by their value, so that `layer_2` comes before `layer_10`.
pub(crate) fn natural_key(name: &str) -> impl Ord + use<> {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let key = runs.map(|run| match run[0].is_ascii_digit() {
        true => {
            let digits: Vec<u8> = run.iter().copied().skip_while(|&digit| digit == b'0').collect();
            (Vec::new(), digits.len(), digits)
        }
        false => (run.to_vec(), 0, Vec::new()),
    });
    (key.collect::<Vec<_>>(), name.to_owned())
}

/// Whether `name` is `pattern` with some text, or none, for each `*`.
pub(crate) fn matches_pattern(pattern: &str, name: &str) -> bool {
    let Some((start, (middle, end))) =
        pattern.split_once('*').map(|(start, rest)| (start, rest.rsplit_once('*').unwrap_or(("", rest))))
    else {
        return pattern == name;
    };
    let between = name.strip_prefix(start).and_then(|rest| rest.strip_suffix(end));
    between
        .and_then(|rest| middle.split('*').try_fold(rest, |rest, part| Some(&rest[rest.find(part)? + part.len()..])))
        .is_some()
}

/// The names, quoted, with the middle of a long list left out.
pub fn listed(names: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 12;
    let quoted = |names: &[_]| names.iter().map(|name| format!("{:?}", AsRef::<str>::as_ref(name))).collect::<Vec<_>>();
    match names.len() {
        0 => "none".into(),
        count if count <= SHOWN => quoted(names).join(", "),
        count => {
            format!("{}, … {} ({count} in all)", quoted(&names[..SHOWN - 1]).join(", "), quoted(&names[count - 1..])[0])
        }
    }
}

/// What to say after "there is no `name`": the nearest known name if any is near, and the list.
pub fn suggestion(name: &str, known: &[impl AsRef<str>]) -> String {
    let distance = |other: &&str| strsim::damerau_levenshtein(&name.to_lowercase(), &other.to_lowercase());
    let nearest = known.iter().map(AsRef::as_ref).min_by_key(distance);
    match nearest.filter(|nearest| distance(nearest) <= name.chars().count().div_ceil(3)) {
        Some(nearest) => format!("did you mean {nearest:?}? The choices are {}", listed(known)),
        None => format!("the choices are {}", listed(known)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_in_names_sort_by_value() {
        let mut names = ["h.10.mlp", "h.2.mlp", "embed", "h.2.attn", "h.002.z", "10", "9"];
        names.sort_by_key(|name| natural_key(name));
        assert_eq!(names, ["9", "10", "embed", "h.2.attn", "h.2.mlp", "h.002.z", "h.10.mlp"]);
    }

    #[test]
    fn stars_stand_for_any_text() {
        let cases = [("c_*", "c_1"), ("*", ""), ("a*b*c", "a-b-b-c"), ("a*a", "a"), ("c_*", "xc_1"), ("a*b*c", "ac")];
        assert_eq!(
            cases.map(|(pattern, name)| matches_pattern(pattern, name)),
            [true, true, true, false, false, false]
        );
    }

    #[test]
    fn only_a_near_name_is_suggested() {
        assert!(suggestion("permutatoins", &["tasks", "permutations"]).starts_with("did you mean \"permutations\""));
        assert_eq!(suggestion("colour", &["a", "b"]), "the choices are \"a\", \"b\"");
    }
}
