//! Flags that several commands take.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, value_parser};
use data::{Axis, Bits, Pool, Reading};
use serde::de::{DeserializeOwned, IntoDeserializer, value};
use study::{GivenInputs, Kernels};

const MAX_THREADS: i64 = 4096;

#[derive(Args)]
pub(crate) struct KernelsFlag {
    /// Our fused kernels, or the reference solvers on Burn's tensors [default: fused, but burn on ndarray and flex]
    #[arg(long, value_parser = one_of(Kernels::ALL, Kernels::name))]
    pub kernels: Option<Kernels>,
}

#[derive(Args)]
pub(crate) struct Threads {
    /// CPU threads, which change no result [default: one for each core]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=MAX_THREADS))]
    threads: Option<u16>,
}

impl Threads {
    pub fn get(&self) -> Option<NonZeroUsize> {
        self.threads.and_then(|threads| NonZeroUsize::new(threads.into()))
    }
}

#[derive(Args)]
pub(crate) struct FurtherInputs {
    /// Where another input of a folder's study lies now: baseline.NAME.activations, task.NAME.outputs, or
    /// transfer.NAME.activations, .labels or .outputs; repeat it for several
    #[arg(long = "inputs", value_name = "KEY=FILE", value_parser = keyed_path)]
    further: Vec<(String, PathBuf)>,
}

fn keyed_path(text: &str) -> Result<(String, PathBuf), &'static str> {
    text.split_once('=').map(|(key, path)| (key.into(), path.into())).ok_or("expected KEY=FILE")
}

impl FurtherInputs {
    /// These inputs, and the two that have flags of their own.
    pub fn beside(&self, activations: &Option<PathBuf>, labels: &Option<PathBuf>) -> GivenInputs {
        let flagged = [("activations", activations), ("labels", labels)];
        let flagged = flagged.into_iter().filter_map(|(key, path)| Some((key.to_owned(), path.clone()?)));
        GivenInputs { paths: flagged.chain(self.further.clone()).collect(), ..GivenInputs::default() }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Reading activations")]
pub(crate) struct ReadingFlags {
    /// What each axis runs over, such as row,token,feature; the other name is layer
    #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = named::<Axis>)]
    axes: Option<Vec<Axis>>,
    /// How tokens become a row: first, last, mean, max, or none for a row per token
    #[arg(long, value_name = "HOW", value_parser = named::<Pool>)]
    pool: Option<Pool>,
    /// The [row, token] tensor that is 0 under padding, or that of each row's length
    #[arg(long, value_name = "TENSOR")]
    mask: Option<String>,
    /// If rows are tokens: the column of the label table in which each run of one value is a sequence
    #[arg(long, value_name = "COLUMN")]
    sequence: Option<String>,
    /// If rows are tokens: the tensor that lists 0 and then where each sequence ends
    #[arg(long, value_name = "TENSOR")]
    offsets: Option<String>,
    /// The floats that 16-bit integers hold: f16 or bf16
    #[arg(long, value_name = "TYPE", value_parser = named::<Bits>)]
    bits: Option<Bits>,
}

/// Parses a value as the study file spells it.
pub(crate) fn named<T: DeserializeOwned>(name: &str) -> Result<T, String> {
    T::deserialize(name.trim().into_deserializer())
        .map_err(|error: value::Error| error.to_string().replace("variant", "value"))
}

impl ReadingFlags {
    pub fn to_reading(&self) -> Reading {
        Reading {
            axes: self.axes.clone(),
            pool: self.pool,
            mask: self.mask.clone(),
            bits: self.bits,
            ids: None,
            offsets: self.offsets.clone(),
            sequence: self.sequence.clone(),
            ..Reading::default()
        }
    }
}

/// Parses one of `choices` by its `name`.
pub(crate) fn one_of<T: Copy + Send + Sync>(
    choices: &'static [T],
    name: fn(T) -> &'static str,
) -> impl TypedValueParser<Value = T> {
    let named = move |given: String| choices.iter().copied().find(|&choice| name(choice) == given).ok_or("unknown");
    PossibleValuesParser::new(choices.iter().copied().map(name)).try_map(named)
}
