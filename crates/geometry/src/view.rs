//! A picture of a layer in two dimensions, with the checks that say how much to believe it.

use analysis::{Estimate, Jackknife, LabelSpace, Scale};
use kernels::{Matrix, Packed, product};
use rand::Rng;
use train::algebra::thinned;

use crate::algebra::{Spectrum, distances, scale_rows};
use crate::error::undefined;
use crate::frame::renumbered;
use crate::latent::primary_score;
use crate::moments::{Moments, centred_codes};
use crate::{Figure, Latent, MethodError, Property};

const SHOWN_ROWS: usize = 500;
const NEIGHBOURS: usize = 10;

/// Some held-out rows on the first two principal components of the training rows.
pub struct View {
    /// Each row, and its place.
    pub points: Vec<(usize, [f32; 2])>,
    /// With the keys of [`crate::Stability`].
    pub figures: Vec<Figure>,
}

/// A picture that the user has made of a layer, as by t-SNE or UMAP. Every field has an entry for each row.
pub struct Picture {
    /// The raw activations.
    pub layer: Matrix,
    /// Where the picture puts them.
    pub points: Matrix,
    /// This is `None` if the labels are values.
    pub classes: Option<Vec<Option<u32>>>,
    /// Rows of one group are alike for other reasons than their class.
    pub groups: Vec<usize>,
}

impl Picture {
    /// The neighbours that it keeps, and the distances of the classes in it and in the layer. A figure's key is the space.
    ///
    /// Some rows are drawn, and each of those is held against all others.
    pub fn checks(mut self, replicates: u64, mut random: impl Rng) -> Vec<Figure> {
        let rows = Vec::from_iter(0..self.groups.len());
        let anchors = rand::seq::index::sample(&mut random, rows.len(), rows.len().min(SHOWN_ROWS)).into_vec();
        let [whole, shown] = [&mut self.layer, &mut self.points].map(|values| {
            values.centre();
            distances(
                &Matrix::from_fn(anchors.len(), values.shape()[1], |place, at| values.row(anchors[place])[at]),
                values,
            )
        });
        let kept = preserved(&anchors, &whole, &shown);
        let mut figures = vec![Figure::new(&["picture"], "neighbourhood_preservation", Ok(kept))];
        let Some(labels) = &self.classes else { return figures };
        for (space, distances) in [("picture", &shown), ("full", &whole)] {
            let members = Members { rows: &rows, labels, groups: &self.groups };
            let (measured, columns) = members.mean_distances(&anchors, distances);
            let groups = renumbered(&self.groups, &measured);
            let jackknife = Jackknife::new(&groups, replicates, &mut random);
            figures
                .extend(distance_figures(&[space], &columns.map(|column| jackknife.mean(&column, Scale::NonNegative))));
        }
        figures
    }
}

/// Distances are also given after regressing out any `confounds`.
pub fn view(latent: &Latent, confounds: &[Property], dataset: &str) -> Result<View, MethodError> {
    let lacking = |reason: String| View {
        points: Vec::new(),
        figures: vec![Figure::new(&["view", "pca", "", dataset], "neighbourhood_preservation", Err(&reason))],
    };
    Ok(crate::error::defined(draw(latent, confounds, dataset))?.unwrap_or_else(lacking))
}

fn draw(latent: &Latent, confounds: &[Property], dataset: &str) -> Result<View, MethodError> {
    let (Latent { frame, property, .. }, plane) = (latent, latent.leading(2)?);
    let rows = thinned(&property.labelled(frame.held_out), SHOWN_ROWS);
    if plane.rank() < 2 || rows.len() <= 2 * NEIGHBOURS {
        return Err(undefined("a view needs two dimensions and over 20 held-out rows"));
    }
    let mut raw = frame.read(&rows)?;
    raw.rows_mut().for_each(|row| row.iter_mut().zip(frame.scale).for_each(|(value, &scale)| *value *= scale as f32));
    let places = product(&raw, &Packed::transposed(&plane.0.to_rows()));
    let whole = distances(&raw, &raw);

    let score = primary_score(
        &frame.predict(frame.dataset(frame.held_out, *property), &[&latent.readout(&plane)?])?[0],
        *property,
    );
    let checks = [
        ("neighbourhood_preservation", preserved(&Vec::from_iter(0..rows.len()), &whole, &distances(&places, &places))),
        (property.primary_metric(), score),
        latent.shares(&plane)?[0],
    ];
    let mut figures: Vec<Figure> =
        checks.map(|(measure, value)| Figure::new(&["view", "pca", "", dataset], measure, Ok(value))).into();
    if let LabelSpace::Classes { .. } = property.space {
        figures.extend(class_distances(latent, &rows, &whole, ["view", "full", "", dataset]));
        if !confounds.is_empty() {
            let residuals = regressed_out(latent, confounds, &rows, raw)?;
            figures.extend(class_distances(
                latent,
                &rows,
                &distances(&residuals, &residuals),
                ["view", "without-confounds", "", dataset],
            ));
        }
    }
    Ok(View { points: rows.into_iter().zip(places.rows().map(|place| [place[0], place[1]])).collect(), figures })
}

/// The mean share of an anchor's nearest neighbours that stay so. Both matrices have each anchor's distances from all rows.
fn preserved(anchors: &[usize], before: &Matrix, after: &Matrix) -> f64 {
    let nearest = |distances: &Matrix, place: usize| {
        let distances = distances.row(place);
        let mut others: Vec<usize> = (0..distances.len()).filter(|&other| other != anchors[place]).collect();
        others.sort_by(|&a, &b| distances[a].total_cmp(&distances[b]));
        others.truncate(NEIGHBOURS);
        others
    };
    let kept = |place| {
        let after = nearest(after, place);
        nearest(before, place).iter().filter(|other| after.contains(other)).count()
    };
    (0..anchors.len()).map(kept).sum::<usize>() as f64 / (NEIGHBOURS * anchors.len()) as f64
}

/// The rows that distances are measured to.
struct Members<'a> {
    rows: &'a [usize],
    labels: &'a [Option<u32>],
    groups: &'a [usize],
}

impl Members<'_> {
    /// The anchors that have both, and their mean distances within their class and from the other classes.
    ///
    /// Pairs within a group are left out, since they are alike for other reasons.
    fn mean_distances(&self, anchors: &[usize], distances: &Matrix) -> (Vec<usize>, [Vec<f64>; 2]) {
        let mean = |place: usize, is_same: bool| {
            let (class, group) = (self.labels[anchors[place]]?, self.groups[anchors[place]]);
            let counts = |row: usize| {
                self.groups[row] != group && self.labels[row].is_some_and(|other| (other == class) == is_same)
            };
            let others = self.rows.iter().zip(distances.row(place)).filter(|&(&row, _)| counts(row));
            analysis::mean(&others.map(|(_, &distance)| distance.into()).collect::<Vec<_>>())
        };
        let both = |place: usize| Some((anchors[place], mean(place, true).zip(mean(place, false))?));
        let (measured, (within, between)) = (0..anchors.len()).filter_map(both).unzip();
        (measured, [within, between])
    }
}

fn class_distances(latent: &Latent, rows: &[usize], distances: &Matrix, keys: [&str; 4]) -> Vec<Figure> {
    let members = Members { rows, labels: latent.property.labels, groups: latent.frame.groups };
    let (measured, [within, between]) = members.mean_distances(rows, distances);
    distance_figures(&keys, &latent.frame.means(&measured, &[&within, &between], Scale::NonNegative))
}

fn distance_figures(keys: &[&str], estimates: &[Estimate]) -> Vec<Figure> {
    let named = ["within_class_distance", "between_class_distance"].iter().zip(estimates);
    named.map(|(measure, estimate)| Figure::estimated(keys, measure, estimate)).collect()
}

/// The `raw` activations of `rows`, less what the confounds predict by least squares on the training rows.
fn regressed_out(
    latent: &Latent,
    confounds: &[Property],
    rows: &[usize],
    mut raw: Matrix,
) -> Result<Matrix, MethodError> {
    let moments = Moments::new(&latent.frame, &latent.train, confounds)?;
    let codes = centred_codes(confounds, &latent.train, &moments.code_means);
    let root = Spectrum::of(&(codes.transposed() * &codes * (latent.train.len() as f64).recip()))?.scaled(-0.5);
    let slopes = scale_rows(&moments.cross, |at| latent.frame.scale[at]) * &root * &root.transposed();
    let predicted = (slopes * &centred_codes(confounds, rows, &moments.code_means).transposed()).to_rows();
    raw.rows_mut().flatten().zip(predicted.values()).for_each(|(value, predicted)| *value -= predicted);
    Ok(raw)
}
