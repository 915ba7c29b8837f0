//! One task and probe along the layers.

use crate::Results;
use crate::figure::{Axis, Chart, Plot, Point, Series, Stroke, Style};
use crate::numbers::Headline;
use crate::table::{Row, grouped};

/// More baselines than this would hide the layers; the table has them all.
const DRAWN_BASELINES: usize = 3;

/// A value, perhaps with an interval.
pub(crate) type Reading = Option<(f64, Option<(f64, f64)>)>;

/// The summary rows of one task and probe.
#[derive(Clone, Copy)]
pub(crate) struct Depth<'a> {
    /// At least one.
    pub rows: &'a [Row],
    /// Those that are layers, which come first.
    pub layers: &'a [Row],
    pub headline: Headline,
}

impl<'a> Depth<'a> {
    pub fn new(results: &Results, rows: &'a [Row]) -> Self {
        Self {
            rows,
            layers: &rows[..results.manifest.layer_count().clamp(1, rows.len())],
            headline: Headline::of(&rows[0]),
        }
    }

    pub fn selected(self) -> Option<&'a Row> {
        self.rows.iter().find(|row| row.is_selected())
    }

    /// The selected layer; or where the folds differ on that, the one that does best on all their validation rows.
    pub fn focus(self) -> &'a Row {
        let loss = |row: &Row| if row.is_selected() { f64::MIN } else { row.number("val_loss").unwrap_or(f64::MAX) };
        self.layers.iter().min_by(|a, b| loss(a).total_cmp(&loss(b))).unwrap_or(&self.rows[0])
    }

    /// Whether `row` is one of [`Self::layers`].
    pub fn is_layer(self, row: &Row) -> bool {
        self.layers.iter().any(|layer| layer.text("layer") == row.text("layer"))
    }

    pub fn baselines(self) -> impl Iterator<Item = &'a Row> {
        self.rows[self.layers.len()..].iter().filter(|row| !row.is_selected())
    }

    /// What `control_kind` calls the label sets that selectivity is against, and what a reader does.
    pub fn controls(self) -> (&'a str, &'static str) {
        let kind = self.rows[0].text("control_kind");
        (kind, if kind == "control" { "control tasks" } else { "permuted labels" })
    }

    pub fn series(self, name: impl Into<String>, style: Style, read: impl Fn(&'a Row) -> Reading) -> Series {
        let point = |(place, row): (usize, &'a Row)| {
            read(row).map(|(y, band)| Point { x: place as f64, y, band, label: row.text("layer").into() })
        };
        Series::new(name, style, self.layers.iter().enumerate().filter_map(point))
    }

    pub fn draw(self, plot: Plot) -> Option<Chart> {
        let names: Vec<&str> = self.layers.iter().map(|row| row.text("layer")).collect();
        plot.draw(Axis::layers(&names), self.layers.iter().position(Row::is_selected).map(|place| place as f64))
    }

    pub fn is_tested(self) -> bool {
        self.layers.iter().all(|row| row.number("n_test").is_some())
    }

    /// Score and selectivity: on test rows if every layer has those, else on validation rows.
    pub fn charts(self, results: &Results) -> impl Iterator<Item = Chart> + use<'a> {
        let (headline, (part, prefix)) =
            (self.headline, if self.is_tested() { ("Test", "") } else { ("Validation", "val_") });
        let [real, control] =
            ["", "control_"].map(|kind| move |row: &Row| headline.read(row, &format!("{prefix}{kind}")));
        let interval = |row: &Row, column: &str| row.interval(&format!("{column}_")).filter(|_| prefix.is_empty());
        let plain = |value: Option<f64>| value.map(|value| (value, None));
        let mut scores = vec![
            self.series("real labels", Style::REAL, |row| Some((real(row)?, interval(row, headline.column)))),
            self.series(self.controls().1, Style::CONTROL, |row| plain(control(row))),
            self.series("control ceiling", Style::CONTROL.with(Stroke::Dotted), |row| {
                plain(row.number("control_ceiling").filter(|_| prefix.is_empty()))
            }),
            self.series("majority class", Style::REFERENCE, |row| {
                plain(row.number("majority_accuracy").filter(|_| prefix.is_empty()))
            }),
        ];
        for (place, (name, rows)) in self.strongest_baselines(results, &real).into_iter().enumerate() {
            let own = |layer: &Row| {
                let counterpart = |row: &Row| results.baselines.get(row.text("layer"))?.layer.as_deref();
                rows.iter().find(|row| counterpart(row).is_none_or(|own| own == layer.text("layer")))
            };
            scores
                .push(self.series(name, Style::nth(3 + place).with(Stroke::Dotted), |layer| plain(real(own(layer)?))));
        }
        let selectivity = self.series("real minus control", Style::DIFFERENCE, |row| {
            // A control's R² counts as 0 at least.
            let value = row.number("selectivity").filter(|_| prefix.is_empty());
            Some((value.or_else(|| Some(real(row)? - control(row)?.max(0.0)))?, interval(row, "selectivity")))
        });
        [(headline.name, headline.unit, scores), ("selectivity", headline.difference, vec![selectivity])]
            .into_iter()
            .filter_map(move |(what, unit, series)| {
                self.draw(Plot::new(format!("{part} {what} by depth"), format!("{part} {what}"), unit, series))
            })
    }

    fn strongest_baselines(
        self,
        results: &Results,
        score: &dyn Fn(&Row) -> Option<f64>,
    ) -> Vec<(String, Vec<&'a Row>)> {
        let series = |row: &Row| {
            let name = row.text("layer");
            results.baselines.get(name).map_or(name, |baseline| &baseline.series).to_owned()
        };
        let mut baselines = grouped(self.baselines(), series);
        let best = |rows: &[&Row]| rows.iter().filter_map(|row| score(row)).fold(f64::MIN, f64::max);
        baselines.sort_by(|a, b| best(&b.1).total_cmp(&best(&a.1)));
        baselines.truncate(DRAWN_BASELINES);
        baselines
    }
}
