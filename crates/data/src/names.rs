//! Ordering names, and helping with one that was mistyped.

/// A stretch of a name. Numbers come before text.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Run {
    /// The number of its digits without leading zeros, and those digits.
    Number(usize, String),
    /// As an index does in Python, it counts from the end, so it comes after the others.
    Negative(i64),
    Text(String),
}

/// A dash is a minus sign only where it joins no words: `layer_-2` has one, and `layer-2` has none.
fn runs(name: &str) -> Vec<Run> {
    let (mut runs, mut rest) = (Vec::new(), name);
    while let Some(start) = rest.find(|letter: char| letter.is_ascii_digit()) {
        let len = rest[start..].bytes().take_while(u8::is_ascii_digit).count();
        let (text, digits) = (&rest[..start], rest[start..start + len].trim_start_matches('0'));
        let before_sign = text.strip_suffix('-').filter(|before| match before.chars().next_back() {
            Some(letter) => !letter.is_alphanumeric() && letter != '-',
            None => runs.is_empty(),
        });
        let (text, number) = match before_sign.zip(digits.parse::<i64>().ok()) {
            Some((before, size)) => (before, Run::Negative(-size)),
            None => (text, Run::Number(digits.len(), digits.into())),
        };
        runs.extend((!text.is_empty()).then(|| Run::Text(text.into())).into_iter().chain([number]));
        rest = &rest[start + len..];
    }
    runs.extend((!rest.is_empty()).then(|| Run::Text(rest.into())));
    runs
}

/// Orders runs of digits by their value, so that `layer_2` comes before `layer_10`, and `layer_-10` before `layer_-2`.
pub(crate) fn natural_key(name: &str) -> impl Ord + use<> {
    (runs(name), name.to_owned())
}

/// What stands between the numbers of `name`.
pub(crate) fn words_of(name: &str) -> Vec<String> {
    runs(name).into_iter().filter_map(|run| if let Run::Text(text) = run { Some(text) } else { None }).collect()
}

/// Whether `name` is `pattern` with some text, or none, for each `*`.
pub fn matches_pattern(pattern: &str, name: &str) -> bool {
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
    fn negative_numbers_count_from_the_end_and_a_hyphen_is_no_sign() {
        for expected in [["h_0", "h_6", "h_-10", "h_-1"], ["0", "-12", "-2", "-1"], ["h-1", "h-2", "h-2-1", "h-10"]] {
            let mut names = expected;
            names.reverse();
            names.sort_by_key(|name| natural_key(name));
            assert_eq!(names, expected);
        }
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
