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
    /// 1 where the behaviour rises along a direction, and else 0. The controls were fitted to permuted labels.
    #[serde(default)]
    rising: Option<Arms>,
    /// Each dose, and the behaviour at it. No dose is 0.
    steered: Vec<(f64, Arms)>,
    /// Without the subspace's part.
    erased: Edited,
    /// After erasure, with that part put back.
    restored: Arms,
    /// With a counterfactual's part in its place.
    inserted: Edited,
}

/// What is done to the layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EffectTest {
    /// The behaviour's gradient is taken, without an edit.
    Gradient,
    /// The direction is added at some dose.
    Steer,
    /// The subspace's part is removed.
    Erase,
    /// That part is removed and put back.
    Restore,
    /// A counterfactual's part is put in its place.
    Counterfactual,
}

impl EffectTest {
    /// Every one.
    pub const ALL: [Self; 5] = [Self::Gradient, Self::Steer, Self::Erase, Self::Restore, Self::Counterfactual];

    /// The name in results.
    pub fn name(self) -> &'static str {
        match self {
            Self::Gradient => "gradient",
            Self::Steer => "steer",
            Self::Erase => "erase",
            Self::Restore => "restore",
            Self::Counterfactual => "counterfactual",
        }
    }
}

/// What is measured of the behaviour.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EffectMeasure {
    /// The share of the squared gradient that lies in the subspace.
    Share,
    /// The change in the behaviour at one dose.
    Change,
    /// The least-squares slope of the behaviour on the dose.
    Slope,
    /// The change, signed by the way that the edit moves each text.
    AlignedChange,
    /// The size of the change.
    AbsoluteChange,
    /// The share of the texts whose behaviour rises along the direction (Kim et al. 2018).
    Tcav,
}

impl EffectMeasure {
    /// Every one.
    pub const ALL: [Self; 6] =
        [Self::Share, Self::Change, Self::Slope, Self::AlignedChange, Self::AbsoluteChange, Self::Tcav];

    /// The name in results.
    pub fn name(self) -> &'static str {
        match self {
            Self::Share => "share",
            Self::Change => "change",
            Self::Slope => "slope",
            Self::AlignedChange => "aligned_change",
            Self::AbsoluteChange => "absolute_change",
            Self::Tcav => "tcav",
        }
    }
}

/// One measure of one test, as a mean over the texts.
#[derive(Debug)]
pub struct Effect {
    /// What was done.
    pub test: EffectTest,
    /// The dose, if the effect is of one.
    pub dose: Option<f64>,
    /// What was measured.
    pub measure: EffectMeasure,
    /// For the probe's subspace and then for each random one.
    pub arms: Vec<Measurement>,
    /// The size of the first less that of the strongest of the others, paired, where larger is stronger.
    pub lead: Option<Measurement>,
}

impl Trials {
    /// Every measure of every test, on the same replicates.
    pub fn effects(&self, jackknife: &Jackknife) -> Vec<Effect> {
        use EffectMeasure::*;
        use EffectTest::*;
        let effect = |test, dose, measure, arms: &Arms| {
            let arms: Vec<Estimate> = arms.iter().map(|arm| jackknife.mean(arm, Scale::Linear)).collect();
            let strongest = arms[1..].iter().map(Estimate::magnitude).max_by(|a, b| a.value.total_cmp(&b.value));
            let lead = strongest.filter(|_| test != Restore).map(|strongest| arms[0].magnitude().minus(&strongest));
            Effect { test, dose, measure, arms: arms.iter().map(Estimate::measurement).collect(), lead }
        };
        let absolute = |arms| self.changes(arms, |change, _| change.abs());
        let aligned = |edited: &Edited| self.changes(&edited.arms, |change, text| change * edited.sides[text]);

        let mut effects = Vec::from_iter(self.gradient.iter().map(|arms| effect(Gradient, None, Share, arms)));
        effects.extend(self.rising.iter().map(|arms| {
            let arms = arms.iter().map(|arm| jackknife.mean(arm, Scale::Share).measurement()).collect();
            Effect { test: Gradient, dose: None, measure: Tcav, arms, lead: None }
        }));
        for (dose, arms) in &self.steered {
            effects.push(effect(Steer, Some(*dose), Change, &self.changes(arms, |change, _| change)));
        }
        effects.extend([
            effect(Steer, None, Slope, &self.slopes()),
            effect(Erase, None, AlignedChange, &aligned(&self.erased)),
            effect(Erase, None, AbsoluteChange, &absolute(&self.erased.arms)),
            effect(Restore, None, AbsoluteChange, &absolute(&self.restored)),
            effect(Counterfactual, None, AlignedChange, &aligned(&self.inserted)),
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
