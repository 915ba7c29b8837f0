//! Whether a direction is the data's or the fit's: other methods, samples, penalties, seeds and subsets against it.

use analysis::{LabelSpace, Predictions, chances};
use train::defaults::PENALTIES;
use train::{Grid, Kind, Probe};

use crate::algebra::correlation;
use crate::error::defined;
use crate::latent::{linear_grid, primary_score};
use crate::{Dataset, Figure, Finder, Latent, MethodError, Property, Subspace, Twins};

/// A column whose values each get a probe of their own.
pub struct Column<'a> {
    /// Its name.
    pub name: &'a str,
    /// Its different values.
    pub values: &'a [String],
    /// Each row's place among them.
    pub labels: &'a [Option<u32>],
}

/// What to vary. Its figures have the keys `variation`, `variant`, `against` and `dataset`.
pub struct Stability<'a> {
    /// The layer and the task.
    pub latent: &'a Latent<'a>,
    /// The held-out rows, then any transfer sets.
    pub datasets: Vec<Dataset<'a>>,
    /// There is one for each transfer set that holds twins.
    pub twins: Vec<Twins<'a>>,
    /// How many halves of the training groups to refit on.
    pub resamples: u64,
    /// The columns to refit by.
    pub by: Vec<Column<'a>>,
}

/// A probe to hold against others, and the subspace that it reads.
struct Variant {
    name: String,
    probe: Probe,
    subspace: Result<Subspace, String>,
}

/// Each method's directions, where they are defined.
type Found = Vec<(Finder, Subspace)>;

impl Stability<'_> {
    /// The directions of `finders`, and the figures of each and of every pair.
    pub fn methods(&self, finders: &[Finder]) -> Result<(Found, Vec<Figure>), MethodError> {
        let (latent, mut found, mut variants, mut figures) = (self.latent, Vec::new(), Vec::new(), Vec::new());
        for &finder in finders {
            let keys = ["method", finder.name(), "", ""];
            let fitted = finder
                .find(latent)
                .and_then(|subspace| Ok((latent.readout(&subspace)?, latent.shares(&subspace)?, subspace)));
            match defined(fitted)? {
                Err(reason) => figures.push(Figure::new(&keys, "rank", Err(&reason))),
                Ok((probe, shares, subspace)) => {
                    let measures = [("rank", subspace.rank() as f64)].into_iter().chain(shares);
                    figures.extend(measures.map(|(measure, value)| Figure::new(&keys, measure, Ok(value))));
                    variants.push(Variant { name: finder.name().into(), probe, subspace: Ok(subspace.clone()) });
                    found.push((finder, subspace));
                }
            }
        }
        figures.extend(self.compare("method", &variants, variants.len())?);
        Ok((found, figures))
    }

    /// Refits of the linear probe. A convex probe has one optimum, so the sample is what varies.
    pub fn refits(&self) -> Result<Vec<Figure>, MethodError> {
        let (l2, chosen) = self.latent.probe()?;
        let middle = if *l2 > 0.0 { *l2 } else { PENALTIES[PENALTIES.len() - 1] };
        let penalties = [100.0, 10.0, 0.1, 0.01].map(|factor| factor * middle);
        let (mut figures, refits) =
            self.on_halves("resample", chosen, &linear_grid(&[*l2]), Some(&linear_grid(&penalties)))?;
        for column in &self.by {
            figures.extend(self.across(column)?);
        }
        let names = penalties.iter().map(|l2| format!("{l2:.1e}"));
        let penalised = refits[refits.len() - penalties.len()..].iter().cloned();
        let first = || [("probe".to_owned(), chosen.clone())].into_iter();
        figures.extend(self.against_first("penalty", first().chain(names.zip(penalised)))?);
        figures.extend(match defined(self.latent.without_null_part())? {
            Ok(trimmed) => self.against_first("without-null", first().chain([("trimmed".to_owned(), trimmed)]))?,
            Err(reason) => vec![Figure::new(&["without-null", "trimmed", "", ""], "agreement", Err(&reason))],
        });
        for twins in &self.twins {
            figures.extend(twins.figures(self.latent, &refits)?);
        }
        Ok(figures)
    }

    /// Refits of a further probe on the same halves: a linear one at `l2`, or without that a mean difference.
    pub fn refits_of(&self, variation: &str, chosen: &Probe, l2: Option<f64>) -> Result<Vec<Figure>, MethodError> {
        let grid = l2.map_or_else(|| Grid::of(&Kind::MeanDifference.defaults()), |l2| linear_grid(&[l2]));
        Ok(self.on_halves(variation, chosen, &grid, None)?.0)
    }

    /// The figures of `chosen` against its refits at `grid`, each on half of the training groups.
    ///
    /// The probes of `on_all_rows` share their stack. All probes are returned, with those last.
    fn on_halves(
        &self,
        variation: &str,
        chosen: &Probe,
        grid: &Grid,
        on_all_rows: Option<&Grid>,
    ) -> Result<(Vec<Figure>, Vec<Probe>), MethodError> {
        let Latent { frame, property, train, .. } = self.latent;
        let halves = (0..self.resamples).map(|index| self.latent.halves("resample", index));
        let samples: Vec<_> =
            halves.filter(|[_, rest]| !rest.is_empty()).map(|[half, _]| self.labels_of(half.into_iter())).collect();
        let targets = samples.iter().map(|labels| Property { labels, ..*property }.at(grid));
        let targets: Vec<_> = targets.chain(on_all_rows.map(|grid| property.at(grid))).collect();
        let fits = if targets.is_empty() { Vec::new() } else { frame.fits(train, &targets)? };
        let are_finished = fits[..samples.len()].iter().all(|fit| fit.status.is_finished());
        let probes: Vec<Probe> = fits.into_iter().map(|fit| fit.probe).collect();

        let numbered = (0..).map(|at: u64| at.to_string()).zip(probes[..samples.len()].to_vec());
        let mut figures = match (self.resamples, samples.len()) {
            (0, _) => Vec::new(),
            (_, 0) => vec![Figure::new(&[variation, "", "", ""], "angle", Err("there is only one training group"))],
            _ => self.against_first(variation, [("probe".to_owned(), chosen.clone())].into_iter().chain(numbered))?,
        };
        for figure in figures.iter_mut().filter(|figure| !are_finished && figure.note.is_empty()) {
            figure.note = "a refit did not converge".into();
        }
        Ok((figures, probes))
    }

    /// The task's labels, on these rows alone.
    fn labels_of(&self, rows: impl Iterator<Item = usize>) -> Vec<Option<u32>> {
        let all = self.latent.property.labels;
        let mut labels = vec![None; all.len()];
        rows.for_each(|row| labels[row] = all[row]);
        labels
    }

    /// Each value chooses its own penalty: where the values' signals cancel, the pooled one lets no probe learn.
    fn fit_by(&self, column: &Column) -> Result<Vec<Variant>, MethodError> {
        let Latent { frame, property, train, .. } = self.latent;
        let has = |value: u32| move |row: &usize| column.labels[*row] == Some(value);
        let subsets: Vec<_> = (0..)
            .zip(column.values)
            .filter(|&(value, _)| train.iter().any(has(value)))
            .map(|(value, name)| (name, self.labels_of((0..column.labels.len()).filter(has(value)))))
            .collect();
        if subsets.is_empty() {
            return Ok(Vec::new());
        }
        // The pooled penalty is first, for a value that has no validation rows.
        let pooled = self.latent.probe()?.0;
        let penalties: Vec<f64> =
            [pooled].into_iter().chain(PENALTIES.into_iter().filter(|&l2| l2 != pooled)).collect();
        let (grid, relabelled) = (linear_grid(&penalties), |labels| Property { labels, ..*property });
        let probes =
            frame.fit(train, &subsets.iter().map(|(_, labels)| relabelled(labels).at(&grid)).collect::<Vec<_>>())?;
        let chosen = subsets.iter().zip(probes.chunks(penalties.len())).map(|((name, labels), probes)| {
            Ok(((*name).clone(), probes[frame.preferred(relabelled(labels), probes)?].clone()))
        });
        self.variants(chosen.collect::<Result<Vec<_>, MethodError>>()?.into_iter())
    }

    /// Each of some named probes against the first, such as the seeds of a network.
    pub fn against_first(
        &self,
        variation: &str,
        probes: impl Iterator<Item = (String, Probe)>,
    ) -> Result<Vec<Figure>, MethodError> {
        self.compare(variation, &self.variants(probes)?, 1)
    }

    fn variants(&self, probes: impl Iterator<Item = (String, Probe)>) -> Result<Vec<Variant>, MethodError> {
        probes
            .map(|(name, probe)| Ok(Variant { name, subspace: defined(self.latent.read_by(&probe))?, probe }))
            .collect()
    }

    /// Every variant's score, and its angle to and agreement with the earlier ones among the first `references`.
    fn compare(&self, variation: &str, variants: &[Variant], references: usize) -> Result<Vec<Figure>, MethodError> {
        let (mut figures, probes) =
            (angles(variation, variants, references), variants.iter().map(|each| &each.probe).collect::<Vec<_>>());
        for &data in &self.datasets {
            let (predictions, property) = (self.latent.frame.predict(data, &probes)?, data.property);
            for (place, (variant, predicted)) in variants.iter().zip(&predictions).enumerate() {
                figures.push(Figure::new(
                    &[variation, &variant.name, "", property.name],
                    property.primary_metric(),
                    Ok(primary_score(predicted, property)),
                ));
                figures.extend(variants.iter().zip(&predictions).take(place.min(references)).map(|(other, theirs)| {
                    Figure::new(
                        &[variation, &variant.name, &other.name, property.name],
                        "agreement",
                        Ok(agreement(property.space, predicted, theirs)),
                    )
                }));
            }
        }
        Ok(figures)
    }

    /// Each value's probe on each value's held-out rows.
    fn across(&self, column: &Column) -> Result<Vec<Figure>, MethodError> {
        let (variation, variants) = (&format!("by:{}", column.name), &self.fit_by(column)?);
        if variants.is_empty() {
            return Ok(vec![Figure::new(&[variation, "", "", ""], "angle", Err("no training row has a value"))]);
        }
        let (data, probes) = (self.datasets[0], variants.iter().map(|each| &each.probe).collect::<Vec<_>>());
        let mut figures = angles(variation, variants, variants.len());
        for (value, name) in (0..).zip(column.values) {
            let rows: Vec<usize> = data.rows.iter().copied().filter(|&row| column.labels[row] == Some(value)).collect();
            let predictions = self.latent.frame.predict(Dataset { rows: &rows, ..data }, &probes)?;
            figures.extend(variants.iter().zip(&predictions).filter(|_| !rows.is_empty()).map(
                |(variant, predicted)| {
                    Figure::new(
                        &[variation, &variant.name, name, data.property.name],
                        data.property.primary_metric(),
                        Ok(primary_score(predicted, data.property)),
                    )
                },
            ));
        }
        Ok(figures)
    }
}

fn angles(variation: &str, variants: &[Variant], references: usize) -> Vec<Figure> {
    let pairs = variants
        .iter()
        .enumerate()
        .flat_map(|(place, variant)| variants[..place.min(references)].iter().map(move |other| (variant, other)));
    let angle = |(variant, other): (&Variant, &Variant)| {
        let angle = || {
            let (variant, other) =
                (variant.subspace.as_ref().map_err(String::as_str)?, other.subspace.as_ref().map_err(String::as_str)?);
            let is_whole = variant.rank().max(other.rank()) == variant.width();
            if is_whole { Err("one of them spans the whole layer") } else { Ok(variant.mean_angle(other)) }
        };
        Figure::new(&[variation, &variant.name, &other.name, ""], "angle", angle())
    };
    pairs.map(angle).collect()
}

/// The share of rows that get the same class, or the mean correlation of the predicted values.
fn agreement(space: &LabelSpace, a: &Predictions, b: &Predictions) -> f64 {
    let pairs = || a.rows().zip(b.rows()).map(|((_, a), (_, b))| (a, b));
    match space {
        LabelSpace::Classes { .. } => {
            pairs().filter(|(a, b)| chances(a).0 == chances(b).0).count() as f64 / a.labels.len() as f64
        }
        _ => {
            let of = |column: usize| {
                correlation(pairs().map(|(a, b)| (a[column].into(), b[column].into())).collect::<Vec<_>>().into_iter())
            };
            (0..space.outputs()).map(of).sum::<f64>() / space.outputs() as f64
        }
    }
}

impl Latent<'_> {
    /// The training rows, dealt by group to two sides.
    pub(crate) fn halves(&self, purpose: &str, index: u64) -> [Vec<usize>; 2] {
        use rand::seq::SliceRandom;
        let mut groups: Vec<usize> = self.train.iter().map(|&row| self.frame.groups[row]).collect();
        groups.sort_unstable();
        groups.dedup();
        groups.shuffle(&mut self.frame.trainer.stream(purpose, index));
        let first: std::collections::HashSet<usize> = groups.into_iter().step_by(2).collect();
        self.train.iter().partition::<Vec<usize>, _>(|&&row| first.contains(&self.frame.groups[row])).into()
    }
}
