//! How a series is drawn.

use serde::Serialize;

/// Okabe and Ito's, which colour-blind readers can tell apart. `style.css` lightens black on a dark page.
const COLOURS: [&str; 7] = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#1c1f23"];
const GREY: &str = "#7d8590";

#[derive(Clone, Copy, Serialize)]
pub(crate) struct Style {
    colour: &'static str,
    pub stroke: Stroke,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Stroke {
    Solid,
    Dashed,
    /// A reference is dotted, and its points have no marks.
    Dotted,
    /// Marks alone.
    Scatter,
}

impl Style {
    pub const REAL: Self = Self::nth(0);
    pub const CONTROL: Self = Self::nth(1).with(Stroke::Dashed);
    pub const DIFFERENCE: Self = Self::nth(2);
    pub const REFERENCE: Self = Self { colour: GREY, stroke: Stroke::Dotted };

    /// The style of the series at `place` among several of a kind.
    pub const fn nth(place: usize) -> Self {
        let stroke = if place / COLOURS.len() % 2 == 1 { Stroke::Dashed } else { Stroke::Solid };
        Self { colour: COLOURS[place % COLOURS.len()], stroke }
    }

    pub const fn with(self, stroke: Stroke) -> Self {
        Self { stroke, ..self }
    }
}
