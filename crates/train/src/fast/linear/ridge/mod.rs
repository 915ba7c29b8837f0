//! Ridge regression on the CPU. In a layer's basis the features are orthogonal, so one product solves every column and
//! penalty. That is checked, and what it does not solve is left to conjugate gradients.

mod column;

use std::sync::Arc;

use analysis::Values;
use column::{Column, Solved};
use kernels::{Matrix, Status, runs};
use rayon::prelude::*;

use crate::fast::linear::rotated::Rotated;
use crate::fitted::fit::untrained;
use crate::input::target::Path;
use crate::{Fit, Probe, TrainError, Workspace};

/// Each request's fits, in the order of its penalties. `rows` are the design's, and may lack labels.
pub(crate) fn fit(
    workspace: Workspace,
    design: &Rotated,
    rows: &[usize],
    requests: &[(&Path, &Values)],
) -> Result<Vec<Vec<Fit>>, TrainError> {
    let capacity = workspace.buffer_len(4) / rows.len();
    let mut fits = Vec::new();
    for members in runs(0..requests.len(), capacity, |request| requests[request].1.scales.len()) {
        let members = &requests[members[0]..][..members.len()];
        let mut columns = columns_of(workspace, design, rows, members);
        solve(workspace, design, &mut columns)?;

        let mut rest = &columns[..];
        let parts: Vec<&[Column]> =
            members.iter().map(|(_, values)| rest.split_off(..values.scales.len()).unwrap_or_default()).collect();
        fits.par_extend(members.par_iter().zip(parts).map(|(&(path, values), columns)| {
            (0..path.l2.len()).map(|penalty| assemble(design, path, values, columns, penalty)).collect()
        }));
    }
    Ok(fits)
}

fn columns_of<'a>(
    workspace: Workspace,
    design: &'a Rotated,
    rows: &[usize],
    members: &[(&'a Path, &Values)],
) -> Vec<Column<'a>> {
    let by_column = |&(path, values): &(&Path, &Values)| {
        let zeros = vec![0.0; values.scales.len()];
        let wanted: Vec<&[f32]> =
            path.target.on(rows).map(|label| label.map_or(&zeros[..], |label| values.of(label))).collect();
        Matrix::new(rows.len(), zeros.len(), wanted.concat()).transposed().into_values()
    };
    let wanted = members.par_iter().map(by_column).collect::<Vec<_>>().concat();
    let wanted = Matrix::new(wanted.len() / rows.len(), rows.len(), wanted);
    let mut paths = Vec::new();
    for &(path, values) in members {
        let is_uniform = path.weights_on(rows).all(|weight| weight == 1.0);
        let row_weights: Option<Arc<[f32]>> = (!is_uniform).then(|| path.weights_on(rows).collect());
        paths.extend(std::iter::repeat_n((path, row_weights), values.scales.len()));
    }
    let mut weighted = wanted.clone();
    for (values, (_, row_weights)) in weighted.rows_mut().zip(&paths) {
        weigh(values, row_weights.as_deref());
    }
    workspace.device.meter.count_flops(2 * wanted.values().len() * design.features.mean_squares.len(), true);
    let xty = design.features.values.gradients(&weighted);
    let column = |(index, (path, row_weights))| {
        Column::new(design, path, row_weights, [wanted.row(index), weighted.row(index)], xty.row(index))
    };
    paths.into_par_iter().enumerate().map(column).collect()
}

fn weigh(values: &mut [f32], row_weights: Option<&[f32]>) {
    values.iter_mut().zip(row_weights.unwrap_or_default()).for_each(|(value, weight)| *value *= weight);
}

/// The columns share each pair of products, and no column's bits depend on the others.
fn solve(workspace: Workspace, design: &Rotated, columns: &mut [Column]) -> Result<(), TrainError> {
    let values = &design.features.values;
    loop {
        let mut active: Vec<&mut Column> = columns.iter_mut().filter(|column| !column.is_done()).collect();
        if active.is_empty() {
            return Ok(());
        }
        workspace.device.stop.check()?;
        let [rows, width] = values.shape();
        workspace.device.meter.count_flops(4 * active.len() * rows * width, true);
        let vectors: Vec<&[f32]> = active.iter().map(|column| column.next_vector()).collect();
        let mut outputs = values.outputs(&Matrix::new(active.len(), width, vectors.concat()));
        for (outputs, column) in outputs.rows_mut().zip(&active) {
            weigh(outputs, column.row_weights.as_deref());
        }
        let products = values.gradients(&outputs);
        active.par_iter_mut().enumerate().for_each(|(index, column)| column.advance(products.row(index)));
    }
}

fn assemble(design: &Rotated, path: &Path, values: &Values, columns: &[Column], penalty: usize) -> Fit {
    let Some(parts) = columns.iter().map(|column| column.solved.get(penalty)).collect::<Option<Vec<&Solved>>>() else {
        return untrained(path.target.space, design.width());
    };
    let objective = parts.iter().zip(&values.scales).map(|(part, scale)| part.objective * scale * scale).sum();
    let explained = parts.iter().map(|part| part.r2).sum::<f64>() / parts.len() as f64;
    Fit {
        probe: Probe::linear(design.restore(&parts.iter().map(|part| &part.weights[..]).collect::<Vec<_>>())),
        objective: Some(objective),
        primary: Some(explained).filter(|score| score.is_finite()),
        iterations: parts.iter().map(|part| part.iterations).max().unwrap_or(0),
        pacing: None,
        status: parts.iter().map(|part| part.status).find(|status| !status.is_finished()).unwrap_or(Status::Converged),
    }
}
