//! Writing a study's directions as a llama.cpp control vector.
//!
//! That is a GGUF file with an `f32` tensor `direction.N` to add after block N, counted from 0. Block 0 can have none.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};

use data::{Activations, Extraction, listed};
use results::files::{DIRECTIONS, EXPORTED_BY, begins_with};
use results::{FolderProblem, Manifest, write_whole};

use crate::commands::applying::choose;
use crate::error::StudyError;
use crate::making::Making;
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
    /// The pooling to take the layers of. It is needed if the extraction has several.
    pub pool: Option<String>,
    /// Whether `layer_N` is the output of block N, counted from 0. Otherwise `layer_0` is the embedding.
    pub by_block: bool,
    /// Whether to refuse a layer that is not what llama.cpp adds to: an encoder's features, or a normalised state.
    pub check: bool,
}

/// A layer, and the block that gives it.
struct Steered<'a> {
    layer: &'a String,
    block: u32,
}

impl Export {
    /// The layers to export, and the warnings about them and about those that are left out.
    fn layers<'a>(&self, known: &'a [String], making: Making) -> Result<(Vec<Steered<'a>>, Vec<String>), Error> {
        let folder = &self.folder;
        if self.by_block && making.is_extracted() {
            return Err(StudyError::of_option("by-block", "is not for the layers of `extract`, which are known").into());
        }
        for layer in &self.layers {
            choose("layer", "layer", Some(layer), known).map_err(|problem| problem.at(folder))?;
        }
        let mut asked =
            Vec::from_iter(known.iter().filter(|layer| self.layers.is_empty() || self.layers.contains(layer)));
        let pools: BTreeSet<String> =
            asked.iter().filter_map(|layer| making.split(layer).0).map(String::from).collect();
        if pools.len() > 1 || self.pool.is_some() {
            let pool = choose("pool", "pooling", self.pool.as_ref(), &Vec::from_iter(pools));
            let pool = pool.map_err(|problem| problem.at(folder))?;
            asked.retain(|layer| making.split(layer).0 == Some(&pool));
        }

        let steered = |layer: &'a String| {
            let number: u32 = making.split(layer).1.strip_prefix("layer_")?.parse().ok()?;
            let block = number.checked_sub(u32::from(!self.by_block)).filter(|&block| block > 0)?;
            Some(Steered { layer, block })
        };
        let mut layers: Vec<Steered> = asked.iter().filter_map(|layer| steered(layer)).collect();
        let others: Vec<&String> = asked.into_iter().filter(|layer| steered(layer).is_none()).collect();
        let first = if self.by_block { 1 } else { 2 };
        let unsteered =
            format!("llama.cpp steers only the residual stream from layer_{first} on, and not {}", listed(&others));
        if layers.is_empty() || !(self.layers.is_empty() || others.is_empty()) {
            return Err(Error::unsuitable(folder, unsteered));
        }
        let mut warnings = Vec::from_iter((!others.is_empty()).then_some(unsteered));
        if self.check {
            warnings.extend(self.check_layers(&mut layers, making)?);
        }
        Ok((layers, warnings))
    }

    /// Holds the `layers` against the states that llama.cpp adds to, and takes out one that was read after a norm.
    fn check_layers(&self, layers: &mut Vec<Steered>, making: Making) -> Result<Vec<String>, Error> {
        let refuse = |cause| Error::MadeOtherwise { activations: self.folder.clone(), cause };
        let mut states: Option<Extraction> = making.extraction.cloned();
        states
            .iter_mut()
            .for_each(|states| states.retain(|key, _| !["encoded", "site", "seed"].contains(&key.as_str())));
        let states = Making { extraction: states.as_ref(), ..making };
        let compare = |_, steered: &Steered| making.compare(states, steered.layer, false);
        let mut warnings = layers.iter().try_fold(Vec::new(), compare).map_err(refuse)?;

        const AFTER_NORM: &str = "after the model's final norm, while llama.cpp adds a direction before it";
        let Some(normalized) = making.recorded_list("normalized") else {
            let last = layers.iter().max_by_key(|steered| steered.block).filter(|_| !self.by_block);
            warnings.extend(last.map(|Steered { layer, .. }| {
                format!("nothing says whether {layer:?} was read {AFTER_NORM}; if it is the model's last, leave it out")
            }));
            return Ok(warnings);
        };
        let is_normalized = |steered: &mut Steered| normalized.contains(making.split(steered.layer).1);
        let left_out: Vec<&String> = layers.extract_if(.., is_normalized).map(|steered| steered.layer).collect();
        if !left_out.is_empty() {
            let cause = format!("{} was read {AFTER_NORM}", listed(&left_out));
            if layers.is_empty() || !self.layers.is_empty() {
                return Err(refuse(cause));
            }
            warnings.push(format!("{cause}, so it is left out"));
        }
        Ok(warnings)
    }

    /// Writes the file, and returns a line that says what is in it, and any warnings.
    pub fn run(&self) -> Result<(String, Vec<String>), Error> {
        let folder = &self.folder;
        let manifest = Manifest::read(folder)?;
        if !matches!(manifest.study.data.reading.combine[..], [] | [data::Combine::Difference]) {
            let cause =
                "is a study of pairs, and only with combine = \"difference\" is its direction one of single rows";
            return Err(Error::unsuitable(folder, cause));
        }
        let tasks = Vec::from_iter(manifest.tasks.keys().cloned());
        let task = choose("task", "task", self.task.as_ref(), &tasks).map_err(|problem| problem.at(folder))?;
        let making = Making { extraction: manifest.extraction.as_ref(), reading: &manifest.study.data.reading };
        let (layers, warnings) = self.layers(&manifest.study.data.layers, making)?;

        let record = manifest.task(folder, &task)?;
        let outputs = record.outputs();
        let second = record.classes.get(1).filter(|_| record.classes.len() == 2);
        let towards = choose("towards", "class or column", self.towards.as_ref().or(second), outputs)
            .map_err(|problem| problem.at(folder))?;
        let output = outputs.iter().position(|name| *name == towards).unwrap_or(0);
        let mut directions = Vec::new();
        for &Steered { layer, block } in &layers {
            let rows = self.rows(&task, layer, outputs.len() - usize::from(second.is_some()))?;
            let direction = unit_direction(&rows, output, record.classes.len()).ok_or_else(|| {
                Error::unsuitable(folder, format!("layer {layer:?} has no direction towards {towards:?}"))
            })?;
            directions.push((block, direction));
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
        let model = manifest.extraction.as_ref().and_then(|extraction| extraction.get("model"));
        let hint = making.recorded("architecture").or(model.map(String::as_str)).unwrap_or_default();
        write_whole(&self.out, |out| out.write_all(&control_vector(hint, &directions)))?;
        let names = listed(&Vec::from_iter(layers.iter().map(|steered| steered.layer)));
        let Steered { layer, block } = layers[0];
        let assumption = match making.is_extracted() || self.by_block {
            true => "",
            false => ". That takes layer_0 for the embedding, as in hidden_states; if it is block 0, pass --by-block",
        };
        let line = format!(
            "Wrote {}, with unit directions towards {towards:?} in {names}. {layer:?} is direction.{block}, which \
             llama.cpp adds after block {block}, counted from 0{assumption}",
            self.out.display()
        );
        Ok((line, warnings))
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
    (length > 0.0 && length.is_finite()).then(|| direction.iter().map(|value| (value / length) as f32).collect())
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
