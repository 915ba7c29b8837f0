//! What edits to a layer did to a model's behaviour, beside matched random edits.

use serde::Deserialize;

use crate::{Estimate, Jackknife, Measurement, Scale};

/// For the probe's subspace and then for each random one: a number for each text.
type Arms = Vec<Vec<f64>>;

/// The behaviour after an edit whose direction differs between texts.
#[derive(Debug, Deserialize)]
struct Edited {
    /// For each text: 1 if the edit moves it along the probe's direction, −1 if against it, or else 0.
    sides: Vec<f64>,
    /// The behaviour.
    arms: Arms,
}

/// A model's behaviour on some texts, as it is and under each edit.
#[derive(Debug, Deserialize)]
pub struct Trials {
    /// Without an edit.
    pub natural: Vec<f64>,
    /// The share of the squared gradient that lies in the subspace, unless the behaviour has no gradient.
    gradient: Option<Arms>,
    /// Each dose, and the behaviour at it. No dose is 0.
    steered: Vec<(f64, Arms)>,
    /// Without the subspace's part.
    erased: Edited,
    /// After erasure, with that part put back.
    restored: Arms,
    /// With a counterfactual's part in its place.
    inserted: Edited,
}

/// One measure of one test, as a mean over the texts.
#[derive(Debug)]
pub struct Effect {
    /// `gradient`, `steer`, `erase`, `restore` or `counterfactual`.
    pub test: &'static str,
    /// If it is of one dose.
    pub dose: Option<f64>,
    /// Its name.
    pub measure: &'static str,
    /// For the probe's subspace and then for each random one.
    pub arms: Vec<Measurement>,
    /// The size of the first less that of the strongest of the others, paired, where larger is stronger.
    pub lead: Option<Measurement>,
}

impl Trials {
    /// Every measure of every test, on the same replicates.
    pub fn effects(&self, jackknife: &Jackknife) -> Vec<Effect> {
        let effect = |test, dose, measure, arms: &Arms| {
            let arms: Vec<Estimate> = arms.iter().map(|arm| jackknife.mean(arm, Scale::Linear)).collect();
            let strongest = arms[1..].iter().map(Estimate::magnitude).max_by(|a, b| a.value.total_cmp(&b.value));
            let lead = strongest.filter(|_| test != "restore").map(|strongest| arms[0].magnitude().minus(&strongest));
            Effect { test, dose, measure, arms: arms.iter().map(Estimate::measurement).collect(), lead }
        };
        let absolute = |arms| self.changes(arms, |change, _| change.abs());
        let aligned = |edited: &Edited| self.changes(&edited.arms, |change, text| change * edited.sides[text]);

        let mut effects = Vec::from_iter(self.gradient.iter().map(|arms| effect("gradient", None, "share", arms)));
        for (dose, arms) in &self.steered {
            effects.push(effect("steer", Some(*dose), "change", &self.changes(arms, |change, _| change)));
        }
        effects.extend([
            effect("steer", None, "slope", &self.slopes()),
            effect("erase", None, "aligned_change", &aligned(&self.erased)),
            effect("erase", None, "absolute_change", &absolute(&self.erased.arms)),
            effect("restore", None, "absolute_change", &absolute(&self.restored)),
            effect("counterfactual", None, "aligned_change", &aligned(&self.inserted)),
        ]);
        effects
    }

    fn changes(&self, arms: &Arms, of: impl Fn(f64, usize) -> f64) -> Arms {
        let arm = |arm: &Vec<f64>| (0..arm.len()).map(|text| of(arm[text] - self.natural[text], text)).collect();
        arms.iter().map(arm).collect()
    }

    /// Each text's least-squares slope of behaviour on dose, the dose of 0 included.
    fn slopes(&self) -> Arms {
        let doses = || self.steered.iter().map(|(dose, _)| *dose).chain([0.0]);
        let centre = doses().sum::<f64>() / doses().count() as f64;
        let spread: f64 = doses().map(|dose| (dose - centre).powi(2)).sum();
        let slope = |arm: usize, text: usize| {
            let terms =
                self.steered.iter().map(|(dose, arms)| (dose - centre) * (arms[arm][text] - self.natural[text]));
            terms.sum::<f64>() / spread
        };
        (0..self.restored.len()).map(|arm| (0..self.natural.len()).map(|text| slope(arm, text)).collect()).collect()
    }
}
