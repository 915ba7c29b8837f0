//! The files of `[directions]` and `[erasure]`.

use std::io;
use std::path::Path;

use geometry::{Figure, Subspace};
use rayon::prelude::*;

use super::weights::save_tensors;
use super::{Run, Staging};
use crate::plan::{Input, Task};
use crate::sheet::{Record, Sheet};
use crate::store::Shelf;
use crate::unit::Geometry;

pub(super) const DIRECTIONS: &str = "directions.safetensors";
pub(crate) const ERASERS: &str = "erasers.safetensors";

impl Run<'_> {
    /// By task, then layer.
    fn geometries(&self) -> impl Iterator<Item = (&Task, &Input, &Geometry, &Shelf)> {
        self.plan.tasks.iter().enumerate().flat_map(move |(index, task)| {
            self.units.iter().filter_map(move |unit| {
                Some((task, &self.plan.inputs[unit.input], unit.geometry.get(index)?, &unit.shelf))
            })
        })
    }
}

pub(super) fn directions(path: &Path, run: &Run) -> io::Result<()> {
    let tensors = run.geometries().flat_map(|(task, layer, geometry, shelf)| {
        geometry.directions.iter().map(move |(method, span)| {
            (
                format!("{}/{}/{method}", task.name, layer.name),
                vec![span.len / layer.width, layer.width],
                shelf.bytes(*span),
            )
        })
    });
    save_tensors(path, tensors)
}

pub(super) fn erasers(path: &Path, run: &Run) -> io::Result<()> {
    let tensors = run.geometries().flat_map(|(task, layer, geometry, shelf)| {
        geometry.erasers.iter().flat_map(move |(method, spans)| {
            let (width, rank) = (layer.width, spans[1].len / layer.width);
            let parts = [("mean", vec![width]), ("read", vec![width, rank]), ("write", vec![rank, width])]
                .into_iter()
                .zip(spans);
            parts.map(move |((part, shape), span)| {
                (format!("{}/{}/{method}.{part}", task.name, layer.name), shape, shelf.bytes(*span))
            })
        })
    });
    save_tensors(path, tensors)
}

fn begin(task: &Task, layer: &Input) -> Record {
    Record::default().text("task", &task.name).text("layer", &layer.name)
}

/// Between the methods of a layer, and between layers of one width under one method.
pub(super) fn angles(run: &Run, sheet: &mut Sheet<Staging>) {
    for of_task in run.geometries().collect::<Vec<_>>().chunk_by(|a, b| a.0.name == b.0.name) {
        let found = of_task.iter().flat_map(|&(_, layer, geometry, shelf)| {
            geometry.directions.iter().filter_map(move |(method, span)| {
                Some((layer, method, Subspace::of_rows(&shelf.floats(*span), layer.width).ok()?))
            })
        });
        let found: Vec<(&Input, &String, Subspace)> = found.collect();
        for (place, (layer, method, own)) in found.iter().enumerate() {
            let others = found[place + 1..]
                .par_iter()
                .filter(|(other, name, _)| other.name == layer.name || (name == method && other.width == layer.width));
            for (other, name, angles) in
                others.map(|(other, name, theirs)| (other, name, own.angles(theirs))).collect::<Vec<_>>()
            {
                let record = begin(of_task[0].0, layer)
                    .text("method", method)
                    .text("other_layer", &other.name)
                    .text("other_method", name);
                (0..).zip(angles).for_each(|(index, degrees): (usize, _)| {
                    sheet.push(&record.clone().text("index", index).number("degrees", Some(degrees)))
                });
            }
        }
    }
}

fn figures(run: &Run, sheet: &mut Sheet<Staging>, keys: [&'static str; 4], of: fn(&Geometry) -> &[Figure]) {
    for (task, layer, geometry, _) in run.geometries() {
        for Figure { keys: cells, measure, value, interval, note } in of(geometry) {
            let record = keys.iter().zip(cells).fold(begin(task, layer), |record, (&key, cell)| record.text(key, cell));
            let (low, high) = interval.unzip();
            sheet.push(
                &record
                    .text("measure", measure)
                    .number("value", *value)
                    .number("low", low)
                    .number("high", high)
                    .text("note", note),
            );
        }
    }
}

pub(super) fn stability(run: &Run, sheet: &mut Sheet<Staging>) {
    figures(run, sheet, ["variation", "variant", "against", "dataset"], |geometry| &geometry.stability);
}

pub(super) fn erasure(run: &Run, sheet: &mut Sheet<Staging>) {
    figures(run, sheet, ["method", "matched_to", "repeat", "rank"], |geometry| &geometry.erasure);
}

pub(super) fn view(run: &Run, sheet: &mut Sheet<Staging>) {
    for (task, layer, geometry, _) in run.geometries() {
        for &(row, [x, y]) in &geometry.view {
            let class = task.real()[row].and_then(|label| task.classes.get(label as usize));
            sheet.push(
                &begin(task, layer).text("row", run.plan.rows[row]).optional("label", class).text("x", x).text("y", y),
            );
        }
    }
}
