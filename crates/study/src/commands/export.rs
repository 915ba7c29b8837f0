//! Writing a study's directions as a llama.cpp control vector.
//!
//! That is a GGUF file with an `f32` tensor `direction.N` to add after block N, counted from 0. Block 0 can have none.

use std::io::Write;
use std::path::{Path, PathBuf};

use data::{Activations, listed};
use results::files::{DIRECTIONS, EXPORTED_BY, begins_with};
use results::{FolderProblem, Manifest, write_whole};

use crate::commands::applying::choose;
use crate::{Choice, Error, SavedProbe};

const GGUF_VERSION: u32 = 3;
const ALIGNMENT: usize = 32;
/// GGUF's codes for the types of a value and of a tensor.
const UINT32: u32 = 4;
const STRING: u32 = 8;
const F32_TENSOR: u32 = 0;

/// Which directions of a results folder to write, and where.
#[derive(Debug)]
pub struct Export {
    /// The results folder.
    pub folder: PathBuf,
    /// The file to write.
    pub out: PathBuf,
    /// This is needed if the study has several.
    pub task: Option<String>,
    /// The probe whose weights are the direction. It is needed if the study has several.
    pub probe: Option<String>,
    /// This method of `[directions]` gives the direction, in place of a probe.
    pub method: Option<String>,
    /// The class or column that the directions point to. Of two classes, by default the second.
    pub towards: Option<String>,
    /// These layers are exported. By default, all that llama.cpp can steer are.
    pub layers: Vec<String>,
}

/// The block, from 0, that gives the layer called `layer_L`, if it can be steered.
fn block_of(layer: &str) -> Option<u32> {
    layer.strip_prefix("layer_")?.parse::<u32>().ok()?.checked_sub(1).filter(|&block| block > 0)
}

impl Export {
    /// Writes the file, and returns a line that says what is in it, and any warnings.
    pub fn run(&self) -> Result<(String, Vec<String>), Error> {
        let (folder, manifest) = (&self.folder, Manifest::read(&self.folder)?);
        let (known, tasks) = (&manifest.study.data.layers, Vec::from_iter(manifest.tasks.keys().cloned()));
        let chosen = |option, wanted: Option<&String>, names: &[String]| {
            choose(option, option, wanted, names).map_err(|problem| problem.at(folder))
        };
        let task = chosen("task", self.task.as_ref(), &tasks)?;
        self.layers.iter().try_for_each(|layer| chosen("layer", Some(layer), known).map(drop))?;
        let asked = known.iter().filter(|layer| self.layers.is_empty() || self.layers.contains(layer));
        let (layers, others): (Vec<&String>, Vec<&String>) = asked.partition(|layer| block_of(layer).is_some());
        let unsteered =
            format!("llama.cpp steers only the residual stream from layer_2 on, and not {}", listed(&others));
        if layers.is_empty() || !(self.layers.is_empty() || others.is_empty()) {
            return Err(Error::unsuitable(folder, unsteered));
        }
        let extraction = manifest.extraction.clone().unwrap_or_default();
        let encoded: Vec<String> =
            extraction.get("encoded").and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
        if let Some(layer) = layers.iter().find(|layer| encoded.contains(layer)) {
            return Err(Error::unsuitable(
                folder,
                format!("{layer} holds an encoder's features, which the model does not have"),
            ));
        }

        let record = manifest.task(folder, &task)?;
        let outputs = if record.classes.is_empty() { &record.columns } else { &record.classes };
        let second = record.classes.get(1).filter(|_| record.classes.len() == 2);
        let towards = choose("towards", "class or column", self.towards.as_ref().or(second), outputs)
            .map_err(|problem| problem.at(folder))?;
        let output = outputs.iter().position(|name| *name == towards).unwrap_or(0);
        let mut directions = Vec::new();
        for layer in &layers {
            let rows = self.rows(&task, layer, outputs.len() - usize::from(second.is_some()))?;
            let direction = unit_direction(&rows, output, record.classes.len()).ok_or_else(|| {
                Error::unsuitable(folder, format!("layer {layer:?} has no direction towards {towards:?}"))
            })?;
            directions.extend(block_of(layer).map(|block| (block, direction)));
        }
        if directions.iter().any(|(_, direction)| direction.len() != directions[0].1.len()) {
            return Err(Error::unsuitable(
                folder,
                "its layers differ in width, so they are not of one residual stream",
            ));
        }

        if self.out.exists() && !begins_with(&self.out, EXPORTED_BY) {
            return Err(FolderProblem::ForeignOutput.at(&self.out).into());
        }
        let model = extraction.get("model").map_or("", String::as_str);
        write_whole(&self.out, |out| out.write_all(&control_vector(model, &directions)))?;
        let line =
            format!("Wrote {}, with unit directions towards {towards:?} in {}", self.out.display(), listed(&layers));
        Ok((line, Vec::from_iter((!others.is_empty()).then_some(unsteered))))
    }

    /// A direction for each of the task's `outputs`.
    fn rows(&self, task: &str, layer: &str, outputs: usize) -> Result<Vec<Vec<f32>>, Error> {
        let Some(method) = &self.method else {
            let choice =
                Choice { task: Some(task.into()), probe: self.probe.clone(), layer: Some(layer.into()), id: None };
            let readout = SavedProbe::from_folder(&self.folder, &choice)?.readout()?;
            return Ok(readout.weight.rows().map(<[f32]>::to_vec).collect());
        };
        if outputs > 1 {
            let cause = "a method gives one direction only for two classes or one column; export a probe's, such as a mean-difference probe's";
            return Err(Error::unsuitable(&self.folder, cause));
        }
        Ok(vec![saved_direction(&self.folder, &format!("{task}/{layer}/{method}"))?])
    }
}

fn saved_direction(folder: &Path, name: &str) -> Result<Vec<f32>, Error> {
    let lacks = || Error::unsuitable(folder, format!("has no direction {name:?}; list its method under [directions]"));
    let file = Activations::open(&Some(folder.join(DIRECTIONS)).filter(|file| file.exists()).ok_or_else(lacks)?)?;
    file.tensor(name).and_then(data::Tensor::floats).ok_or_else(lacks)
}

/// The direction that `intervene` steers along: a class's weights less the classes' mean, or a column's weights.
fn unit_direction(rows: &[Vec<f32>], output: usize, classes: usize) -> Option<Vec<f32>> {
    let entry = |feature: usize| match classes {
        0 => f64::from(rows[output][feature]),
        2 => f64::from(rows[0][feature]) * if output == 1 { 1.0 } else { -1.0 },
        _ => {
            f64::from(rows[output][feature])
                - rows.iter().map(|row| f64::from(row[feature])).sum::<f64>() / classes as f64
        }
    };
    let direction: Vec<f64> = (0..rows[0].len()).map(entry).collect();
    let length = direction.iter().map(|value| value * value).sum::<f64>().sqrt();
    (length > 0.0).then(|| direction.iter().map(|value| (value / length) as f32).collect())
}

/// The bytes of the file.
fn control_vector(model: &str, directions: &[(u32, Vec<f32>)]) -> Vec<u8> {
    let size = |size: usize| (size as u64).to_le_bytes().to_vec();
    let code = |code: u32| code.to_le_bytes().to_vec();
    let text = |text: &str| [size(text.len()), text.into()].concat();
    let metadata = [
        ("general.architecture", STRING, text("controlvector")),
        ("general.author", STRING, text(EXPORTED_BY)),
        ("controlvector.model_hint", STRING, text(model)),
        ("controlvector.layer_count", UINT32, code(directions.len() as u32)),
    ];
    let mut bytes = [b"GGUF".into(), code(GGUF_VERSION), size(directions.len()), size(metadata.len())].concat();
    for (key, kind, value) in metadata {
        bytes.extend([text(key), code(kind), value].concat());
    }
    let mut data = Vec::new();
    for (block, direction) in directions {
        let name = text(&format!("direction.{block}"));
        bytes.extend([name, code(1), size(direction.len()), code(F32_TENSOR), size(data.len())].concat());
        data.extend(direction.iter().flat_map(|value| value.to_le_bytes()));
        data.resize(data.len().next_multiple_of(ALIGNMENT), 0);
    }
    bytes.resize(bytes.len().next_multiple_of(ALIGNMENT), 0);
    [bytes, data].concat()
}
