//! How deep each layer lies, and which pooling or site it is of. Both are read from the layers' names.

use std::ops::Range;

use super::text::layer_title;
use super::{Axis, Point, Series, Stroke, Style};

/// More lines than this for each series could not be followed.
const MOST_FAMILIES: usize = 7;

/// A family is the layers whose names differ only in their depth, such as `mean/layer_0` and `mean/layer_4`.
pub(crate) struct Depths {
    depths: Vec<f64>,
    /// Each layer's family, as a place in `patterns`.
    families: Vec<usize>,
    /// Each family's name, with `*` for the depth.
    patterns: Vec<String>,
}

/// Where a name has numbers. Those before a slash count only if none comes after it, since a pooling may be a number.
fn numbers(name: &str) -> Vec<Range<usize>> {
    let mut numbers: Vec<Range<usize>> = Vec::new();
    for (at, _) in name.match_indices(|letter: char| letter.is_ascii_digit()) {
        match numbers.last_mut().filter(|last| last.end == at) {
            Some(last) => last.end += 1,
            None => numbers.push(at..at + 1),
        }
    }
    let slash = numbers.last().and_then(|last| name[..last.start].rfind('/')).unwrap_or(0);
    numbers.retain(|number| number.start >= slash);
    numbers
}

impl Depths {
    /// The depth is the first number in which the names differ. `None` unless some family then has several layers.
    pub fn read(names: &[&str]) -> Option<Self> {
        let numbers: Vec<Vec<Range<usize>>> = names.iter().map(|name| numbers(name)).collect();
        let digits = |layer: usize, which: usize| &names[layer][numbers[layer][which].clone()];
        let differs = |&which: &usize| (1..names.len()).any(|layer| digits(layer, which) != digits(0, which));
        let which = (0..numbers.iter().map(Vec::len).min()?).find(differs)?;
        let mut found = Self { depths: Vec::new(), families: Vec::new(), patterns: Vec::new() };
        for (layer, name) in names.iter().enumerate() {
            let number = &numbers[layer][which];
            let pattern = format!("{}*{}", &name[..number.start], &name[number.end..]);
            let known = found.patterns.iter().position(|known| *known == pattern);
            found.depths.push(digits(layer, which).parse::<u32>().ok()?.into());
            found.families.push(known.unwrap_or(found.patterns.len()));
            found.patterns.extend(known.is_none().then_some(pattern));
        }
        (found.patterns.len() < names.len()).then_some(found)
    }

    /// The depth of the layer at `place` among the names.
    pub fn of(&self, place: usize) -> f64 {
        self.depths[place]
    }

    pub fn axis(&self) -> Axis {
        let title = match &self.patterns[..] {
            [pattern] => layer_title("Layer", pattern),
            _ if self.are_heads() => "Layer (a point for each head)".into(),
            _ => "Layer".into(),
        };
        Axis::depths(title, &self.depths)
    }

    /// A head has nothing to do with the next block's head of the same number, so no line joins them.
    fn are_heads(&self) -> bool {
        self.patterns.iter().all(|pattern| pattern.starts_with("head_*_"))
    }

    /// Moves points from their layer's place to its depth, and gives each family a line of its own.
    pub fn arrange(&self, all: Vec<Series>) -> Vec<Series> {
        let leading = all.iter().filter(|series| !series.points.is_empty() && !series.style.is_secondary()).count();
        let mut arranged = Vec::new();
        for Series { name, style, points, .. } in all {
            let is_level = style.stroke == Stroke::Dotted && points.iter().all(|point| point.y == points[0].y);
            if is_level || self.patterns.len() == 1 {
                arranged.push(Series::new(name, style, self.placed(points.iter())));
            } else if self.are_heads() || self.patterns.len() > MOST_FAMILIES {
                let dots = self.placed(points.iter()).into_iter().map(|point| Point { band: None, ..point });
                arranged.push(Series::new(name, style.with(Stroke::Scatter), dots));
            } else {
                for (family, pattern) in self.patterns.iter().enumerate() {
                    let members = points.iter().filter(|point| self.families[point.x as usize] == family);
                    let name = format!("{}, {name}", family_name(pattern));
                    arranged.push(Series::new(name, family_style(family, style, leading > 1), self.placed(members)));
                }
            }
        }
        arranged
    }

    fn placed<'a>(&self, points: impl Iterator<Item = &'a Point>) -> Vec<Point> {
        let mut placed: Vec<Point> =
            points.map(|point| Point { x: self.of(point.x as usize), ..point.clone() }).collect();
        placed.sort_by(|a, b| a.x.total_cmp(&b.x));
        placed
    }
}

/// Such as `mean` for `mean/layer_*`, and `mlp` for `mlp_*`.
fn family_name(pattern: &str) -> &str {
    pattern.strip_suffix("/layer_*").or(pattern.strip_suffix("_*")).unwrap_or(pattern)
}

/// Where colours already tell the series apart, only the marks and strokes are left to tell the families.
fn family_style(family: usize, of_series: Style, is_colour_taken: bool) -> Style {
    let style = Style::nth(family);
    let style = if is_colour_taken { style.coloured_as(of_series) } else { style };
    if of_series.is_secondary() { style.with(of_series.stroke) } else { style }
}

#[cfg(test)]
mod tests {
    use super::Depths;

    fn read(names: &str) -> Option<(Vec<f64>, String)> {
        let depths = Depths::read(&names.split(' ').collect::<Vec<_>>())?;
        Some((depths.depths, depths.patterns.join(" ")))
    }

    #[test]
    fn the_depth_is_the_first_number_that_differs() {
        assert_eq!(read("gpt2.h.0.ln1 gpt2.h.10.ln1"), Some((vec![0.0, 10.0], "gpt2.h.*.ln1".into())));
        let pooled = Some((vec![1.0, 4.0, 1.0], "-2/layer_* mean/layer_*".into()));
        assert_eq!(read("-2/layer_1 -2/layer_4 mean/layer_1"), pooled);
        assert_eq!(read("head_1_0 head_1_1 head_2_0"), Some((vec![1.0, 1.0, 2.0], "head_*_0 head_*_1".into())));
    }

    #[test]
    fn names_that_tell_no_depth_have_none() {
        assert_eq!([read("embed h.0 h.1"), read("mean/layer_3 last/layer_3"), read("a1 b2")], [None, None, None]);
    }
}
