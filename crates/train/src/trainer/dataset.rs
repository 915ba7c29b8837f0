//! What a trainer is given: layers of features, label sets, and the weights of rows.

use std::ops::Range;
use std::sync::Arc;

use analysis::{LabelSpace, TagSets, Values};
use burn::tensor::{FloatDType, Tensor};
use kernels::Device;
use kernels::standardize::widen;

use super::sparse_inputs::Entries;
use crate::{Grid, RawRows, Target, TrainError};

fn invalid<T>(argument: &'static str, cause: String) -> Result<T, TrainError> {
    Err(TrainError::invalid(argument, cause))
}

type ReadRow<'a> = dyn Fn(usize, &mut [f64]) + Send + Sync + 'a;

/// One layer: a vector of features for each row.
#[derive(Clone)]
pub struct Inputs<'a> {
    rows: usize,
    width: usize,
    read: Arc<ReadRow<'a>>,
    /// The relative rounding of the type that the values came in.
    epsilon: f64,
    /// The same values as `f32`, if they came as a tensor.
    #[cfg_attr(not(feature = "gpu"), expect(dead_code, reason = "only a GPU uses a tensor where it lies"))]
    pub(super) tensor: Option<Tensor<2>>,
    /// The same values again, if they are sparse.
    pub(super) entries: Option<Arc<Entries>>,
    /// If the rows are sequences, this holds all of their tokens, and each sequence's range among them.
    tokens: Option<Arc<(Self, Vec<Range<usize>>)>>,
}

impl<'a> Inputs<'a> {
    /// Borrows `values`, row after row. They may be of any type that converts to `f64`, such as `f32` or `half::bf16`.
    pub fn from_slice<T: Copy + Into<f64> + Sync>(values: &'a [T], width: usize) -> Result<Self, TrainError> {
        let read = move |row: usize, out: &mut [f64]| widen(&values[row * width..], out);
        let inputs = Self::new(values.len(), width, Arc::new(read))?;
        Ok(if size_of::<T>() == size_of::<f64>() { Self { epsilon: f64::EPSILON, ..inputs } } else { inputs })
    }

    /// A `[rows, width]` tensor. On a trainer's GPU it is used where it lies. The host reads it once, for its checks.
    pub fn from_tensor(tensor: Tensor<2>) -> Result<Self, TrainError> {
        let ([rows, width], tensor) = (tensor.dims(), tensor.without_autodiff().cast(FloatDType::F32));
        let values = if rows * width == 0 { Vec::new() } else { Device::read(tensor.clone())? };
        let read = move |row: usize, out: &mut [f64]| widen(&values[row * width..], out);
        Ok(Self { tensor: Some(tensor), ..Self::new(rows * width, width, Arc::new(read))? })
    }

    /// Sparse `[rows, width]` features from each `(row, feature, value)`, in any order. Repeats are summed.
    pub fn from_entries(
        shape: [usize; 2],
        entries: impl IntoIterator<Item = (i64, i64, f32)>,
    ) -> Result<Self, TrainError> {
        let entries = Arc::new(Entries::new(shape, entries)?);
        let shared = entries.clone();
        let read = move |row: usize, out: &mut [f64]| {
            out.fill(0.0);
            shared.0[row].iter().for_each(|&(feature, value)| out[feature as usize] = value.into());
        };
        Ok(Self { entries: Some(entries), ..Self::new(shape[0] * shape[1], shape[1], Arc::new(read))? })
    }

    /// Takes these rows for tokens, and makes a row of each sequence. `offsets` list 0, and then where each one ends.
    ///
    /// A probe that reads one vector gets the mean of a sequence's tokens.
    pub fn into_sequences(self, offsets: &[usize]) -> Result<Self, TrainError> {
        if offsets.first() != Some(&0) || offsets.last() != Some(&self.rows) {
            return invalid("offsets", format!("must begin with 0 and end with the number of tokens, {}", self.rows));
        }
        let spans: Vec<_> = offsets.windows(2).map(|pair| pair[0]..pair[1]).collect();
        if let Some(row) = spans.iter().position(Range::is_empty) {
            return invalid(
                "offsets",
                format!("must rise, but leave sequence {row} (counting from 0) without a token"),
            );
        }
        let Self { width, epsilon, .. } = self;
        let rows = spans.len();
        let tokens = Arc::new((self, spans));
        let shared = tokens.clone();
        let read = move |row: usize, out: &mut [f64]| {
            let (span, mut token) = (shared.1[row].clone(), vec![0.0; width]);
            out.fill(0.0);
            for row in span.clone() {
                shared.0.read_row(row, &mut token);
                out.iter_mut().zip(&token).for_each(|(mean, value)| *mean += value / span.len() as f64);
            }
        };
        Ok(Self { rows, width, read: Arc::new(read), epsilon, tensor: None, entries: None, tokens: Some(tokens) })
    }

    /// What a probe that reads every token needs: the tokens, and those of each row.
    pub(crate) fn tokens(&self) -> Result<(&Self, &[Range<usize>]), TrainError> {
        match self.tokens.as_deref() {
            Some((tokens, spans)) => Ok((tokens, spans)),
            None => invalid("inputs", "this kind of probe reads sequences, so the tokens need offsets".into()),
        }
    }

    fn new(len: usize, width: usize, read: Arc<ReadRow<'a>>) -> Result<Self, TrainError> {
        if len == 0 || width == 0 || !len.is_multiple_of(width) {
            return invalid("inputs", format!("{len} values do not make rows of {width}"));
        }
        Ok(Self {
            rows: len / width,
            width,
            read,
            epsilon: f32::EPSILON.into(),
            tensor: None,
            entries: None,
            tokens: None,
        })
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of features.
    pub fn width(&self) -> usize {
        self.width
    }
}

/// What makes some [`Inputs`] unusable.
#[derive(Debug, thiserror::Error)]
pub enum UnusableInputs {
    /// One value cannot be used.
    #[error(
        "{value:e} in row {row}, feature {feature} (counting from 0), {}",
        if value.is_finite() { "which is too extreme to fit in f32" } else { "and every value must be finite" }
    )]
    Value { row: usize, feature: usize, value: f64 },
    /// This row has length 0.
    #[error("only zeros in row {0} (counting from 0), so that row cannot be given length 1")]
    NoLength(usize),
}

impl RawRows for Inputs<'_> {
    type Error = UnusableInputs;

    fn width(&self) -> usize {
        self.width
    }

    fn epsilon(&self) -> f64 {
        self.epsilon
    }

    fn is_sparse(&self) -> bool {
        self.entries.is_some()
    }

    fn read_row(&self, row: usize, out: &mut [f64]) {
        (self.read)(row, out);
    }

    fn entries(&self, row: usize) -> Vec<(u32, f64)> {
        let entries = self.entries.iter().flat_map(|entries| &entries.0[row]);
        entries.map(|&(feature, value)| (feature, value.into())).collect()
    }

    /// Names the first of the feature's largest values, where NaN is larger than any.
    fn too_extreme(&self, feature: usize) -> UnusableInputs {
        let mut values = vec![0.0; self.width];
        let mut largest: f64 = 0.0;
        let mut largest_row = 0;
        for row in 0..self.rows {
            self.read_row(row, &mut values);
            if values[feature].abs().total_cmp(&largest.abs()).is_gt() {
                largest = values[feature];
                largest_row = row;
            }
        }
        UnusableInputs::Value { row: largest_row, feature, value: largest }
    }

    fn without_length(&self, row: usize) -> UnusableInputs {
        UnusableInputs::NoLength(row)
    }
}

/// What one probe is to predict for each row.
#[derive(Clone, Debug)]
pub struct LabelSet(Labels);

#[derive(Clone, Debug)]
enum Labels {
    Classes(Vec<Option<u32>>),
    Values(Vec<f64>, usize),
    /// Flags, how many of them a row has, and whether each label's two sides are balanced.
    Tags(Vec<bool>, usize, bool),
}

impl LabelSet {
    /// Classes, numbered from 0. A row with `None` is left out.
    pub fn classes(classes: impl IntoIterator<Item = impl Into<Option<u32>>>) -> Self {
        Self(Labels::Classes(classes.into_iter().map(Into::into).collect()))
    }

    /// Numbers for a regression, row after row. A row with a NaN is left out.
    pub fn values(values: impl IntoIterator<Item = impl Into<f64>>, columns: usize) -> Self {
        Self(Labels::Values(values.into_iter().map(Into::into).collect(), columns))
    }

    /// Whether each row has each of so many `labels`, row after row. The probe gets a logit for each label.
    ///
    /// With `balance`, the rows that have a label weigh as much in its fit as those that lack it.
    pub fn multilabel(flags: impl IntoIterator<Item = bool>, labels: usize, balance: bool) -> Self {
        Self(Labels::Tags(flags.into_iter().collect(), labels, balance))
    }

    /// Reads these as the labels of this many `rows`, for a multilabel probe of `count` labels.
    pub(crate) fn for_scoring_tags(&self, count: usize, rows: usize) -> Result<Checked, TrainError> {
        let checked = match &self.0 {
            Labels::Tags(flags, labels, _) if *labels == count => tags_of(flags, count, rows, false),
            _ => Err(format!("must be multilabel, with {count} labels")),
        };
        checked.or_else(|cause| invalid("labels", format!("the set {cause}")))
    }

    /// Reads these as the labels of this many `rows`, for a probe of `count` classes or columns.
    pub(crate) fn for_scoring(&self, has_classes: bool, count: usize, rows: usize) -> Result<Checked, TrainError> {
        let is_known = |class: &u32| (*class as usize) < count;
        let checked = match (&self.0, has_classes) {
            (Labels::Classes(classes), true) if classes.len() == rows && classes.iter().flatten().all(is_known) => {
                Ok(Checked { labels: classes.clone(), space: LabelSpace::Classes { count, balance: false } })
            }
            (Labels::Values(values, columns), false) if *columns == count => {
                checked_values(values, count, rows, &Vec::from_iter(0..rows))
            }
            (_, true) => Err(format!("must have a class below {count} for each of the {rows} rows")),
            (_, false) => Err(format!("must have {count} columns of values")),
        };
        checked.or_else(|cause| invalid("labels", format!("the set {cause}")))
    }
}

/// A label set as the solvers take it.
pub(crate) struct Checked {
    pub labels: Vec<Option<u32>>,
    pub space: LabelSpace,
}

impl Checked {
    pub(super) fn is_multilabel(&self) -> bool {
        matches!(self.space, LabelSpace::Tags(_))
    }

    /// Makes these labels a target that is fitted at `grid`.
    pub(super) fn at<'a>(&'a self, grid: &'a Grid) -> Target<'a> {
        Target { labels: &self.labels, space: &self.space, grid }
    }
}

/// Layers and label sets of the same rows. Every label set is fitted on every layer.
#[derive(Clone)]
pub struct Dataset<'a> {
    pub(super) layers: Vec<Inputs<'a>>,
    labels: Vec<LabelSet>,
    row_weights: Option<Vec<f64>>,
    validation: Vec<usize>,
    pub(super) folds: Vec<[Vec<usize>; 2]>,
}

impl<'a> Dataset<'a> {
    /// All rows count alike, and all are fitted.
    pub fn new(layers: impl IntoIterator<Item = Inputs<'a>>, labels: impl IntoIterator<Item = LabelSet>) -> Self {
        let (layers, labels) = (layers.into_iter().collect(), labels.into_iter().collect());
        Self { layers, labels, row_weights: None, validation: Vec::new(), folds: Vec::new() }
    }

    /// A weight for each row. A row of weight 2 counts as two rows, in the loss and in standardising.
    pub fn row_weights(self, weights: impl IntoIterator<Item = impl Into<f64>>) -> Self {
        Self { row_weights: Some(weights.into_iter().map(Into::into).collect()), ..self }
    }

    /// Rows that are not fitted, and that stop a network's training. Without any, a network holds out a random tenth.
    pub fn validation_rows(self, rows: impl IntoIterator<Item = usize>) -> Self {
        Self { validation: rows.into_iter().collect(), ..self }
    }

    /// The training and the held-out rows of each fold by which `l2_per_output` chooses.
    ///
    /// Without any, the validation rows choose, or else each fifth of the rows is held out in turn.
    pub fn folds(self, folds: impl IntoIterator<Item = [Vec<usize>; 2]>) -> Self {
        Self { folds: folds.into_iter().collect(), ..self }
    }

    fn rows(&self) -> Result<usize, TrainError> {
        let Some(first) = self.layers.first() else { return invalid("inputs", "there is no layer".into()) };
        match self.layers.iter().position(|layer| layer.rows != first.rows) {
            Some(layer) => invalid(
                "inputs",
                format!("layer {layer} has {} rows, and layer 0 has {}", self.layers[layer].rows, first.rows),
            ),
            None => Ok(first.rows),
        }
    }

    /// The rows to fit and the validation rows, without those of weight 0.
    pub(super) fn sides(&self) -> Result<[Vec<usize>; 2], TrainError> {
        let rows = self.rows()?;
        let weights = self.row_weights.as_deref();
        if let Some(weights) = weights.filter(|weights| weights.len() != rows) {
            return invalid("row weights", format!("there are {} for {rows} rows", weights.len()));
        }
        let is_wrong = |weight: &f64| !(weight.is_finite() && *weight >= 0.0);
        if let Some(row) = weights.and_then(|weights| weights.iter().position(is_wrong)) {
            return invalid(
                "row weights",
                format!("each must be finite and not negative, but that of row {row} is not"),
            );
        }
        let mut is_held_out = vec![false; rows];
        for &row in &self.validation {
            let Some(flag) = is_held_out.get_mut(row) else {
                return invalid("validation rows", format!("there is no row {row} among {rows}"));
            };
            *flag = true;
        }
        let counted = (0..rows).filter(|&row| weights.is_none_or(|weights| weights[row] > 0.0));
        let (val, train): (Vec<usize>, Vec<usize>) = counted.partition(|&row| is_held_out[row]);
        if train.is_empty() {
            return invalid(
                "row weights",
                "every row has a weight of zero or is a validation row, so none is left to fit".into(),
            );
        }
        Ok([train, val])
    }

    /// The weights with the largest from 1 to a million. Any scale then suits `f32`, and counts of rows stay as they are.
    pub(super) fn scaled_weights(&self) -> Option<Vec<f32>> {
        let weights = self.row_weights.as_ref()?;
        let largest = weights.iter().copied().fold(0.0, f64::max);
        let kept = largest.clamp(1.0, 1e6);
        Some(weights.iter().map(|weight| ((weight / largest * kept) as f32).max(1e-20)).collect())
    }

    /// How many rows those of `rows` that have one of these `labels` count as.
    pub(super) fn total_weight(&self, labels: &Checked, rows: &[usize]) -> f64 {
        let labelled = rows.iter().filter(|&&row| labels.labels[row].is_some());
        labelled.map(|&row| self.row_weights.as_ref().map_or(1.0, |weights| weights[row])).sum()
    }

    /// The fewest rows to fit that any label set has a label for.
    pub(super) fn fewest_labelled(&self) -> Result<usize, TrainError> {
        let [train, _] = self.sides()?;
        let labelled = |set: &Checked| train.iter().filter(|&&row| set.labels[row].is_some()).count();
        Ok(self.checked_labels()?.iter().map(labelled).min().unwrap_or(0))
    }

    pub(super) fn checked_labels(&self) -> Result<Vec<Checked>, TrainError> {
        let (rows, [train, _]) = (self.rows()?, self.sides()?);
        if self.labels.is_empty() {
            return invalid("labels", "there is no label set".into());
        }
        let check = |(set, LabelSet(labels)): (usize, &LabelSet)| {
            let checked = match labels {
                Labels::Classes(classes) => checked_classes(classes, rows, &train),
                Labels::Values(values, columns) => checked_values(values, *columns, rows, &train),
                Labels::Tags(flags, count, balance) => checked_tags(flags, *count, rows, *balance, &train),
            };
            checked.or_else(|cause| invalid("labels", format!("set {set} {cause}")))
        };
        self.labels.iter().enumerate().map(check).collect()
    }
}

fn checked_classes(classes: &[Option<u32>], rows: usize, train: &[usize]) -> Result<Checked, String> {
    /// This is a study's limit too. It refuses values that were taken for classes before they fill the memory.
    const MOST_CLASSES: usize = 10_000;
    if classes.len() != rows {
        return Err(format!("has {} labels for {rows} rows", classes.len()));
    }
    let mut fitted = train.iter().filter_map(|&row| classes[row]);
    let first = fitted.next();
    if fitted.all(|class| Some(class) == first) {
        return Err("has at most one class among the rows to fit, and needs two".into());
    }
    let count = classes.iter().flatten().max().map_or(0, |&last| last as usize + 1);
    if count > MOST_CLASSES {
        return Err(format!(
            "has {count} classes, numbered from 0, and the limit is {MOST_CLASSES}; to regress on them, give them as values"
        ));
    }
    Ok(Checked { labels: classes.to_vec(), space: LabelSpace::Classes { count, balance: false } })
}

fn tags_of(flags: &[bool], count: usize, rows: usize, balance: bool) -> Result<Checked, String> {
    if count < 2 || flags.len() != rows * count {
        return Err(format!(
            "has {} flags for {rows} rows of {count} labels, and needs two labels or more",
            flags.len()
        ));
    }
    let set = |flags: &[bool]| (0..).zip(flags).filter_map(|(tag, &has)| has.then_some(tag)).collect();
    let sets = TagSets { count, balance, sets: flags.chunks(count).map(set).collect() };
    Ok(Checked { labels: (0..rows as u32).map(Some).collect(), space: LabelSpace::Tags(sets) })
}

fn checked_tags(flags: &[bool], count: usize, rows: usize, balance: bool, train: &[usize]) -> Result<Checked, String> {
    let checked = tags_of(flags, count, rows, balance)?;
    let of_row = |row: usize| &flags[row * count..][..count];
    let is_constant = train.iter().all(|&row| of_row(row) == of_row(train[0]));
    if is_constant { Err("has the same labels in all of the rows to fit".into()) } else { Ok(checked) }
}

fn checked_values(table: &[f64], columns: usize, rows: usize, train: &[usize]) -> Result<Checked, String> {
    if columns == 0 || table.len() != rows * columns {
        return Err(format!("has {} values for {rows} rows of {columns}", table.len()));
    }
    if let Some(at) = table.iter().position(|value| value.is_infinite()) {
        return Err(format!("is infinite in row {}", at / columns));
    }
    let label = |(row, values): (u32, &[f64])| values.iter().all(|value| !value.is_nan()).then_some(row);
    let labels: Vec<Option<u32>> = (0..).zip(table.chunks(columns)).map(label).collect();
    let fitted: Vec<u32> = train.iter().filter_map(|&row| labels[row]).collect();
    if fitted.is_empty() {
        return Err("has no value among the rows to fit".into());
    }
    let mut values = Values::new(table, columns, &fitted);
    // A constant column is fitted by its mean.
    if values.scales.contains(&0.0) {
        values.scales.iter_mut().filter(|scale| **scale == 0.0).for_each(|scale| *scale = 1.0);
        values = values.with_table(table);
    }
    Ok(Checked { labels, space: LabelSpace::Values(values) })
}
