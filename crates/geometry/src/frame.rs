//! A layer with its split, and the fits and predictions that every method is built on.

use analysis::{Estimate, Jackknife, LabelSpace, Predictions, Scale};
use kernels::Matrix;
use train::{Fit, Grid, Layers, Probe, Source, Target, Trainer, predict};

use crate::MethodError;
use crate::error::undefined;

/// A layer, its split, and where to compute.
#[derive(Clone, Copy)]
pub struct Frame<'a> {
    /// It has the device, its limits and all randomness.
    pub trainer: &'a Trainer,
    /// The features, as `(raw − mean) / scale`.
    pub source: &'a dyn Source,
    /// Each feature's mean over the training rows.
    pub mean: &'a [f64],
    /// What each feature was divided by.
    pub scale: &'a [f64],
    /// Each row's group.
    pub groups: &'a [usize],
    /// The rows that fit.
    pub train: &'a [usize],
    /// The rows that choose and stop.
    pub val: &'a [usize],
    /// The rows that figures are of.
    pub held_out: &'a [usize],
    /// The most replicates behind an interval.
    pub resamples: u64,
}

/// A label for each row, or none.
#[derive(Clone, Copy)]
pub struct Property<'a> {
    /// Its column.
    pub name: &'a str,
    /// One for each row.
    pub labels: &'a [Option<u32>],
    /// What they stand for.
    pub space: &'a LabelSpace,
}

/// Rows to score probes on.
#[derive(Clone, Copy)]
pub struct Dataset<'a> {
    /// Scaled as the training rows are.
    pub source: &'a dyn Source,
    /// Which of its rows.
    pub rows: &'a [usize],
    /// Their labels. Its name is the dataset's.
    pub property: Property<'a>,
}

impl<'a> Property<'a> {
    pub(crate) fn at(self, grid: &'a Grid) -> Target<'a> {
        Target { labels: self.labels, space: self.space, grid }
    }

    pub(crate) fn labelled(&self, rows: &[usize]) -> Vec<usize> {
        rows.iter().copied().filter(|&row| self.labels[row].is_some()).collect()
    }

    /// `accuracy` or `r2`
    pub(crate) fn primary_metric(&self) -> &'static str {
        self.space.metrics()[0].name()
    }
}

impl<'a> Frame<'a> {
    pub(crate) fn read(&self, rows: &[usize]) -> Result<Matrix, MethodError> {
        Ok(self.source.read(rows)?.dense()?)
    }

    /// The probes of [`Self::fits`].
    pub(crate) fn fit(&self, rows: &[usize], targets: &[Target]) -> Result<Vec<Probe>, MethodError> {
        Ok(self.fits(rows, targets)?.into_iter().map(|fit| fit.probe).collect())
    }

    /// Every fit of every target, in one stack.
    pub(crate) fn fits(&self, rows: &[usize], targets: &[Target]) -> Result<Vec<Fit>, MethodError> {
        if rows.is_empty() {
            return Err(undefined("there are too few training groups"));
        }
        let fits = self.trainer.fit_layers(Layers::new(&[self.source], rows, self.val), targets, &|_, _| ())?;
        Ok(fits.by_target().flatten().collect())
    }

    /// Each probe's, on those rows of `data` that have a label.
    pub(crate) fn predict(&self, data: Dataset, probes: &[&Probe]) -> Result<Vec<Predictions>, MethodError> {
        let labels = || data.rows.iter().map(|&row| data.property.labels[row]);
        Ok(predict(self.trainer.workspace(), data.source, data.rows, probes, |_, outputs| {
            Predictions::new(data.property.space, labels(), outputs)
        })?)
    }

    /// The place of the first probe with the least validation loss.
    pub(crate) fn preferred(&self, property: Property, probes: &[Probe]) -> Result<usize, MethodError> {
        let data = Dataset { source: self.source, rows: self.val, property };
        let validated = self.predict(data, &probes.iter().collect::<Vec<_>>())?;
        let losses = validated.iter().map(|each| each.score(property.space).map_or(f64::INFINITY, |score| score.loss));
        let best = losses.enumerate().min_by(|a, b| a.1.total_cmp(&b.1));
        best.map(|(place, _)| place).ok_or_else(|| undefined("no probe was fitted"))
    }

    pub(crate) fn dataset(&self, rows: &'a [usize], property: Property<'a>) -> Dataset<'a> {
        Dataset { source: self.source, rows, property }
    }

    /// The mean of each of `columns`, which have a value for each of `rows`, with intervals over their groups.
    pub(crate) fn means(&self, rows: &[usize], columns: &[&[f64]], scale: Scale) -> Vec<Estimate> {
        let groups = renumbered(self.groups, rows);
        let jackknife = Jackknife::new(&groups, self.resamples, self.trainer.stream("jackknife", 0));
        columns.iter().map(|column| jackknife.mean(column, scale)).collect()
    }
}

/// The groups of `rows`, numbered from 0 without gaps.
pub(crate) fn renumbered(groups: &[usize], rows: &[usize]) -> Vec<usize> {
    let mut codes = std::collections::HashMap::new();
    let code = |&row: &usize| {
        let next = codes.len();
        *codes.entry(groups[row]).or_insert(next)
    };
    rows.iter().map(code).collect()
}
