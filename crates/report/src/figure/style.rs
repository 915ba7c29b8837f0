//! How a series is drawn.

use serde::Serialize;

use super::text::tenths;

/// Okabe and Ito's, which colour-blind readers can tell apart. `style.css` lightens black on a dark page.
const COLOURS: [&str; 7] = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#1c1f23"];
const GREY: &str = "#7d8590";
pub(super) const DOT_RADIUS: f64 = 3.2;
const STROKES: [Stroke; 3] = [Stroke::Solid, Stroke::Long, Stroke::Broken];
/// The corners of each mark. The first is a filled dot, and the others are hollow so that it shows through them.
const MARKS: [&[[f64; 2]]; 7] = [
    &[],
    &[[-1.0, -1.0], [1.0, -1.0], [1.0, 1.0], [-1.0, 1.0]],
    &[[0.0, -1.5], [1.4, 1.0], [-1.4, 1.0]],
    &[[0.0, -1.4], [1.4, 0.0], [0.0, 1.4], [-1.4, 0.0]],
    &[[0.0, 1.5], [1.4, -1.0], [-1.4, -1.0]],
    &[[-1.1, -1.1], [1.1, -1.1], [-1.1, 1.1], [1.1, 1.1]],
    &[[1.5, 0.0], [-1.0, 1.4], [-1.0, -1.4]],
];

#[derive(Clone, Copy, Serialize)]
pub(crate) struct Style {
    colour: &'static str,
    pub stroke: Stroke,
    /// Its place in [`MARKS`].
    #[serde(skip)]
    mark: usize,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Stroke {
    Solid,
    /// The dashes are long.
    Long,
    /// Dashes and dots take turns.
    Broken,
    /// A control has short dashes.
    Dashed,
    /// A reference is dotted, and its points have no marks.
    Dotted,
    /// Marks alone.
    Scatter,
}

impl Style {
    pub const REAL: Self = Self::nth(0);
    pub const CONTROL: Self = Self::nth(1).with(Stroke::Dashed);
    pub const DIFFERENCE: Self = Self { colour: COLOURS[2], ..Self::REAL };
    pub const REFERENCE: Self = Self { colour: GREY, stroke: Stroke::Dotted, mark: 0 };

    /// The style of the series at `place` among several of a kind.
    pub const fn nth(place: usize) -> Self {
        Self {
            colour: COLOURS[place % COLOURS.len()],
            stroke: STROKES[place % STROKES.len()],
            mark: place % MARKS.len(),
        }
    }

    pub const fn with(self, stroke: Stroke) -> Self {
        Self { stroke, ..self }
    }

    pub(super) fn coloured_as(self, other: Self) -> Self {
        Self { colour: other.colour, ..self }
    }

    /// Whether it is the style of a control or a reference.
    pub(super) fn is_secondary(self) -> bool {
        matches!(self.stroke, Stroke::Dashed | Stroke::Dotted)
    }

    /// The SVG path of its mark, relative to the mark's centre. A dot has none.
    pub(super) fn outline(self, radius: f64) -> Option<String> {
        let corners = MARKS[self.mark];
        let [x, y] = corners.first().filter(|_| self.stroke != Stroke::Dotted)?;
        let step = |across: f64, down: f64| format!("{} {}", tenths(radius * across), tenths(radius * down));
        let sides = corners.windows(2).map(|ends| step(ends[1][0] - ends[0][0], ends[1][1] - ends[0][1]));
        Some(format!("m{}l{}z", step(*x, *y), sides.collect::<Vec<_>>().join(" ")))
    }
}
