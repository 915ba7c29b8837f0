//! The edits of one probe's subspace, for one behaviour.

use serde::Serialize;

use crate::Results;
use crate::depth::Depth;
use crate::figure::{Axis, Chart, Plot, Point, Series, Style};
use crate::grid::{Line, Table};
use crate::numbers::{Shown, Unit};
use crate::table::{Row, grouped, mean, range};

const MEASURES: [(&str, &str, &str); 6] = [
    ("gradient", "share", "Share of the gradient"),
    ("steer", "slope", "Steering: slope"),
    ("erase", "aligned_change", "Erasing: change along the edit"),
    ("erase", "absolute_change", "Erasing: size of the change"),
    ("restore", "absolute_change", "Restoring: size of what remains"),
    ("counterfactual", "aligned_change", "Counterfactual: change along the edit"),
];

/// Its rows of `interventions.csv`. There is at least one.
pub(crate) struct Intervention<'a>(Vec<&'a Row>);

#[derive(Serialize)]
pub(crate) struct Section<'a> {
    layer: &'a str,
    behaviour: &'a str,
    chart: Option<Chart>,
    table: Table,
}

impl<'a> Intervention<'a> {
    pub fn all(results: &'a Results, depth: Depth) -> Vec<Self> {
        let key = |row: &'a Row| ["id", "behaviour", "towards"].map(|column| row.text(column));
        grouped(results.interventions.beside(&depth.rows[0]), key).into_iter().map(|(_, rows)| Self(rows)).collect()
    }

    /// A cell that all its rows share.
    pub fn text(&self, column: &str) -> &'a str {
        self.0[0].text(column)
    }

    pub fn rows(&self, test: &str, measure: &str, edit: &str) -> Vec<&'a Row> {
        let is_own = |row: &&Row| ["test", "measure", "edit"].map(|column| row.text(column)) == [test, measure, edit];
        self.0.iter().copied().filter(is_own).collect()
    }

    pub fn row(&self, test: &str, measure: &str, edit: &str) -> Option<&'a Row> {
        self.rows(test, measure, edit).pop()
    }

    fn controls(&self) -> usize {
        self.rows("steer", "slope", "random").len()
    }

    /// The mean change at each dose, 0 included: with its interval for the probe, or its range for the controls.
    pub fn response(&self, edit: &str) -> Vec<Point> {
        let point = |x: f64, y, band| Point { x, y, band, label: format!("dose {x}") };
        let at_dose = |(dose, rows): (Option<f64>, Vec<&Row>)| {
            let band = if edit == "random" { range(&rows, "value") } else { rows[0].interval("") };
            Some(point(dose?, mean(&rows, "value")?, band))
        };
        let doses = grouped(self.rows("steer", "change", edit).into_iter(), |row| row.number("dose"));
        let mut points: Vec<Point> = doses.into_iter().filter_map(at_dose).collect();
        points.push(point(0.0, 0.0, points.iter().any(|point| point.band.is_some()).then_some((0.0, 0.0))));
        points.sort_by(|a, b| a.x.total_cmp(&b.x));
        points
    }

    pub fn section(&self) -> Section<'a> {
        let [layer, behaviour, towards] = ["layer", "behaviour", "towards"].map(|column| self.text(column));
        let series = vec![
            Series::new("the probe's direction", Style::REAL, self.response("probe")),
            Series::new(format!("{} random directions", self.controls()), Style::CONTROL, self.response("random")),
        ];
        let plot =
            Plot::new(format!("Dose response in {layer}"), format!("Change in {behaviour}"), Unit::Amount, series);
        let doses = plot.points().map(|point| point.x);
        let axis = Axis::linear(&format!("Dose towards {towards} (standard deviations)"), Unit::Amount, doses);
        let line = |(test, measure, name): (&str, &str, &str)| {
            let estimate = |row: &Row| Shown::new(Unit::Amount, row.number("value"), row.interval(""));
            let random = self.rows(test, measure, "random");
            let cells = [
                estimate(self.row(test, measure, "probe")?),
                Shown::new(Unit::Amount, mean(&random, "value"), range(&random, "value")),
                self.row(test, measure, "lead").map(estimate).unwrap_or_default(),
            ];
            Some(Line::new(name, cells))
        };
        let header = ["Test", "The probe's subspace", "Random ones (range)", "Lead over the strongest"];
        Section {
            layer,
            behaviour,
            chart: Plot { band_meaning: "Bands: 95% intervals, and the range of the random ones", ..plot }
                .draw(axis, None),
            table: Table {
                header: header.map(String::from).into(),
                rows: MEASURES.into_iter().filter_map(line).collect(),
            },
        }
    }
}
