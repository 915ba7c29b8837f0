//! A picture of a layer in two dimensions, with the checks that say how much to believe it.

use analysis::LabelSpace;
use kernels::{Matrix, Packed, product};
use train::algebra::thinned;

use crate::algebra::{Spectrum, distances, scale_rows};
use crate::error::undefined;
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
        ("neighbourhood_preservation", preserved(&whole, &distances(&places, &places))),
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

/// The mean share of a row's nearest neighbours that stay so.
fn preserved(before: &Matrix, after: &Matrix) -> f64 {
    let nearest = |distances: &Matrix, row: usize| {
        let mut others: Vec<usize> = (0..distances.shape()[0]).filter(|&other| other != row).collect();
        others.sort_by(|&a, &b| distances.row(row)[a].total_cmp(&distances.row(row)[b]));
        others.truncate(NEIGHBOURS);
        others
    };
    let kept = |row| {
        Some(nearest(after, row))
            .map_or(0, |after| nearest(before, row).iter().filter(|other| after.contains(other)).count())
    };
    (0..before.shape()[0]).map(kept).sum::<usize>() as f64 / (NEIGHBOURS * before.shape()[0]) as f64
}

/// Pairs within a group are left out, since they are alike for other reasons.
fn class_distances(latent: &Latent, rows: &[usize], distances: &Matrix, keys: [&str; 4]) -> Vec<Figure> {
    let (labels, groups) = (latent.property.labels, latent.frame.groups);
    let mean = |place: usize, is_same: bool| {
        let anchor = rows[place];
        let others = rows
            .iter()
            .zip(distances.row(place))
            .filter(|&(&row, _)| groups[row] != groups[anchor] && (labels[row] == labels[anchor]) == is_same);
        analysis::mean(&others.map(|(_, &distance)| distance.into()).collect::<Vec<_>>())
    };
    let (kept, (within, between)): (Vec<usize>, (Vec<f64>, Vec<f64>)) =
        (0..rows.len()).filter_map(|place| Some((rows[place], mean(place, true).zip(mean(place, false))?))).unzip();
    let estimates = latent.frame.means(&kept, &[&within, &between], analysis::Scale::NonNegative);
    ["within_class_distance", "between_class_distance"]
        .iter()
        .zip(&estimates)
        .map(|(measure, estimate)| Figure::estimated(&keys, measure, estimate))
        .collect()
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
