//! The command line's grammar.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, value_parser};
use study::{Backend, Columns, Error, Prediction, RunOptions, Study};

const MAX_THREADS: i64 = 4096;

/// Fit probes on every layer of a frozen model, with controls, on a GPU or the CPU
#[derive(Parser)]
#[command(name = "burnprobe", version)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Fit every probe of a study and write a results folder
    #[command(override_usage = "burnprobe run <STUDY> [OPTIONS]\n       \
        burnprobe run --activations <FILE> --labels <FILE> --label <COLUMN> [OPTIONS]")]
    Run(Run),
    /// Show the tensors of an activations file, or the columns and classes of a label table
    Inspect {
        /// A safetensors file or a table
        file: PathBuf,
    },
    /// List what can run here, and what `--backend auto` picks
    Devices,
    /// Apply a saved probe to new activations
    Predict(Predict),
    /// Make report.html again from a results folder
    Report {
        /// The results folder
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
}

#[derive(Args)]
pub(crate) struct Run {
    /// The study file (TOML)
    #[arg(required_unless_present = "Inputs", conflicts_with = "Inputs")]
    study: Option<PathBuf>,
    /// The results folder [default: results/NAME, after the study or activations file]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Where to compute; auto takes a hardware GPU, else cpu, which is ndarray
    #[arg(long, default_value = "auto", value_parser = backend_parser())]
    backend: Backend,
    /// The wgpu adapter, by its number in `burnprobe devices`
    #[arg(long, value_name = "N")]
    device: Option<usize>,
    /// CPU threads, which change no result [default: one for each core]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=MAX_THREADS))]
    threads: Option<u16>,
    /// Replace another study's results in the folder; files that burnprobe did not write are kept
    #[arg(long)]
    overwrite: bool,
    /// Print only warnings, errors and the result table
    #[arg(long, short)]
    pub quiet: bool,
    #[command(flatten)]
    inputs: Inputs,
}

#[derive(Args)]
#[command(next_help_heading = "Instead of a study file")]
#[group(requires_all = ["activations", "labels", "label"])]
struct Inputs {
    /// A safetensors file with one [rows, width] tensor for each layer
    #[arg(long, value_name = "FILE")]
    activations: Option<PathBuf>,
    /// A CSV table with one row for each row of activations, in the same order
    #[arg(long, value_name = "FILE")]
    labels: Option<PathBuf>,
    /// The column to decode; repeat it for several tasks
    #[arg(long, value_name = "COLUMN")]
    label: Vec<String>,
    /// The column of groups (documents, templates) that the split keeps whole
    #[arg(long, value_name = "COLUMN")]
    group: Option<String>,
    /// The column of types (words) that control tasks give random labels to
    #[arg(long = "type", value_name = "COLUMN")]
    types: Option<String>,
}

#[derive(Args)]
pub(crate) struct Predict {
    /// The results folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// A safetensors file that has the probe's layer
    #[arg(long, value_name = "FILE")]
    activations: PathBuf,
    /// The CSV table to write, with a row for each row of activations
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// The task, if the study has several
    #[arg(long, value_name = "NAME")]
    task: Option<String>,
    /// The probe, if the study has several
    #[arg(long, value_name = "NAME")]
    probe: Option<String>,
    /// The layer [default: the selected one]
    #[arg(long, value_name = "NAME")]
    layer: Option<String>,
    /// Any fit of probes.csv whose weights were saved
    #[arg(long, conflicts_with_all = ["task", "probe", "layer"])]
    id: Option<String>,
    /// Where to compute
    #[arg(long, default_value = "cpu", value_parser = backend_parser())]
    backend: Backend,
}

impl From<Predict> for Prediction {
    fn from(Predict { folder, activations, out, task, probe, layer, id, backend }: Predict) -> Self {
        Self { folder, activations, out, task, probe, layer, id, backend }
    }
}

fn backend_parser() -> impl TypedValueParser<Value = Backend> {
    let named = |name: String| Backend::ALL.iter().copied().find(|backend| backend.name() == name).unwrap_or_default();
    PossibleValuesParser::new(Backend::ALL.iter().map(|backend| backend.name())).map(named)
}

impl Run {
    pub fn study(&self) -> Result<Study, Error> {
        let Inputs { activations, labels, label, group, types } = &self.inputs;
        match &self.study {
            Some(file) => Study::open(file),
            // Without a study file, the parser has required both paths.
            None => Columns {
                activations: activations.clone().unwrap_or_default(),
                labels: labels.clone().unwrap_or_default(),
                tasks: label.clone(),
                group: group.clone(),
                types: types.clone(),
            }
            .into_study(),
        }
    }

    pub fn options(&self) -> RunOptions {
        let name = self.study.as_ref().or(self.inputs.activations.as_ref()).and_then(|file| file.file_stem());
        let mut options =
            RunOptions::new(self.out.clone().unwrap_or_else(|| Path::new("results").join(name.unwrap_or_default())));
        options.backend = self.backend;
        options.device = self.device;
        options.threads = self.threads.and_then(|threads| NonZeroUsize::new(threads.into()));
        options.overwrite = self.overwrite;
        options
    }
}
