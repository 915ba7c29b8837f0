//! The edits of one probe's subspace, for one behaviour.

use analysis::{EffectMeasure, EffectTest, Interval, Measurement};
use results::Results;
use results::tables::{Edit, InterventionRow};
use serde::Serialize;

use crate::figure::{Axis, Chart, Plot, Point, Series, Style};
use crate::grid::{Line, Table};
use crate::numbers::{Notation, Shown};
use crate::rows::{grouped, mean, range};
use crate::side_effects::SideEffects;
use crate::sweep::LayerSweep;

/// One measure of one test.
pub(crate) type Effect = &'static (EffectTest, EffectMeasure);

pub(crate) const GRADIENT_SHARE: Effect = &(EffectTest::Gradient, EffectMeasure::Share);
const CHANGE: Effect = &(EffectTest::Steer, EffectMeasure::Change);
pub(crate) const SLOPE: Effect = &(EffectTest::Steer, EffectMeasure::Slope);
pub(crate) const ERASED: Effect = &(EffectTest::Erase, EffectMeasure::AbsoluteChange);
pub(crate) const RESTORED: Effect = &(EffectTest::Restore, EffectMeasure::AbsoluteChange);
pub(crate) const COUNTERFACTUAL: Effect = &(EffectTest::Counterfactual, EffectMeasure::AlignedChange);

const TABULATED: [(Effect, &str); 10] = [
    (&(EffectTest::Unedited, EffectMeasure::Behaviour), "Unedited: the behaviour"),
    (&(EffectTest::Unedited, EffectMeasure::Spread), "Unedited: distance from its mean"),
    (GRADIENT_SHARE, "Share of the gradient"),
    (&(EffectTest::Jacobian, EffectMeasure::Share), "Share of the Jacobian of all logits"),
    (&(EffectTest::Gradient, EffectMeasure::Tcav), "TCAV, against permuted labels"),
    (SLOPE, "Steering: slope"),
    (&(EffectTest::Erase, EffectMeasure::AlignedChange), "Erasing: change along the edit"),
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
    towards: &'a str,
    chart: Option<Chart>,
    table: Table,
    side_effects: Option<Table>,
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

    /// The only eraser in these rows is the projection off the probe's own subspace.
    pub fn rows(&self, effect: Effect, edit: Edit) -> Vec<&'a InterventionRow> {
        let is_wanted = |row: &&InterventionRow| row.edit == edit && other_eraser(row).is_none();
        self.measured(effect).filter(is_wanted).collect()
    }

    fn measured(&self, (test, measure): Effect) -> impl Iterator<Item = &'a InterventionRow> {
        self.0.iter().copied().filter(move |row| row.test == *test && row.measure == *measure)
    }

    pub fn side_effects(&self) -> SideEffects<'_> {
        SideEffects(&self.0)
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
        let doses = grouped(self.rows(CHANGE, edit).into_iter(), |row| row.dose);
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
        Section {
            layer,
            behaviour,
            towards,
            chart: Plot { band_meaning: "95% intervals, and the range of the random ones", ..plot }.draw(axis, None),
            table: self.table(),
            side_effects: self.side_effects().table(),
        }
    }

    /// It has a line for each measure of the behaviour, and for each eraser.
    fn table(&self) -> Table {
        let has_covariance = self.0.iter().any(|row| row.edit == Edit::Covariance);
        let line = |name: &str, rows: &[&InterventionRow]| {
            let of = |edits: &[Edit]| Vec::from_iter(rows.iter().copied().filter(|row| edits.contains(&row.edit)));
            let estimate = |edit| Shown::new(Notation::Amount, of(&[edit]).pop().and_then(|row| row.measurement()));
            let spread = |controls: Vec<&InterventionRow>| {
                let interval = range(&controls, |row| row.value);
                Shown::new(
                    Notation::Amount,
                    mean(&controls, |row| row.value).map(|value| Measurement { value, interval }),
                )
            };
            let mut cells = vec![estimate(Edit::Probe), spread(of(&[Edit::Random, Edit::Permuted]))];
            cells.extend(has_covariance.then(|| spread(of(&[Edit::Covariance]))));
            cells.push(estimate(Edit::Lead));
            Line::new(name, cells)
        };
        let mut rows = Vec::new();
        for (effect, name) in TABULATED {
            for (eraser, of_eraser) in grouped(self.measured(effect), other_eraser) {
                rows.push(line(&eraser.map_or(name.into(), |method| format!("{name}, by {method}")), &of_eraser));
            }
        }
        let mut header = vec!["Test", "The probe's subspace", "Random ones (range)"];
        header.extend(has_covariance.then_some("Drawn by covariance (range)"));
        header.push("Lead over the strongest");
        Table { header: header.into_iter().map(String::from).collect(), rows }
    }
}

/// The method of the row's eraser, unless that is the probe's own.
fn other_eraser(row: &InterventionRow) -> Option<&str> {
    row.treatment().method.filter(|&method| method != "probe")
}
