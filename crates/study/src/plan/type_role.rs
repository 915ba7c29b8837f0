//! Whether remembering each type's labels could explain a task's scores.

use analysis::{LabelSpace, mean};
use data::{Categories, Label};
use results::manifest::TypeRole;

/// If training shows the types of a smaller share of the test rows, there is next to nothing to remember.
const FEW_SEEN: f64 = 0.05;
/// Types predict the labels if they explain more of their variance than chance would, by this many standard errors.
const STANDARD_ERRORS: f64 = 2.0;

/// A row's type and label.
type TypedLabel = (usize, u32);

/// There is none for a task without control tasks, which has no `seen_shares`.
pub(super) fn of(space: &LabelSpace, labels: &[Label], seen_shares: &[f64], types: &Categories) -> Option<TypeRole> {
    Some(match mean(seen_shares)? {
        seen if seen < FEW_SEEN => TypeRole::Unseen,
        _ if predict_labels(space, labels, types) => TypeRole::Predictive,
        _ => TypeRole::Unrelated,
    })
}

/// An analysis of variance, of the values or of the classes' indicators.
///
/// It sees all rows, so it finds what a probe could learn from some of them and show on others.
fn predict_labels(space: &LabelSpace, labels: &[Label], types: &Categories) -> bool {
    let typed = types.codes.iter().zip(labels);
    let mut rows: Vec<TypedLabel> = typed.filter_map(|(&kind, &label)| Some((kind, label?))).collect();
    let explained = |rows: &[TypedLabel]| squared_sum(space, rows) / rows.len() as f64;
    rows.sort_unstable_by_key(|&(_, label)| label);
    let by_mean = explained(&rows);
    let by_rows: f64 = rows.chunks(1).map(explained).sum();
    let dimensions = dimensions(space, &rows);
    rows.sort_unstable();
    let of_each_type = rows.chunk_by(|a, b| a.0 == b.0);
    let by_types: f64 = of_each_type.clone().map(explained).sum();

    // By chance, the explained share has a beta distribution.
    let count = rows.len() as f64;
    let expected = (of_each_type.count() - 1) as f64 / (count - 1.0);
    let error = (2.0 * expected * (1.0 - expected) / ((count + 1.0) * dimensions)).sqrt();
    (by_types - by_mean) / (by_rows - by_mean) > expected + STANDARD_ERRORS * error
}

/// The squared length of the sum of the labels, each as a vector. Equal labels must stand together.
fn squared_sum(space: &LabelSpace, rows: &[TypedLabel]) -> f64 {
    let LabelSpace::Values(values) = space else {
        return rows.chunk_by(|a, b| a.1 == b.1).map(|class| (class.len() as f64).powi(2)).sum();
    };
    let sum = |column: usize| rows.iter().map(|&(_, label)| f64::from(values.of(label)[column])).sum::<f64>();
    (0..space.outputs()).map(|column| sum(column).powi(2)).sum()
}

/// The number of independent directions in which the labels vary. Equal labels must stand together.
fn dimensions(space: &LabelSpace, rows: &[TypedLabel]) -> f64 {
    if let LabelSpace::Values(_) = space {
        return space.outputs() as f64;
    }
    let shares = rows.chunk_by(|a, b| a.1 == b.1).map(|class| class.len() as f64 / rows.len() as f64);
    let [squares, cubes] = [2, 3].map(|power| shares.clone().map(|share| share.powi(power)).sum::<f64>());
    (1.0 - squares).powi(2) / (squares - 2.0 * cubes + squares * squares)
}
