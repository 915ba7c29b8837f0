//! Noticing a matrix of labels among the layers. It would decode its own labels perfectly, and be selected.

use std::collections::HashMap;

use data::{Column, Fault, InputError, Layer, LayerEntry, Table};

use crate::Study;

/// Refuses a layer that is nothing but a task's labels, and returns a warning for each that has them among its features.
///
/// A layer with a number in its name is a model's, and one that `layers` lists is meant.
pub(super) fn check(study: &Study, table: &Table, layers: &[&LayerEntry]) -> Result<Vec<String>, InputError> {
    if study.settings.data.layers.is_some() || layers.len() < 2 {
        return Ok(Vec::new());
    }
    let patterns = study.settings.task.iter().filter(|task| task.outputs.is_none()).flat_map(|task| task.label.iter());
    let columns = patterns.map(|pattern| table.matching(pattern)).collect::<Result<Vec<_>, _>>()?.concat();
    let mut warnings = Vec::new();
    let plain = layers.iter().filter(|entry| !entry.is_sparse() && !entry.is_joined());
    for entry in plain.filter(|entry| !entry.name.contains(|letter: char| letter.is_ascii_digit())) {
        let layer = entry.open(table.input_rows())?;
        let is_binary = is_binary(&layer, table.row_count());
        let mut copies = columns.iter().map(|&column| (column.name(), copies_of(column, &layer)));
        let Some((column, features)) = copies.find(|(_, features)| !features.is_empty()) else { continue };
        if is_binary || features.len() == layer.width() {
            return Err(entry.error(Fault::LabelsAsLayer { layer: entry.name.clone(), column: column.into() }));
        }
        let (name, feature) = (&entry.name, features[0]);
        warnings.push(format!(
            "feature {feature} of layer {name:?} is a copy of column {column:?}; is it a matrix of labels?"
        ));
    }
    Ok(warnings)
}

fn is_binary(layer: &Layer, rows: usize) -> bool {
    let mut values = vec![0.0; layer.width()];
    (0..rows).all(|row| {
        layer.read_row(row, &mut values);
        values.iter().all(|&value| value == 0.0 || value == 1.0)
    })
}

/// Past this many different cells a column has values, of which a copy is the number itself.
const MOST_CLASSES: usize = 1000;

/// The features that vary, and either equal the column's numbers or have one value for each of its classes.
fn copies_of(column: Column, layer: &Layer) -> Vec<usize> {
    let (mut equal, mut by_class) = (Vec::from_iter(0..layer.width()), Vec::from_iter(0..layer.width()));
    let (mut values, mut first_rows) = (vec![0.0; layer.width()], HashMap::<&str, Vec<f64>>::new());
    let mut rows = 0;
    for (row, cell) in column.cells().enumerate().filter(|(_, cell)| !cell.trim().is_empty()) {
        layer.read_row(row, &mut values);
        rows += 1;
        let number = cell.trim().parse::<f64>().unwrap_or(f64::NAN);
        equal.retain(|&feature| (values[feature] - number).abs() <= f64::from(f32::EPSILON) * number.abs());
        if first_rows.len() > MOST_CLASSES {
            by_class.clear();
        } else {
            let first = first_rows.entry(cell).or_insert_with(|| values.clone());
            by_class.retain(|&feature| values[feature] == first[feature]);
        }
        if equal.is_empty() && by_class.is_empty() {
            return Vec::new();
        }
    }
    // Where few cells recur, any feature has one value for each.
    let mut features = if 2 * first_rows.len() <= rows && !by_class.is_empty() { by_class } else { equal };
    features.retain(|&feature| first_rows.values().any(|first| first[feature] != values[feature]));
    features
}
