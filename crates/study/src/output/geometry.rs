//! The files of `[directions]` and `[erasure]`.

use std::io;
use std::path::Path;

use analysis::Interval;
use geometry::Subspace;
use rayon::prelude::*;
use results::TableWriter;
use results::store::{BlobBuffer, Geometry, GeometryValue};
use results::tables::{AngleRow, ErasureRow, StabilityRow, ViewRow};

use super::Run;
use super::weights::save_tensors;
use crate::plan::{Input, Task};

impl Run<'_> {
    /// Every geometry, by task and then by layer.
    fn geometries(&self) -> impl Iterator<Item = (&Task, &Input, &Geometry, &BlobBuffer)> {
        self.plan.tasks.iter().enumerate().flat_map(move |(index, task)| {
            self.units.iter().filter_map(move |unit| {
                Some((task, &self.plan.inputs[unit.input], unit.geometry.get(index)?, &unit.blobs))
            })
        })
    }
}

pub(super) fn directions(path: &Path, run: &Run) -> io::Result<()> {
    let tensors = run.geometries().flat_map(|(task, layer, geometry, blobs)| {
        geometry.directions.iter().map(move |(method, blob)| {
            (
                format!("{}/{}/{method}", task.name, layer.name),
                vec![blob.len / layer.width, layer.width],
                blobs.bytes(*blob),
            )
        })
    });
    save_tensors(path, tensors)
}

pub(super) fn erasers(path: &Path, run: &Run) -> io::Result<()> {
    let tensors = run.geometries().flat_map(|(task, layer, geometry, blobs)| {
        geometry.erasers.iter().flat_map(move |(method, saved)| {
            let (width, rank) = (layer.width, saved[1].len / layer.width);
            let parts = [("mean", vec![width]), ("read", vec![width, rank]), ("write", vec![rank, width])]
                .into_iter()
                .zip(saved);
            parts.map(move |((part, shape), blob)| {
                (format!("{}/{}/{method}.{part}", task.name, layer.name), shape, blobs.bytes(*blob))
            })
        })
    });
    save_tensors(path, tensors)
}

/// The angles between the methods of a layer, and between layers of one width under one method.
pub(super) fn angles(run: &Run, writer: &mut TableWriter<AngleRow>) {
    for of_task in run.geometries().collect::<Vec<_>>().chunk_by(|a, b| a.0.name == b.0.name) {
        let found = of_task.iter().flat_map(|&(_, layer, geometry, blobs)| {
            geometry.directions.iter().filter_map(move |(method, blob)| {
                Some((layer, method, Subspace::of_rows(&blobs.floats(*blob), layer.width).ok()?))
            })
        });
        let found: Vec<(&Input, &String, Subspace)> = found.collect();
        for (place, (layer, method, subspace)) in found.iter().enumerate() {
            let others = found[place + 1..]
                .par_iter()
                .filter(|(other, name, _)| other.name == layer.name || (name == method && other.width == layer.width));
            for (other, name, angles) in
                others.map(|(other, name, theirs)| (other, name, subspace.angles(theirs))).collect::<Vec<_>>()
            {
                for (index, degrees) in angles.into_iter().enumerate() {
                    writer.push(&AngleRow {
                        task: of_task[0].0.name.clone(),
                        layer: layer.name.clone(),
                        method: (*method).clone(),
                        other_layer: other.name.clone(),
                        other_method: (*name).clone(),
                        index,
                        degrees: Some(degrees),
                    });
                }
            }
        }
    }
}

/// The four keys of a saved value, each `None` if it is empty.
fn keys(saved: &GeometryValue) -> [Option<String>; 4] {
    std::array::from_fn(|index| saved.keys.get(index).filter(|key| !key.is_empty()).cloned())
}

fn interval(saved: &GeometryValue) -> Option<Interval> {
    saved.interval.map(|(low, high)| Interval { low, high })
}

pub(super) fn stability(run: &Run, writer: &mut TableWriter<StabilityRow>) {
    for (task, layer, geometry, _) in run.geometries() {
        for saved in &geometry.stability {
            let [variation, variant, against, dataset] = keys(saved);
            writer.push(&StabilityRow {
                task: task.name.clone(),
                layer: layer.name.clone(),
                variation: variation.unwrap_or_default().as_str().into(),
                variant: variant.unwrap_or_default(),
                against,
                dataset,
                measure: saved.measure.clone().into(),
                value: saved.value,
                interval: interval(saved),
                note: saved.note.clone(),
            });
        }
    }
}

pub(super) fn erasure(run: &Run, writer: &mut TableWriter<ErasureRow>) {
    for (task, layer, geometry, _) in run.geometries() {
        for saved in &geometry.erasure {
            let [method, matched_to, repeat, rank] = keys(saved);
            writer.push(&ErasureRow {
                task: task.name.clone(),
                layer: layer.name.clone(),
                method: method.unwrap_or_default().into(),
                matched_to: matched_to.map(Into::into),
                repeat: repeat.and_then(|repeat| repeat.parse().ok()),
                rank: rank.and_then(|rank| rank.parse().ok()),
                measure: saved.measure.clone().into(),
                value: saved.value,
                interval: interval(saved),
                note: saved.note.clone(),
            });
        }
    }
}

pub(super) fn view(run: &Run, writer: &mut TableWriter<ViewRow>) {
    for (task, layer, geometry, _) in run.geometries() {
        for &(row, [x, y]) in &geometry.view {
            let label = task.real()[row].and_then(|label| task.classes.get(label as usize)).cloned();
            writer.push(&ViewRow {
                task: task.name.clone(),
                layer: layer.name.clone(),
                row: run.plan.rows[row],
                label,
                x,
                y,
            });
        }
    }
}
