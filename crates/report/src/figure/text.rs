//! Fitting names into a figure.

pub(super) const WIDTH: f64 = 460.0;
/// This is the width of an average letter, since no font can be measured here.
const LETTER_WIDTH: f64 = 6.6;

pub(super) fn tenths(value: f64) -> f64 {
    (value * 10.0).round() / 10.0
}

/// At most `most` letters of a name, keeping the part that has its last number.
pub(super) fn shortened(name: &str, most: usize) -> String {
    let letters: Vec<char> = name.chars().collect();
    let number_end = letters.iter().rposition(char::is_ascii_digit).map_or(letters.len(), |last| last + 1);
    let end = number_end.max(most).min(letters.len());
    let start = end.saturating_sub(most);
    let mark = |is_cut| if is_cut { "…" } else { "" };
    format!("{}{}{}", mark(start > 0), String::from_iter(&letters[start..end]), mark(end < letters.len()))
}

/// The labels of `names` on an axis. If they differ only in a number, those numbers, and the pattern joins the `title`.
pub(super) fn labels(names: &[&str], title: &str, most: usize) -> (Vec<String>, String) {
    let parts = |name: &str| {
        let end = name.rfind(|letter: char| letter.is_ascii_digit())? + 1;
        let start = name[..end].trim_end_matches(|letter: char| letter.is_ascii_digit()).len();
        Some((format!("{}*{}", &name[..start], &name[end..]), name[start..end].to_owned())).filter(|_| end - start <= 3)
    };
    let (patterns, numbers): (Vec<_>, Vec<_>) = names.iter().filter_map(|name| parts(name)).unzip();
    match patterns
        .first()
        .filter(|first| numbers.len() == names.len() && patterns.iter().all(|pattern| pattern == *first))
    {
        Some(pattern) => (numbers, layer_title(title, pattern)),
        None => (names.iter().map(|name| shortened(name, most)).collect(), title.into()),
    }
}

/// The `title` of an axis of numbers, with the `pattern` of their names unless that is the usual one.
pub(super) fn layer_title(title: &str, pattern: &str) -> String {
    if ["layer_*", "*"].contains(&pattern) { title.into() } else { format!("{title} ({})", shortened(pattern, 32)) }
}

/// Whether `labels` are too long to stand level.
pub(super) fn need_slant(labels: &[String]) -> bool {
    labels.iter().any(|label| label.chars().count() > 3)
}

pub(super) fn text_width(text: &str) -> f64 {
    // Most scripts from here on are set twice as wide.
    text.chars().map(|letter| if letter >= '\u{2e80}' { 2.0 } else { 1.0 }).sum::<f64>() * LETTER_WIDTH
}

pub(super) fn widest<'a>(labels: impl IntoIterator<Item = &'a String>) -> f64 {
    labels.into_iter().map(|label| text_width(label)).fold(0.0, f64::max)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_differ_in_a_number_alone_are_shown_by_it() {
        let shown = |names: &[&str]| {
            let (labels, title) = labels(names, "Layer", 12);
            format!("{title}: {}", labels.join(" "))
        };
        assert_eq!(shown(&["layer_0", "layer_12"]), "Layer: 0 12");
        assert_eq!(shown(&["h.9.mlp", "h.10.mlp"]), "Layer (h.*.mlp): 9 10");
        assert_eq!(shown(&["h.0.attn", "h.0.mlp", "embed"]), "Layer: h.0.attn h.0.mlp embed");
    }

    #[test]
    fn a_long_name_keeps_its_number() {
        assert_eq!(shortened("layer_10", 12), "layer_10");
        assert_eq!(shortened("model.decoder.layers.17.mlp.output", 12), "…er.layers.17…");
    }
}
