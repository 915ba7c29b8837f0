//! One label set on a job's rows: what each row weighs, and how well a probe's outputs match.

use std::ops::Range;

use analysis::{LabelSpace, Predictions};

use crate::Target;
use crate::input::class_counts::{ClassCounts, intercepts, training_figures};
use crate::input::target::RowWeights;

/// A fit's loss as training weights it, and its primary score.
pub(crate) type Figures = (Option<f64>, Option<f64>);

/// A row is named by its place among the training rows and then the validation rows.
pub(crate) struct Examples<'a> {
    pub train: &'a [usize],
    val: &'a [usize],
    pub target: Target<'a>,
    pub weights: RowWeights<'a>,
    /// A row's weight by its class, or a single one for all values. Over the training rows their mean is 1.
    class_weights: Vec<f32>,
    /// The outputs of the best model that has only intercepts.
    pub intercepts: Vec<f32>,
    /// The total weight of the validation rows.
    pub val_weight: f32,
}

impl<'a> Examples<'a> {
    pub fn new(target: Target<'a>, weights: RowWeights<'a>, train: &'a [usize], val: &'a [usize]) -> Self {
        let labels = target.on(train);
        let rows = train.len() as f64;
        let labelled = labels.clone().flatten().count().max(1) as f64;
        let (class_weights, intercepts) = match target.space {
            &LabelSpace::Classes { count, balance } => {
                let class_counts = ClassCounts::new(labels, count, balance);
                // Half a row keeps the logit of an absent class finite.
                let share = |(&count, weight): (&usize, &f64)| (count as f64 * weight).max(0.5 / labelled);
                let shares: Vec<f64> = class_counts.counts.iter().zip(&class_counts.row_weights).map(share).collect();
                (class_counts.row_weights.iter().map(|weight| (weight * rows) as f32).collect(), intercepts(&shares))
            }
            LabelSpace::Tags(_) | LabelSpace::Trees(_) => crate::input::target::never_routed(),
            LabelSpace::Values(values) => {
                let mean = |column| {
                    labels.clone().flatten().map(|label| f64::from(values.of(label)[column])).sum::<f64>() / labelled
                };
                (vec![(rows / labelled) as f32], (0..values.scales.len()).map(|column| mean(column) as f32).collect())
            }
        };
        let mut examples = Self { train, val, target, weights, class_weights, intercepts, val_weight: 0.0 };
        if weights.0.is_some() {
            let mean = examples.total_weight(0..train.len()) / rows as f32;
            examples.class_weights.iter_mut().for_each(|weight| *weight /= mean);
        }
        examples.val_weight = examples.total_weight(examples.validation());
        examples
    }

    /// The places of the validation rows.
    pub fn validation(&self) -> Range<usize> {
        self.train.len()..self.train.len() + self.val.len()
    }

    pub fn row(&self, place: usize) -> usize {
        self.train.get(place).copied().unwrap_or_else(|| self.val[place - self.train.len()])
    }

    pub fn label(&self, place: usize) -> Option<u32> {
        self.target.labels[self.row(place)]
    }

    /// A row without a label weighs nothing.
    pub fn weight(&self, place: usize) -> f32 {
        let by_label = |label: u32| self.class_weights[(label as usize).min(self.class_weights.len() - 1)];
        self.label(place).map_or(0.0, by_label) * self.weights.of(self.row(place))
    }

    fn total_weight(&self, places: Range<usize>) -> f32 {
        places.map(|place| f64::from(self.weight(place))).sum::<f64>().max(1e-30) as f32
    }

    /// The weighted mean loss of `outputs` for the rows at `places`. Values count in their own units, or standardised.
    pub fn loss(&self, places: Range<usize>, outputs: Vec<f32>, in_own_units: bool) -> f64 {
        let labels = places.clone().map(|place| self.label(place));
        let losses: Vec<f64> = match self.target.space {
            LabelSpace::Classes { .. } => Predictions::new(self.target.space, labels, outputs).losses().collect(),
            LabelSpace::Tags(_) | LabelSpace::Trees(_) => crate::input::target::never_routed(),
            LabelSpace::Values(values) => {
                let error = |((output, wanted), &scale): ((&f32, &f32), &f64)| {
                    0.5 * (f64::from(output - wanted) * if in_own_units { scale } else { 1.0 }).powi(2)
                };
                let of_row = |(outputs, label): (&[f32], Option<u32>)| {
                    Some(outputs.iter().zip(values.of(label?)).zip(&values.scales).map(error).sum::<f64>())
                };
                outputs.chunks(values.scales.len()).zip(labels).filter_map(of_row).collect()
            }
        };
        self.weighted_mean(places, &losses)
    }

    /// The mean of `losses`, of which each labelled row at `places` has one.
    pub fn weighted_mean(&self, places: Range<usize>, losses: &[f64]) -> f64 {
        let weights =
            places.clone().filter(|&place| self.label(place).is_some()).map(|place| f64::from(self.weight(place)));
        losses.iter().zip(weights).map(|(loss, weight)| loss * weight).sum::<f64>()
            / f64::from(self.total_weight(places))
    }

    /// The figures that follow from a probe's `outputs` for all training rows.
    pub fn figures(&self, outputs: Vec<f32>) -> Figures {
        let weighted = self.weights.0.map(|_| self.loss(0..self.train.len(), outputs.clone(), true));
        let predictions = Predictions::new(self.target.space, self.target.on(self.train), outputs);
        let (loss, primary) = training_figures(self.target.space, &predictions);
        (loss.map(|loss| weighted.unwrap_or(loss)), primary)
    }
}
