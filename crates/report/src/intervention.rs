//! The edits of one probe's subspace, for one behaviour.

use analysis::{EffectMeasure, EffectTest, Interval};
use results::Results;
use results::tables::{Edit, InterventionRow};
use serde::Serialize;

use crate::figure::{Axis, Chart, Plot, Point, Series, Style};
use crate::grid::{Line, Table};
use crate::numbers::{Notation, Shown};
use crate::rows::{grouped, mean, range};
use crate::sweep::LayerSweep;

/// One measure of one test.
pub(crate) type Effect = (EffectTest, EffectMeasure);

pub(crate) const GRADIENT_SHARE: Effect = (EffectTest::Gradient, EffectMeasure::Share);
pub(crate) const SLOPE: Effect = (EffectTest::Steer, EffectMeasure::Slope);
pub(crate) const ERASED: Effect = (EffectTest::Erase, EffectMeasure::AbsoluteChange);
pub(crate) const RESTORED: Effect = (EffectTest::Restore, EffectMeasure::AbsoluteChange);
pub(crate) const COUNTERFACTUAL: Effect = (EffectTest::Counterfactual, EffectMeasure::AlignedChange);

const TABULATED: [(Effect, &str); 7] = [
    (GRADIENT_SHARE, "Share of the gradient"),
    ((EffectTest::Gradient, EffectMeasure::Tcav), "TCAV, against permuted labels"),
    (SLOPE, "Steering: slope"),
    ((EffectTest::Erase, EffectMeasure::AlignedChange), "Erasing: change along the edit"),
    (ERASED, "Erasing: size of the change"),
    (RESTORED, "Restoring: size of what remains"),
    (COUNTERFACTUAL, "Counterfactual: change along the edit"),
];

/// The rows of one probe and behaviour. There is at least one.
pub(crate) struct Intervention<'a>(Vec<&'a InterventionRow>);

#[derive(Serialize)]
pub(crate) struct Section<'a> {
    layer: &'a str,
    behaviour: &'a str,
    chart: Option<Chart>,
    table: Table,
}

impl<'a> Intervention<'a> {
    pub fn all(results: &'a Results, sweep: LayerSweep) -> Vec<Self> {
        let rows = results.interventions.of_probe(&sweep.rows[0]);
        grouped(rows, |row| (&row.id, &row.behaviour, &row.towards)).into_iter().map(|(_, rows)| Self(rows)).collect()
    }

    /// A row to read the fields from that all its rows share.
    pub fn shared(&self) -> &'a InterventionRow {
        self.0[0]
    }

    pub fn rows(&self, effect: Effect, edit: Edit) -> Vec<&'a InterventionRow> {
        self.0.iter().copied().filter(|row| (row.test, row.measure) == effect && row.edit == edit).collect()
    }

    pub fn row(&self, effect: Effect, edit: Edit) -> Option<&'a InterventionRow> {
        self.rows(effect, edit).pop()
    }

    /// The mean change at each dose, 0 included: with its interval for the probe, or its range for the controls.
    pub fn response(&self, edit: Edit) -> Vec<Point> {
        let point = |x: f64, y, band| Point { x, y, band, label: format!("dose {x}") };
        let at_dose = |(dose, rows): (Option<f64>, Vec<&InterventionRow>)| {
            let band = if edit == Edit::Random { range(&rows, |row| row.value) } else { rows[0].interval };
            Some(point(dose?, mean(&rows, |row| row.value)?, band))
        };
        let doses = grouped(self.rows((EffectTest::Steer, EffectMeasure::Change), edit).into_iter(), |row| row.dose);
        let mut points: Vec<Point> = doses.into_iter().filter_map(at_dose).collect();
        let has_bands = points.iter().any(|point| point.band.is_some());
        points.push(point(0.0, 0.0, has_bands.then_some(Interval { low: 0.0, high: 0.0 })));
        points.sort_by(|a, b| a.x.total_cmp(&b.x));
        points
    }

    pub fn section(&self) -> Section<'a> {
        let InterventionRow { layer, behaviour, towards, .. } = self.shared();
        let controls = self.rows(SLOPE, Edit::Random).len();
        let series = vec![
            Series::new("the probe's direction", Style::REAL, self.response(Edit::Probe)),
            Series::new(format!("{controls} random directions"), Style::CONTROL, self.response(Edit::Random)),
        ];
        let plot =
            Plot::new(format!("Dose response in {layer}"), format!("Change in {behaviour}"), Notation::Amount, series);
        let doses = plot.points().map(|point| point.x);
        let axis = Axis::linear(&format!("Dose towards {towards} (standard deviations)"), Notation::Amount, doses);
        let line = |(effect, name): (Effect, &str)| {
            let estimate = |row: &InterventionRow| Shown::new(Notation::Amount, row.measurement());
            let random = [Edit::Random, Edit::Permuted].map(|control| self.rows(effect, control)).concat();
            let spread = mean(&random, |row| row.value)
                .map(|value| analysis::Measurement { value, interval: range(&random, |row| row.value) });
            let cells = [
                estimate(self.row(effect, Edit::Probe)?),
                Shown::new(Notation::Amount, spread),
                self.row(effect, Edit::Lead).map(estimate).unwrap_or_default(),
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
                rows: TABULATED.into_iter().filter_map(line).collect(),
            },
        }
    }
}
