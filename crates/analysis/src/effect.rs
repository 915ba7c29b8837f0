//! What edits to a layer did to a model's behaviour, and what else they did, beside matched random edits.

use serde::Deserialize;

use crate::{Estimate, Jackknife, Measurement, Scale};

/// The probe's subspace comes first, and then each control. Each has a number for each text.
type Columns = Vec<Vec<f64>>;

/// What was found with one edit, or with none. Each list has a number for each text.
#[derive(Debug, Deserialize)]
struct Outcome {
    behaviour: Vec<f64>,
    /// This is 1 where the row lies further out than natural rows do, and else 0.
    off_manifold: Vec<f64>,
    /// The divergence of the predicted token, in nats, if the model predicts one.
    kl: Option<Vec<f64>>,
    /// Each kept property has the texts' terms of its score.
    kept: Vec<Vec<f64>>,
}

/// An edit whose direction differs between texts.
#[derive(Debug, Deserialize)]
struct Edited {
    /// For each text: 1 if the edit moves it along the probe's direction, −1 if against it, or else 0.
    sides: Vec<f64>,
    /// The edit comes first, and then each of its controls.
    arms: Vec<Outcome>,
}

/// A property that the edits should leave alone.
#[derive(Debug, Deserialize)]
struct Kept {
    column: String,
    /// Its score is an accuracy if it has classes, and else R².
    has_classes: bool,
}

/// A model's behaviour on some texts, as it is and under each edit.
#[derive(Debug, Deserialize)]
pub struct Trials {
    /// So many of an edit's controls are uniform. Any after those were drawn by the activations' covariance.
    pub controls: usize,
    kept: Vec<Kept>,
    natural: Outcome,
    /// The share of the squared gradient that lies in the subspace, unless the behaviour has no gradient.
    gradient: Option<Columns>,
    /// 1 where the behaviour rises along a direction, and else 0. The controls were fitted to permuted labels.
    rising: Option<Columns>,
    /// The share of the logits' squared Jacobian that lies in the subspace, unless they have none.
    jacobian: Option<Columns>,
    /// Each dose, and the outcomes at it. No dose is 0.
    steered: Vec<(f64, Vec<Outcome>)>,
    /// Each eraser's method, and the outcomes after it.
    erased: Vec<(String, Edited)>,
    /// The probe's part was erased, and then put back.
    restored: Vec<Outcome>,
    /// A counterfactual's part was put in its place.
    inserted: Edited,
}

/// What is done to the layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EffectTest {
    /// The model is left as it is.
    Unedited,
    /// The behaviour's gradient is taken, without an edit.
    Gradient,
    /// The Jacobian of all logits is taken, without an edit.
    Jacobian,
    /// The direction is added at some dose.
    Steer,
    /// An eraser is applied.
    Erase,
    /// The subspace's part is removed and put back.
    Restore,
    /// A counterfactual's part is put in its place.
    Counterfactual,
}

impl EffectTest {
    /// Every one.
    pub const ALL: [Self; 7] =
        [Self::Unedited, Self::Gradient, Self::Jacobian, Self::Steer, Self::Erase, Self::Restore, Self::Counterfactual];

    /// The name in results.
    pub fn name(self) -> &'static str {
        match self {
            Self::Unedited => "none",
            Self::Gradient => "gradient",
            Self::Jacobian => "jacobian",
            Self::Steer => "steer",
            Self::Erase => "erase",
            Self::Restore => "restore",
            Self::Counterfactual => "counterfactual",
        }
    }
}

/// What is measured.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EffectMeasure {
    /// The behaviour itself.
    Behaviour,
    /// The distance of a text's behaviour from the mean.
    Spread,
    /// The share of the squared gradient or Jacobian that lies in the subspace.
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
    /// The share of the rows that lie further out than natural rows do.
    OffManifold,
    /// The divergence of the predicted token's distribution, in nats.
    Kl,
    /// The score on this column of probes that were fitted without the edit.
    Kept(String),
}

impl EffectMeasure {
    /// The measure that has this name in results.
    pub fn named(name: &str) -> Option<Self> {
        use EffectMeasure::*;
        let fixed = [Behaviour, Spread, Share, Change, Slope, AlignedChange, AbsoluteChange, Tcav, OffManifold, Kl];
        let kept = name.strip_prefix("keep:").map(|column| Kept(column.into()));
        kept.or_else(|| fixed.into_iter().find(|known| known.to_string() == name))
    }

    /// Whether it shows what an edit does besides moving the behaviour.
    pub fn is_side_effect(&self) -> bool {
        matches!(self, Self::OffManifold | Self::Kl | Self::Kept(_))
    }
}

impl std::fmt::Display for EffectMeasure {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(match self {
            Self::Behaviour => "behaviour",
            Self::Spread => "spread",
            Self::Share => "share",
            Self::Change => "change",
            Self::Slope => "slope",
            Self::AlignedChange => "aligned_change",
            Self::AbsoluteChange => "absolute_change",
            Self::Tcav => "tcav",
            Self::OffManifold => "off_manifold",
            Self::Kl => "kl",
            Self::Kept(column) => return write!(out, "keep:{column}"),
        })
    }
}

/// One edit, or the lack of one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Treatment<'a> {
    /// What was done.
    pub test: EffectTest,
    /// An erasure has its eraser's method.
    pub method: Option<&'a str>,
    /// A step of steering has its dose.
    pub dose: Option<f64>,
}

impl From<EffectTest> for Treatment<'_> {
    fn from(test: EffectTest) -> Self {
        Self { test, method: None, dose: None }
    }
}

/// One measure of one treatment, as a mean over the texts.
#[derive(Debug)]
pub struct Effect<'a> {
    /// What was done.
    pub treatment: Treatment<'a>,
    /// What was measured.
    pub measure: EffectMeasure,
    /// The edit comes first, and then each of its controls.
    pub arms: Vec<Measurement>,
    /// The size of the first less that of the strongest of the others, paired, where larger is stronger.
    pub lead: Option<Measurement>,
}

/// Gathers the effects of some trials, all on the same replicates.
struct Tally<'a, 'b> {
    trials: &'a Trials,
    jackknife: &'b Jackknife<'b>,
    effects: Vec<Effect<'a>>,
}

impl<'a> Tally<'a, '_> {
    fn add<C: AsRef<[f64]>>(&mut self, treatment: Treatment<'a>, measure: EffectMeasure, scale: Scale, arms: &[C]) {
        let arms = arms.iter().map(|arm| self.jackknife.mean(arm.as_ref(), scale).measurement()).collect();
        self.effects.push(Effect { treatment, measure, arms, lead: None });
    }

    fn add_with_lead(&mut self, treatment: Treatment<'a>, measure: EffectMeasure, arms: &Columns) {
        let arms: Vec<Estimate> = arms.iter().map(|arm| self.jackknife.mean(arm, Scale::Linear)).collect();
        let strongest = arms[1..].iter().map(Estimate::magnitude).max_by(|a, b| a.value.total_cmp(&b.value));
        let lead = strongest.map(|strongest| arms[0].magnitude().minus(&strongest));
        self.effects.push(Effect { treatment, measure, arms: arms.iter().map(Estimate::measurement).collect(), lead });
    }

    fn add_side_effects(&mut self, treatment: Treatment<'a>, arms: &[Outcome]) {
        let off_manifold = Vec::from_iter(arms.iter().map(|arm| &arm.off_manifold));
        self.add(treatment, EffectMeasure::OffManifold, Scale::Share, &off_manifold);
        if let Some(divergences) = arms.iter().map(|arm| arm.kl.as_ref()).collect::<Option<Vec<_>>>() {
            self.add(treatment, EffectMeasure::Kl, Scale::NonNegative, &divergences);
        }
        for (index, kept) in self.trials.kept.iter().enumerate() {
            let scale = if kept.has_classes { Scale::Share } else { Scale::Linear };
            let credit = Vec::from_iter(arms.iter().map(|arm| &arm.kept[index]));
            self.add(treatment, EffectMeasure::Kept(kept.column.clone()), scale, &credit);
        }
    }
}

impl Trials {
    /// The number of texts.
    pub fn texts(&self) -> usize {
        self.natural.behaviour.len()
    }

    /// Every measure of every test, on the same replicates.
    pub fn effects(&self, jackknife: &Jackknife) -> Vec<Effect<'_>> {
        use EffectMeasure::*;
        use EffectTest::*;
        let absolute = |arms| self.changes(arms, |change, _| change.abs());
        let aligned = |edited: &Edited| self.changes(&edited.arms, |change, text| change * edited.sides[text]);
        let mut tally = Tally { trials: self, jackknife, effects: Vec::new() };

        let natural = &self.natural.behaviour;
        let centre = crate::mean(natural).unwrap_or(0.0);
        let distances = Vec::from_iter(natural.iter().map(|value| (value - centre).abs()));
        tally.add(Unedited.into(), Behaviour, Scale::Linear, &[natural]);
        tally.add(Unedited.into(), Spread, Scale::NonNegative, &[distances]);
        tally.add_side_effects(Unedited.into(), std::slice::from_ref(&self.natural));
        if let Some(arms) = &self.gradient {
            tally.add_with_lead(Gradient.into(), Share, arms);
        }
        if let Some(arms) = &self.rising {
            tally.add(Gradient.into(), Tcav, Scale::Share, arms);
        }
        if let Some(arms) = &self.jacobian {
            tally.add_with_lead(Jacobian.into(), Share, arms);
        }
        for (dose, arms) in &self.steered {
            let treatment = Treatment { dose: Some(*dose), ..Steer.into() };
            tally.add_with_lead(treatment, Change, &self.changes(arms, |change, _| change));
            tally.add_side_effects(treatment, arms);
        }
        tally.add_with_lead(Steer.into(), Slope, &self.slopes());
        for (method, erased) in &self.erased {
            let treatment = Treatment { method: Some(method), ..Erase.into() };
            tally.add_with_lead(treatment, AlignedChange, &aligned(erased));
            tally.add_with_lead(treatment, AbsoluteChange, &absolute(&erased.arms));
            tally.add_side_effects(treatment, &erased.arms);
        }
        tally.add(Restore.into(), AbsoluteChange, Scale::Linear, &absolute(&self.restored));
        tally.add_side_effects(Restore.into(), &self.restored);
        tally.add_with_lead(Counterfactual.into(), AlignedChange, &aligned(&self.inserted));
        tally.add_side_effects(Counterfactual.into(), &self.inserted.arms);
        tally.effects
    }

    fn change(&self, arm: &Outcome, text: usize) -> f64 {
        arm.behaviour[text] - self.natural.behaviour[text]
    }

    fn changes(&self, arms: &[Outcome], of: impl Fn(f64, usize) -> f64) -> Columns {
        arms.iter().map(|arm| (0..self.texts()).map(|text| of(self.change(arm, text), text)).collect()).collect()
    }

    /// Each text's least-squares slope of behaviour on dose, the dose of 0 included.
    fn slopes(&self) -> Columns {
        let doses = || self.steered.iter().map(|(dose, _)| *dose).chain([0.0]);
        let centre = doses().sum::<f64>() / doses().count() as f64;
        let spread: f64 = doses().map(|dose| (dose - centre).powi(2)).sum();
        let slope = |arm: usize, text: usize| {
            let terms = self.steered.iter().map(|(dose, arms)| (dose - centre) * self.change(&arms[arm], text));
            terms.sum::<f64>() / spread
        };
        (0..=self.controls).map(|arm| (0..self.texts()).map(|text| slope(arm, text)).collect()).collect()
    }
}
