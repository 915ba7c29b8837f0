//! From the solvers' types to those that are stored.

use geometry::Figure;
use probe_core::spec::listed;
use results::store::GeometryValue;
use results::tables::{self, Status, Widths};
use train::{ProbeSpec, Setting};

pub(crate) fn status(status: kernels::Status) -> Status {
    match status {
        kernels::Status::Converged => Status::Converged,
        kernels::Status::EarlyStopped => Status::EarlyStopped,
        kernels::Status::Stalled => Status::Stalled,
        kernels::Status::MaxIterations => Status::MaxIterations,
        kernels::Status::Diverged => Status::Diverged,
    }
}

/// The columns of a `setting` in the grid of `spec`.
pub(crate) fn setting(spec: &ProbeSpec, setting: &Setting) -> tables::Setting {
    let keys = setting.spec(spec);
    let widths = keys.hidden.iter().flatten().find(|widths| !widths.is_empty());
    tables::Setting {
        l2: listed(&keys.l2).next(),
        C: listed(&keys.c).next(),
        dropout: listed(&keys.dropout).next(),
        rank: listed(&keys.rank).next(),
        hidden: widths.map(|widths| Widths(widths.to_vec())),
        features: listed(&keys.features).next(),
        learning_rate: listed(&keys.learning_rate).next(),
        weight_decay: listed(&keys.weight_decay).next(),
        heads: listed(&keys.heads).next(),
        window: listed(&keys.window).next(),
        aggregate: listed(&keys.aggregate).next().map(|aggregate| aggregate.name().into()),
        k: listed(&keys.k).next(),
        l1: listed(&keys.l1).next(),
        temperature: listed(&keys.temperature).next(),
    }
}

pub(crate) fn geometry_values(figures: Vec<Figure>) -> Vec<GeometryValue> {
    let value =
        |Figure { keys, measure, value, interval, note }| GeometryValue { keys, measure, value, interval, note };
    figures.into_iter().map(value).collect()
}
