//! From the solvers' types to those that are stored.

use geometry::Figure;
use results::store::GeometryValue;
use results::tables::{self, Status, Widths};
use train::{Architecture, Setting};

pub(crate) fn status(status: kernels::Status) -> Status {
    match status {
        kernels::Status::Converged => Status::Converged,
        kernels::Status::EarlyStopped => Status::EarlyStopped,
        kernels::Status::Stalled => Status::Stalled,
        kernels::Status::MaxIterations => Status::MaxIterations,
        kernels::Status::Diverged => Status::Diverged,
    }
}

pub(crate) fn setting(Setting { architecture, l2, optimizer, sparsity }: &Setting) -> tables::Setting {
    let mut columns = tables::Setting {
        l2: *l2,
        k: sparsity.k(),
        l1: sparsity.l1(),
        learning_rate: optimizer.map(|optimizer| optimizer.learning_rate),
        weight_decay: optimizer.map(|optimizer| optimizer.weight_decay),
        ..Default::default()
    };
    match architecture {
        Architecture::Linear => {}
        Architecture::LowRank(rank) | Architecture::Bilinear(rank) => columns.rank = Some(*rank),
        Architecture::RandomFeatures(features) => columns.features = Some(*features),
        Architecture::Mlp(widths) => {
            columns.hidden = Some(Widths(widths.clone()));
            columns.dropout = optimizer.map(|optimizer| optimizer.dropout);
        }
        Architecture::Attention(heads, widths, _) | Architecture::MultiMax(heads, widths) => {
            columns.heads = Some(*heads);
            columns.hidden = (!widths.is_empty()).then(|| Widths(widths.clone()));
            columns.window = if let Architecture::Attention(.., window) = architecture { *window } else { None };
        }
        Architecture::TokenLinear(aggregate) => {
            (columns.aggregate, columns.window) = (Some(aggregate.name().into()), aggregate.window());
        }
    }
    columns
}

pub(crate) fn geometry_values(figures: Vec<Figure>) -> Vec<GeometryValue> {
    let value =
        |Figure { keys, measure, value, interval, note }| GeometryValue { keys, measure, value, interval, note };
    figures.into_iter().map(value).collect()
}
