//! Whether a direction is the data's or the fit's: other methods, samples, penalties, seeds and subsets against it.

use analysis::{Predictions, Space, chances};
use train::Probe;

use crate::algebra::correlation;
use crate::latent::{headline, linear_grid};
use crate::method::defined;
use crate::{Dataset, Figure, Finder, Latent, MethodError, Property, Subspace};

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

    /// Refits of the linear probe, all in one stack. A convex probe has one optimum, so the sample is what varies.
    pub fn refits(&self) -> Result<Vec<Figure>, MethodError> {
        let (Latent { frame, property, train, .. }, (l2, chosen)) = (self.latent, self.latent.probe()?);
        let masked = |rows: &[usize]| {
            let mut labels = vec![None; property.labels.len()];
            rows.iter().for_each(|&row| labels[row] = property.labels[row]);
            labels
        };
        let halves = (0..self.resamples)
            .map(|index| ("resample".to_owned(), index.to_string(), masked(&self.latent.halves("resample", index)[0])));
        let subsets = self.by.iter().flat_map(|column| {
            let rows =
                |value: u32| train.iter().copied().filter(|&row| column.labels[row] == Some(value)).collect::<Vec<_>>();
            let each = (0..)
                .zip(column.values)
                .map(move |(value, name)| (name, rows(value)))
                .filter(|(_, rows)| !rows.is_empty());
            each.map(|(name, rows)| (format!("by:{}", column.name), name.clone(), masked(&rows)))
        });
        let samples: Vec<(String, String, Vec<Option<u32>>)> = halves.chain(subsets).collect();

        let penalties = [100.0, 10.0, 0.1, 0.01].map(|factor| factor * l2);
        let [own, others] = [&[*l2][..], &penalties].map(linear_grid);
        let targets =
            samples.iter().map(|(.., labels)| Property { labels, ..*property }.at(&own)).chain([property.at(&others)]);
        let names = samples.iter().map(|(variation, name, _)| (variation.clone(), name.clone()));
        let names = names.chain(penalties.map(|l2| ("penalty".into(), format!("{l2:.1e}"))));
        let mut fitted: Vec<_> = names.zip(frame.fit(train, &targets.collect::<Vec<_>>())?).collect();

        let mut figures = Vec::new();
        while let Some(((variation, _), _)) = fitted.first().cloned() {
            let alike =
                fitted.extract_if(.., |((own, _), _)| *own == variation).map(|((_, name), probe)| (name, probe));
            figures.extend(match self.by.iter().find(|column| variation.strip_prefix("by:") == Some(column.name)) {
                Some(column) => self.across(&variation, column, &self.variants(alike)?)?,
                None => self.against_first(&variation, [("probe".into(), chosen.clone())].into_iter().chain(alike))?,
            });
        }
        Ok(figures)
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
            for (place, (variant, own)) in variants.iter().zip(&predictions).enumerate() {
                figures.push(Figure::new(
                    &[variation, &variant.name, "", property.name],
                    property.headline(),
                    Ok(headline(own, property)),
                ));
                figures.extend(variants.iter().zip(&predictions).take(place.min(references)).map(|(other, theirs)| {
                    Figure::new(
                        &[variation, &variant.name, &other.name, property.name],
                        "agreement",
                        Ok(agreement(property.space, own, theirs)),
                    )
                }));
            }
        }
        Ok(figures)
    }

    /// Each value's probe on each value's held-out rows.
    fn across(&self, variation: &str, column: &Column, variants: &[Variant]) -> Result<Vec<Figure>, MethodError> {
        let (data, probes) = (self.datasets[0], variants.iter().map(|each| &each.probe).collect::<Vec<_>>());
        let mut figures = angles(variation, variants, variants.len());
        for (value, name) in (0..).zip(column.values) {
            let rows: Vec<usize> = data.rows.iter().copied().filter(|&row| column.labels[row] == Some(value)).collect();
            let predictions = self.latent.frame.predict(Dataset { rows: &rows, ..data }, &probes)?;
            figures.extend(variants.iter().zip(&predictions).filter(|_| !rows.is_empty()).map(|(variant, own)| {
                Figure::new(
                    &[variation, &variant.name, name, data.property.name],
                    data.property.headline(),
                    Ok(headline(own, data.property)),
                )
            }));
        }
        Ok(figures)
    }
}

fn angles(variation: &str, variants: &[Variant], references: usize) -> Vec<Figure> {
    let pairs = variants
        .iter()
        .enumerate()
        .flat_map(|(place, own)| variants[..place.min(references)].iter().map(move |other| (own, other)));
    let angle = |(own, other): (&Variant, &Variant)| {
        let angle = own.subspace.as_ref().and_then(|own| Ok(own.mean_angle(other.subspace.as_ref()?)));
        Figure::new(&[variation, &own.name, &other.name, ""], "angle", angle.map_err(String::as_str))
    };
    pairs.map(angle).collect()
}

/// The share of rows that get the same class, or the mean correlation of the predicted values.
fn agreement(space: &Space, a: &Predictions, b: &Predictions) -> f64 {
    let pairs = || a.rows().zip(b.rows()).map(|((_, a), (_, b))| (a, b));
    match space {
        Space::Classes { .. } => {
            pairs().filter(|(a, b)| chances(a).0 == chances(b).0).count() as f64 / a.labels.len() as f64
        }
        Space::Values(_) => {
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
        groups.shuffle(&mut (self.frame.streams)(purpose, index));
        let first: std::collections::HashSet<usize> = groups.into_iter().step_by(2).collect();
        self.train.iter().partition::<Vec<usize>, _>(|&&row| first.contains(&self.frame.groups[row])).into()
    }
}
