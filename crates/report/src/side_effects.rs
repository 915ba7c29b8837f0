//! What each edit does besides moving the behaviour, and whether that is too much for its effect to be selective.

use analysis::{EffectMeasure, EffectTest, Treatment};
use results::tables::{Edit, InterventionRow};

use crate::grid::{Line, Table};
use crate::numbers::{Notation, Shown};
use crate::rows::{grouped, mean};

/// An edit that costs the model's predictions more nats than this wrecks it.
const MAX_KL: f64 = 1.0;
/// So does one that takes a larger share of the rows off the manifold.
const MAX_OFF_MANIFOLD: f64 = 0.5;
/// A kept property may lose this much of its accuracy or R².
const MAX_LOSS: f64 = 0.1;

/// The side effects in some rows of one probe and behaviour. Those of an earlier release have none.
#[derive(Clone, Copy)]
pub(crate) struct SideEffects<'a>(pub &'a [&'a InterventionRow]);

impl<'a> SideEffects<'a> {
    fn rows(self, edit: Edit) -> impl Iterator<Item = &'a InterventionRow> + Clone {
        self.0.iter().copied().filter(move |row| row.measure.is_side_effect() && row.edit == edit)
    }

    /// What the worst step of steering does, if that wrecks the model.
    pub fn wreckage(self) -> Option<String> {
        let wrecking = self.rows(Edit::Probe).filter(|row| row.test == EffectTest::Steer && wrecks(row));
        let row = wrecking.max_by(|a, b| a.value.unwrap_or(0.0).total_cmp(&b.value.unwrap_or(0.0)))?;
        let (dose, amount) = (row.dose?, notation(&row.measure).show(row.value?));
        Some(match row.measure {
            EffectMeasure::Kl => format!("A dose of {dose} wrecks the model: its predictions diverge by {amount} nats"),
            _ => format!("A dose of {dose} wrecks the model: {amount} of the rows leave the manifold"),
        })
    }

    /// What a step of steering costs a kept property, if that is clearly too much.
    pub fn collateral(self) -> Option<String> {
        self.rows(Edit::Probe).filter(|row| row.test == EffectTest::Steer).find_map(|row| {
            let (column, before) = self.harmed(row)?;
            let [before, after] = [before, row.value?].map(|score| Notation::Plain.show(score));
            Some(format!("A dose of {} takes the score of “{column}” from {before} to {after}", row.dose?))
        })
    }

    /// The kept column and its unedited score, if `row` lies far and clearly below that.
    fn harmed(self, row: &'a InterventionRow) -> Option<(&'a str, f64)> {
        let EffectMeasure::Kept(column) = &row.measure else { return None };
        let is_unedited = |other: &&InterventionRow| other.test == EffectTest::Unedited && other.measure == row.measure;
        let before = self.rows(Edit::Probe).find(is_unedited)?.value?;
        let is_clear = row.interval.is_none_or(|interval| interval.high < before);
        (is_clear && row.value? < before - MAX_LOSS).then_some((column, before))
    }

    /// It has a line for each edit, and a column for each side effect.
    pub fn table(self) -> Option<Table> {
        let mut measures: Vec<&EffectMeasure> =
            grouped(self.rows(Edit::Probe), |row| &row.measure).into_iter().map(|(measure, _)| measure).collect();
        measures.sort_by_key(|measure| matches!(measure, EffectMeasure::Kept(_)));
        let has_kl = measures.contains(&&EffectMeasure::Kl);
        let line = |(treatment, rows): (Treatment, Vec<&'a InterventionRow>)| {
            let cell = |&measure: &&EffectMeasure| {
                let row = rows.iter().find(|row| row.measure == *measure);
                Shown::new(notation(measure), row.and_then(|row| row.measurement()))
            };
            let is_matched = |row: &&InterventionRow| row.treatment() == treatment && row.measure == EffectMeasure::Kl;
            let random: Vec<&InterventionRow> = self.rows(Edit::Random).filter(is_matched).collect();
            let random_kl = has_kl.then(|| Shown::plain(Notation::Amount, mean(&random, |row| row.value)));
            let harm = rows.iter().find_map(|row| self.harmed(row)).map(|(column, _)| format!("harms {column}"));
            let verdict = if rows.iter().any(|row| wrecks(row)) { Some("wrecks the model".into()) } else { harm };
            let cells = measures.iter().map(cell).chain(random_kl).chain([Shown::text(verdict.unwrap_or_default())]);
            Line::new(&name(treatment), cells)
        };
        let edits = self.rows(Edit::Probe).filter(|row| row.test != EffectTest::Restore);
        let rows: Vec<Line> = grouped(edits, InterventionRow::treatment).into_iter().map(line).collect();
        let mut header = vec!["Side effects of".to_owned()];
        header.extend(measures.iter().map(|measure| heading(measure)));
        header.extend(has_kl.then(|| "KL of random edits".into()));
        header.push("Caution".into());
        (!rows.is_empty()).then_some(Table { header, rows })
    }
}

fn wrecks(row: &InterventionRow) -> bool {
    match row.measure {
        EffectMeasure::Kl => row.value > Some(MAX_KL),
        EffectMeasure::OffManifold => row.value > Some(MAX_OFF_MANIFOLD),
        _ => false,
    }
}

fn name(treatment: Treatment) -> String {
    match treatment {
        Treatment { dose: Some(dose), .. } => format!("A dose of {dose}").replace('-', "−"),
        Treatment { method: Some(method), .. } => format!("Erasing by {method}"),
        Treatment { test: EffectTest::Unedited, .. } => "No edit".into(),
        Treatment { test, .. } => format!("The {}", test.name()),
    }
}

fn heading(measure: &EffectMeasure) -> String {
    match measure {
        EffectMeasure::Kl => "KL (nats)".into(),
        EffectMeasure::Kept(column) => format!("Score of {column}"),
        _ => "Off the manifold".into(),
    }
}

fn notation(measure: &EffectMeasure) -> Notation {
    match measure {
        EffectMeasure::OffManifold => Notation::Percent,
        EffectMeasure::Kl => Notation::Amount,
        _ => Notation::Plain,
    }
}
