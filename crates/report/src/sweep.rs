//! One task and probe along the layers.

use analysis::{Measurement, Metric};
use results::manifest::BaselineInput;
use results::tables::{LabelKind, SummaryRow};
use results::{Results, shown};

use crate::figure::{Axis, Chart, Depths, Plot, Point, Series, Stroke, Style};
use crate::numbers::{PrimaryMetric, without_interval};
use crate::rows::grouped;
use crate::study::StudyFacts;

/// More baselines than this would hide the layers; the table has them all.
const DRAWN_BASELINES: usize = 3;

/// The layers of more folds than this are counted and not listed.
const MOST_LISTED_FOLDS: usize = 5;

/// The summary's rows of one task and probe.
#[derive(Clone, Copy)]
pub(crate) struct LayerSweep<'a> {
    /// There is at least one row.
    pub rows: &'a [SummaryRow],
    /// The rows that are layers come first. The others are baselines, or pool the folds' own choices.
    pub layers: &'a [SummaryRow],
    pub metric: PrimaryMetric,
    /// The audit holds a layer against its controls and baselines by this score.
    pub contrast: PrimaryMetric,
}

impl<'a> LayerSweep<'a> {
    pub fn new(results: &Results, rows: &'a [SummaryRow]) -> Self {
        let layers = &rows[..results.manifest.study.data.layers.len().clamp(1, rows.len())];
        let metric = PrimaryMetric::of(rows[0].target);
        let contrast = results.manifest.commonest_share(&rows[0].task).map(Metric::for_contrasts);
        let contrast = contrast.filter(|&contrast| rows.iter().any(|row| row.metrics.get(contrast).is_some()));
        Self { rows, layers, metric, contrast: contrast.map_or(metric, PrimaryMetric::new) }
    }

    /// Whether one class is so common that the audit compares by AUROC.
    pub fn is_skewed(self) -> bool {
        self.contrast.metric == Metric::Auroc
    }

    pub fn probe(self) -> &'a str {
        &self.rows[0].probe
    }

    pub fn selected(self) -> Option<&'a SummaryRow> {
        self.rows.iter().find(|row| row.selected)
    }

    /// The selected layer; or where the folds differ on that, the one that does best on all their validation rows.
    pub fn focus(self) -> &'a SummaryRow {
        shown::focus(self.layers).unwrap_or(&self.rows[0])
    }

    /// The layers that the folds select, if they differ and the folder says. Many read as "layer_2 × 9, layer_6 × 1".
    pub fn fold_layers(self) -> Option<String> {
        let listed = self.selected()?.fold_layers.0.as_deref()?;
        let chosen = Vec::from_iter(listed.split(", "));
        let counts =
            self.layers.iter().map(|row| (&row.layer, chosen.iter().filter(|&&name| name == row.layer).count()));
        let counts = Vec::from_iter(counts.filter(|&(_, count)| count > 0));
        // A name that has a comma of its own is not found among the pieces.
        let is_counted = counts.iter().map(|(_, count)| count).sum::<usize>() == chosen.len();
        if chosen.len() <= MOST_LISTED_FOLDS || !is_counted {
            return Some(listed.into());
        }
        Some(Vec::from_iter(counts.iter().map(|(layer, count)| format!("{layer} × {count}"))).join(", "))
    }

    /// Whether `row` is one of [`Self::layers`].
    pub fn is_layer(self, row: &SummaryRow) -> bool {
        self.layers.iter().any(|layer| layer.layer == row.layer)
    }

    pub fn baselines(self) -> impl Iterator<Item = &'a SummaryRow> {
        self.rows[self.layers.len()..].iter().filter(|row| !row.selected)
    }

    /// The kind of the label sets that selectivity is against.
    pub fn control_kind(self) -> Option<LabelKind> {
        self.rows[0].control_kind
    }

    pub fn has_control_tasks(self) -> bool {
        self.control_kind() == Some(LabelKind::Control)
    }

    /// What a reader calls those label sets.
    pub fn controls_name(self) -> &'static str {
        if self.has_control_tasks() { "control tasks" } else { "permuted labels" }
    }

    /// A point for each layer that `read` has a value for. Its `x` is the layer's place, until it is drawn.
    pub fn series(
        self,
        name: impl Into<String>,
        style: Style,
        read: impl Fn(&'a SummaryRow) -> Option<Measurement>,
    ) -> Series {
        let point = |(place, row): (usize, &'a SummaryRow)| {
            let Measurement { value, interval } = read(row)?;
            Some(Point { x: place as f64, y: value, band: interval, label: row.layer.clone() })
        };
        Series::new(name, style, self.layers.iter().enumerate().filter_map(point))
    }

    /// A chart by depth. A lone layer gets none, since the tables have its figures.
    pub fn draw(self, plot: Plot) -> Option<Chart> {
        self.draw_at_any_depth(plot).filter(|_| self.layers.len() > 1)
    }

    /// As [`Self::draw`], for figures that no table of the page has.
    pub fn draw_at_any_depth(self, plot: Plot) -> Option<Chart> {
        let names: Vec<&str> = self.layers.iter().map(|row| row.layer.as_str()).collect();
        let selected = self.layers.iter().position(|row| row.selected);
        let Some(depths) = Depths::read(&names) else {
            return plot.draw(Axis::layers(&names), selected.map(|place| place as f64));
        };
        Plot { series: depths.arrange(plot.series), ..plot }.draw(depths.axis(), selected.map(|place| depths.of(place)))
    }

    pub fn is_tested(self) -> bool {
        self.layers.iter().all(|row| row.n_test.is_some())
    }

    /// The score that the figures show. For a rare class it is AUROC, if the layers and their controls have that.
    pub fn drawn_metric(self) -> PrimaryMetric {
        let is_ranked = |row: &SummaryRow| row.control.get().is_none() || row.control_auroc.0.is_some();
        if self.is_tested() && self.layers.iter().all(is_ranked) { self.contrast } else { self.metric }
    }

    /// The charts of score and selectivity. They show test rows if every layer has those, and else validation rows.
    pub fn charts(self, results: &Results) -> [Option<Chart>; 2] {
        let is_tested = self.is_tested();
        let metric = self.drawn_metric();
        let is_by_auroc = metric.metric == Metric::Auroc;
        let real =
            |row: &SummaryRow| if is_tested { row.metrics.get(metric.metric) } else { without_interval(row.val.get()) };
        let real_value = |row: &SummaryRow| real(row).map(|score| score.value);
        let control = |row: &SummaryRow| match (is_by_auroc, is_tested) {
            (true, _) => row.control_auroc.0,
            (false, true) => row.control.get(),
            (false, false) => row.val_control.get(),
        };
        let if_tested = |value: Option<f64>| without_interval(value.filter(|_| is_tested && !is_by_auroc));
        let mut scores = vec![
            self.series("real labels", Style::REAL, real),
            self.series(self.controls_name(), Style::CONTROL, |row| without_interval(control(row))),
            self.series("control ceiling", Style::CONTROL.with(Stroke::Dotted), |row| if_tested(row.control_ceiling)),
            self.series("majority class", Style::REFERENCE, |row| if_tested(row.majority_accuracy)),
            self.series("chance", Style::REFERENCE, |row| {
                without_interval(is_by_auroc.then_some(0.5)).or(row.metrics.get(Metric::Chance).filter(|_| is_tested))
            }),
            self.series("chain", Style::nth(2).with(Stroke::Dotted), |row| {
                row.metrics.get(Metric::ChainUuas).filter(|_| is_tested)
            }),
        ];
        for (index, (name, rows)) in self.strongest_baselines(results, &real_value).into_iter().enumerate() {
            let counterpart = |row: &SummaryRow| results.baselines.get(&row.layer)?.counterpart.as_ref();
            scores.push(self.series(name, Style::nth(3 + index).with(Stroke::Dotted), |layer| {
                let baseline = rows.iter().find(|row| counterpart(row).is_none_or(|name| *name == layer.layer))?;
                without_interval(real_value(baseline))
            }));
        }
        let selectivity = self.series("real minus control", Style::DIFFERENCE, |row| {
            // A control's R² counts as 0 at least.
            let difference = || Some(real_value(row)? - control(row)?.max(0.0));
            let selectivity = if is_by_auroc { row.auroc_selectivity.0 } else { row.selectivity };
            selectivity.filter(|_| is_tested).or_else(|| without_interval(difference()))
        });
        let part = if is_tested { "Test" } else { "Validation" };
        let lead = if is_by_auroc { "selectivity in AUROC" } else { "selectivity" };
        [(metric.name, metric.notation, scores), (lead, metric.difference, vec![selectivity])].map(
            |(what, notation, series)| {
                self.draw(Plot::new(format!("{part} {what} by depth"), format!("{part} {what}"), notation, series))
            },
        )
    }

    /// The name and the rows of each of the series of baselines that score highest.
    fn strongest_baselines(
        self,
        results: &Results,
        score: &dyn Fn(&SummaryRow) -> Option<f64>,
    ) -> Vec<(String, Vec<&'a SummaryRow>)> {
        let series = |row: &SummaryRow| match results.baselines.get(&row.layer) {
            Some(baseline) => BaselineInput::marked(&baseline.series),
            None => row.layer.clone(),
        };
        let mut baselines = grouped(self.baselines(), series);
        let best = |rows: &[&SummaryRow]| rows.iter().filter_map(|row| score(row)).fold(f64::MIN, f64::max);
        baselines.sort_by(|a, b| best(&b.1).total_cmp(&best(&a.1)));
        baselines.truncate(DRAWN_BASELINES);
        baselines
    }
}
