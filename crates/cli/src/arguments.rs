//! The command line's grammar.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use clap::{Args, Parser, Subcommand};
use clap_complete::Shell;
use data::InMemory;
use geometry::Measure;
use results::Shard;
use results::tables::Target;
use study::{Backend, Choice, Columns, Erasing, Error, Prediction, RunOptions, SavedProbe, Similarity, Size, Study};

use crate::flags::{FurtherInputs, KernelsFlag, ReadingFlags, Threads, named, one_of};

const FIRST_STEPS: &str = "\
First steps:
  burnprobe inspect words.safetensors --labels words.csv
  burnprobe run --activations words.safetensors --labels words.csv --label tag

Exit codes: 0 done, 2 bad input or usage, 130 interrupted, 1 a difference in `verify` or anything else.";
/// The flags that stand for keys of a study, and so cannot go with one.
const STUDY_FLAGS: [&str; 9] = ["label", "group", "types", "target", "joint", "split", "layers", "id", "ReadingFlags"];
const RUN_EXAMPLES: &str = "\
Examples:
  burnprobe run study.toml --dry-run
  burnprobe run results/study --out again --activations moved.safetensors
  burnprobe run --activations words.safetensors --labels words.csv --label tag --group document --type word

A study file adds other probes, baselines and further analyses. `burnprobe inspect` drafts one, and \
`burnprobe schema` has its keys. The same command resumes a run that was stopped, and with further layers or baselines \
it fits only those.";

/// Fit probes on every layer of a frozen model, with controls, on a GPU or the CPU
#[derive(Parser)]
#[command(name = "burnprobe", version, after_help = FIRST_STEPS)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Fit every probe of a study and write a results folder
    #[command(override_usage = "burnprobe run <STUDY> [OPTIONS]\n       \
        burnprobe run --activations <FILE> --labels <FILE> --label <COLUMN> [OPTIONS]", after_help = RUN_EXAMPLES)]
    Run(Box<Run>),
    /// Show how activations and a label table are read, and a study to start from
    #[command(after_help = "Example:\n  burnprobe inspect words.safetensors --labels words.csv > study.toml")]
    Inspect {
        /// Activations (a file, a folder, or a pattern with {layer} and {shard}), or a label table alone
        #[arg(required_unless_present = "activations", conflicts_with = "activations")]
        file: Option<PathBuf>,
        /// The same as --labels
        #[arg(conflicts_with = "labels")]
        table: Option<PathBuf>,
        /// The activations, named as for `burnprobe run`
        #[arg(long, value_name = "FILE")]
        activations: Option<PathBuf>,
        /// The label table of the activations; with it, the whole output is a study file
        #[arg(long, value_name = "FILE")]
        labels: Option<PathBuf>,
        #[command(flatten)]
        reading: ReadingFlags,
    },
    /// List what can run here, and what `--backend auto` picks
    Devices {
        /// Print the list as JSON
        #[arg(long)]
        json: bool,
    },
    /// Apply a saved probe to new activations
    Predict(Predict),
    /// Apply saved erasers to activations
    Erase(Erase),
    /// Write a study's directions as a control vector for llama.cpp
    Export(crate::export::Export),
    /// Measure how alike all layers of one model, or of two, are; this needs no labels
    Compare(Compare),
    /// Join the shards of a study into one results folder
    Merge(Merge),
    /// Time one sweep on every pair of backend and kernels that can run here
    Bench(crate::bench::Bench),
    /// Make report.html and audit.json again from a results folder
    Report {
        /// The results folder
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
    /// Check a results folder's files and inputs against their digests; it exits with 1 if any differs
    Verify(crate::verify::Verify),
    /// Save a model's activations on some texts; this needs the Python package
    #[command(disable_help_flag = true)]
    Extract {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true, hide = true)]
        arguments: Vec<OsString>,
    },
    /// Print the script that completes commands and flags in a shell
    #[command(
        after_help = "Example:\n  burnprobe completions bash > ~/.local/share/bash-completion/completions/burnprobe"
    )]
    Completions {
        /// The shell
        shell: Shell,
    },
    /// Print the JSON Schema of the study file, for an editor
    #[command(
        after_help = "Save it as study.schema.json, and begin a study with the line\n  #:schema study.schema.json"
    )]
    Schema,
}

#[derive(Args)]
pub(crate) struct Run {
    /// The study file (TOML), or a results folder to repeat; --activations and --labels then say where those lie now
    #[arg(required_unless_present = "Inputs", conflicts_with_all = STUDY_FLAGS)]
    study: Option<PathBuf>,
    /// The results folder [default: results/NAME, after the study or activations file, or results/NAME-again]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Where to compute; auto takes a repeated folder's backend, else a fast GPU, else cpu
    #[arg(long, default_value = "auto", value_parser = one_of(Backend::ALL, Backend::name))]
    backend: Backend,
    #[command(flatten)]
    kernels: KernelsFlag,
    /// The GPUs to spread the work over, by their numbers in `burnprobe devices`
    #[arg(long = "device", value_name = "N,…", value_delimiter = ',')]
    devices: Vec<usize>,
    #[command(flatten)]
    threads: Threads,
    /// The memory to plan for, such as 8GiB [default: 60% of what the machine and its cgroup offer]
    #[arg(long, value_name = "SIZE")]
    memory: Option<Size>,
    /// Run only part I of N, counting from 0, for `burnprobe merge`
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// Check the inputs and show the probes, memory and time of the run, without fitting or writing
    #[arg(long)]
    pub dry_run: bool,
    /// Replace another study's results in the folder; files that burnprobe did not write are kept
    #[arg(long)]
    overwrite: bool,
    /// Fit again the units that the folder already has, as after an upgrade or on another device
    #[arg(long)]
    refit: bool,
    /// Print only warnings, errors and the result table
    #[arg(long, short)]
    pub quiet: bool,
    #[command(flatten)]
    further_inputs: FurtherInputs,
    #[command(flatten)]
    inputs: Inputs,
    #[command(flatten)]
    reading: ReadingFlags,
}

#[derive(Args)]
pub(crate) struct Merge {
    /// The shards' folders, in any order
    #[arg(value_name = "DIR", required = true)]
    pub folders: Vec<PathBuf>,
    /// The results folder
    #[arg(long, value_name = "DIR")]
    pub out: PathBuf,
    /// Replace another study's results in the folder; files that burnprobe did not write are kept
    #[arg(long)]
    pub overwrite: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Instead of a study file")]
struct Inputs {
    /// A safetensors, NumPy, PyTorch or Parquet file, a folder of them, or a pattern with {layer} and {shard}
    #[arg(long, value_name = "FILE", required_unless_present = "study")]
    activations: Option<PathBuf>,
    /// A table with one row for each row of activations, in the same order
    #[arg(long, value_name = "FILE", required_unless_present = "study")]
    labels: Option<PathBuf>,
    /// The column to decode; repeat it for several tasks
    #[arg(long, value_name = "COLUMN", required_unless_present = "study", conflicts_with = "further")]
    label: Vec<String>,
    /// The column of groups (documents, templates) that the split keeps whole
    #[arg(long, value_name = "COLUMN")]
    group: Option<String>,
    /// The column of types (words) that control tasks give random labels to
    #[arg(long = "type", value_name = "COLUMN")]
    types: Option<String>,
    /// What the labels are; values makes it regression, multilabel gives a row any number of labels, and tree
    /// takes them for the words' heads [default: classes]
    #[arg(long, value_name = "KIND", value_parser = one_of(&Target::OF_TASKS, Target::name))]
    target: Option<Target>,
    /// Fit one regression to all the --label columns together, in place of a task for each
    #[arg(long)]
    joint: bool,
    /// A column of train, val and test [default: drawn by group, 70/15/15]
    #[arg(long, value_name = "COLUMN")]
    split: Option<String>,
    /// The layers [default: all]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    layers: Option<Vec<String>>,
    /// The column, and the tensor of the same name, to join on in place of row order
    #[arg(long, value_name = "COLUMN")]
    id: Option<String>,
}

#[derive(Args)]
pub(crate) struct Predict {
    /// A results folder, or a probe that was saved as one file
    #[arg(value_name = "DIR_OR_FILE")]
    source: PathBuf,
    /// A file, folder or pattern that has the probe's layer; by default it is read as the study's was
    #[arg(long, value_name = "FILE")]
    activations: PathBuf,
    /// If the study had a `sequence` column: a table that has it, with a row for each token in the same order. If it
    /// had `pairs`: a table with those two columns. For trees: a table of the words with their sentences
    #[arg(long, value_name = "FILE")]
    labels: Option<PathBuf>,
    /// The CSV table to write, with a row for each row of activations, or for each sequence or pair
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Write a row for each token: its contribution to its sequence's logit, and the score so far
    #[arg(long)]
    pub tokens: bool,
    /// Score activations that were made with another pooling, roles, site or encoder than the probe's
    #[arg(long)]
    no_check: bool,
    /// The task, if the study has several
    #[arg(long, value_name = "NAME")]
    task: Option<String>,
    /// The probe [default: the study's first]
    #[arg(long, value_name = "NAME")]
    probe: Option<String>,
    /// The layer [default: the selected one]
    #[arg(long, value_name = "NAME")]
    layer: Option<String>,
    /// Any fit of probes.csv whose weights were saved
    #[arg(long, conflicts_with_all = ["task", "probe", "layer"])]
    id: Option<String>,
    /// Where to compute
    #[arg(long, default_value = "cpu", value_parser = one_of(Backend::ALL, Backend::name))]
    backend: Backend,
    #[command(flatten)]
    kernels: KernelsFlag,
    #[command(flatten)]
    reading: ReadingFlags,
}

impl Predict {
    /// The probe, what to apply it to, and the table to write.
    pub fn into_parts(self) -> Result<(SavedProbe, Prediction, PathBuf), Error> {
        let Self { source, activations, labels, out, task, probe, layer, id, backend, .. } = self;
        let saved = SavedProbe::open(&source, &Choice { task, probe, layer, id })?;
        let reading = self.reading.to_reading();
        let kernels = self.kernels.kernels;
        let check = !self.no_check;
        Ok((
            saved,
            Prediction { activations, labels, reading, in_memory: InMemory::default(), backend, kernels, check },
            out,
        ))
    }
}

#[derive(Args)]
pub(crate) struct Erase {
    /// The results folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// A file, folder or pattern that has the erasers' layers; by default it is read as the study's was
    #[arg(long, value_name = "FILE")]
    activations: PathBuf,
    /// The safetensors file to write, with each erased layer as f32
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// The task, if the study has several
    #[arg(long, value_name = "NAME")]
    task: Option<String>,
    /// leace, inlp or probe, if the study has several
    #[arg(long, value_name = "NAME")]
    method: Option<String>,
    /// A layer to erase; repeat it for several [default: all]
    #[arg(long = "layer", value_name = "NAME")]
    layers: Vec<String>,
    #[command(flatten)]
    reading: ReadingFlags,
}

impl From<Erase> for Erasing {
    fn from(Erase { folder, activations, out, task, method, layers, reading }: Erase) -> Self {
        Self {
            folder,
            activations,
            reading: reading.to_reading(),
            in_memory: InMemory::default(),
            out,
            task,
            method,
            layers,
        }
    }
}

#[derive(Args)]
pub(crate) struct Compare {
    /// Activations; with a second set of the same rows, each layer of one meets each layer of the other
    #[arg(value_name = "FILE", required = true, num_args = 1..=2)]
    activations: Vec<PathBuf>,
    /// The folder for similarity.csv and report.html; a study's results folder will do
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Some of cka, cka_unbiased, cca, procrustes and rsa [default: all]
    #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = named::<Measure>)]
    metrics: Vec<Measure>,
    /// The layers [default: all]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    layers: Option<Vec<String>>,
    /// A table with one row for each row of activations, for --by
    #[arg(long, value_name = "FILE", requires = "by")]
    labels: Option<PathBuf>,
    /// Compare again on the rows of each value of this column
    #[arg(long, value_name = "COLUMN", requires = "labels")]
    by: Option<String>,
    /// Keep this many principal components of each layer for CCA
    #[arg(long, value_name = "N")]
    components: Option<NonZeroUsize>,
    /// Where the products run
    #[arg(long, default_value = "auto", value_parser = one_of(Backend::ALL, Backend::name))]
    backend: Backend,
    #[command(flatten)]
    kernels: KernelsFlag,
    #[command(flatten)]
    threads: Threads,
    /// The memory to plan for, such as 8GiB [default: 60% of what the machine and its cgroup offer]
    #[arg(long, value_name = "SIZE")]
    memory: Option<Size>,
    /// Replace the folder's similarity.csv
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    reading: ReadingFlags,
}

impl Compare {
    pub fn split(self) -> (Similarity, RunOptions) {
        let mut options = RunOptions::new(self.out);
        options.backend = self.backend;
        options.kernels = self.kernels.kernels;
        options.threads = self.threads.get();
        options.overwrite = self.overwrite;
        options.memory = self.memory.map(|size| size.0);
        let similarity = Similarity {
            activations: self.activations.into_iter().map(|path| (path, self.reading.to_reading())).collect(),
            in_memory: InMemory::default(),
            layers: self.layers,
            stimuli: self.labels.zip(self.by),
            measures: self.metrics,
            components: self.components,
        };
        (similarity, options)
    }
}

impl Run {
    pub fn study(&self) -> Result<Study, Error> {
        let Inputs { activations, labels, label, group, types, target, joint, split, layers, id } = &self.inputs;
        match &self.study {
            Some(path) => study::open_study(path, &self.further_inputs.beside(activations, labels)),
            // Without a study file, the parser has required both paths.
            None => Columns {
                activations: activations.clone().unwrap_or_default(),
                labels: labels.clone().unwrap_or_default(),
                tasks: label
                    .chunks(if *joint || *target == Some(Target::Multilabel) { label.len() } else { 1 })
                    .map(Vec::from)
                    .collect(),
                group: group.clone(),
                types: types.clone(),
                target: target.unwrap_or(if *joint { Target::Values } else { Target::Classes }),
                split: split.clone(),
                layers: layers.clone(),
                id: id.clone(),
                reading: self.reading.to_reading(),
            }
            .into_study(data::InMemory::default(), "the command line"),
        }
    }

    pub fn options(&self) -> RunOptions {
        let stem = self.study.as_ref().or(self.inputs.activations.as_ref()).and_then(|file| file.file_stem());
        let name = stem.unwrap_or_default().to_string_lossy().replace(['{', '}'], "");
        let repeated =
            self.study.as_deref().and_then(study::recorded_folder).and_then(|folder| folder.canonicalize().ok());
        let name =
            repeated.map_or(name, |folder| format!("{}-again", folder.file_name().unwrap_or_default().display()));
        // Shards run side by side, so each needs a folder of its own.
        let name = self.shard.map_or(name.clone(), |shard| format!("{name}-shard-{shard}").replace('/', "-of-"));
        let mut options = RunOptions::new(self.out.clone().unwrap_or_else(|| Path::new("results").join(name)));
        options.backend = self.backend;
        options.kernels = self.kernels.kernels;
        options.devices.clone_from(&self.devices);
        options.threads = self.threads.get();
        options.memory = self.memory.map(|size| size.0);
        options.shard = self.shard;
        options.overwrite = self.overwrite;
        options.refit = self.refit;
        options
    }
}
