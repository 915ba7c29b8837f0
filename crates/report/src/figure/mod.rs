//! The geometry of figures. The templates draw each as an SVG that stands alone, legend and colours included.

mod axis;
mod chart;
mod heat_map;
mod legend;
mod style;

pub(crate) use axis::Axis;
pub(crate) use chart::{Chart, Plot, Point, Series};
pub(crate) use heat_map::{HeatMap, Shading};
pub(crate) use style::{Stroke, Style};

const WIDTH: f64 = 460.0;
/// Of an average letter. No font can be measured here.
const LETTER_WIDTH: f64 = 6.6;

fn tenths(value: f64) -> f64 {
    (value * 10.0).round() / 10.0
}

/// At most `most` letters of a name, keeping the part that has its last number.
fn shortened(name: &str, most: usize) -> String {
    let letters: Vec<char> = name.chars().collect();
    let number_end = letters.iter().rposition(char::is_ascii_digit).map_or(letters.len(), |last| last + 1);
    let end = number_end.max(most).min(letters.len());
    let start = end.saturating_sub(most);
    let mark = |is_cut| if is_cut { "…" } else { "" };
    format!("{}{}{}", mark(start > 0), String::from_iter(&letters[start..end]), mark(end < letters.len()))
}

fn text_width(text: &str) -> f64 {
    // Most scripts from here on are set twice as wide.
    text.chars().map(|letter| if letter >= '\u{2e80}' { 2.0 } else { 1.0 }).sum::<f64>() * LETTER_WIDTH
}

#[cfg(test)]
mod tests {
    use super::shortened;

    #[test]
    fn a_long_name_keeps_its_number() {
        assert_eq!(shortened("layer_10", 12), "layer_10");
        assert_eq!(shortened("model.decoder.layers.17.mlp.output", 12), "…er.layers.17…");
    }
}
