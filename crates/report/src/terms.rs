//! What the words in the tables of directions and erasure mean.

/// Each term as the tables write it, and its meaning.
const TERMS: [(&str, &str); 21] = [
    ("lda", "Linear discriminants: what separates the classes, given their spread."),
    ("pca", "Principal components: what varies most, whatever the labels."),
    ("pls", "Partial least squares: what varies with the labels."),
    ("resample", "The probe, fitted again on half of the training groups."),
    ("penalty", "The probe, fitted again at penalties 10 and 100 times as strong or as weak."),
    ("without-null", "The probe without its null share."),
    ("leace", "The least change that leaves no covariance with the labels."),
    ("inlp", "Projection off one probe after another, until none is left that works."),
    ("random matched", "A control that erases a random subspace of the eraser's rank."),
    ("random-edit", "A control that moves each row as far as the eraser does, in a random direction."),
    ("confounds, rank", "A control that erases the confounds in the task's place."),
    ("variance share", "The part of the layer's variance that lies in it."),
    ("null share", "The part of it that lies where the features barely vary, so that noise or the penalty sets it."),
    ("agreement", "The share of rows that two probes give the same class, or the correlation of their values."),
    ("flip rate", "The share of twins that the probe gives different classes."),
    ("neighbourhood preservation", "The share of each row's ten nearest neighbours that the picture keeps."),
    ("class distance", "The mean distance between rows of one class, or of two."),
    (
        "keep:",
        "A new linear probe's score on a column that should survive: its accuracy, from 0 to 1, or R² for numbers.",
    ),
    ("distortion", "The mean squared edit, as a share of the layer's variance."),
    ("mahalanobis", "How far rows lie from the training mean, in standard deviations. Compare it with “none”."),
    (
        "nearest neighbour",
        "How far rows lie from the nearest training row, for each dimension. Compare it with “none”.",
    ),
];

/// The terms that occur in these `headings` of rows and columns, with their meanings.
pub(crate) fn explained<'a>(headings: impl Iterator<Item = &'a str> + Clone) -> Vec<(&'static str, &'static str)> {
    let used = TERMS.into_iter().filter(|(term, _)| headings.clone().any(|heading| heading.contains(term)));
    used.map(|(term, meaning)| (term.trim_end_matches(" matched").trim_end_matches(", rank"), meaning)).collect()
}
