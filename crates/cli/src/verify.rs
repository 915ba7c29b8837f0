//! `burnprobe verify`

use std::path::PathBuf;

use clap::Args;
use results::Spelling;
use study::{Backend, Error, RunOptions, Size};

use crate::flags::{FurtherInputs, KernelsFlag, Threads, one_of};
use crate::progress::Progress;
use crate::terminal::printable;

#[derive(Args)]
pub(crate) struct Verify {
    /// The results folder, in which nothing is changed
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Also fit the study again in a temporary folder, and compare the results
    #[arg(long)]
    refit: bool,
    /// The activations, if they have moved or were in memory
    #[arg(long, value_name = "FILE")]
    activations: Option<PathBuf>,
    /// The label table, likewise
    #[arg(long, value_name = "FILE")]
    labels: Option<PathBuf>,
    #[command(flatten)]
    further_inputs: FurtherInputs,
    /// Where to refit; auto takes the folder's backend
    #[arg(long, default_value = "auto", value_parser = one_of(Backend::ALL, Backend::name))]
    backend: Backend,
    #[command(flatten)]
    kernels: KernelsFlag,
    #[command(flatten)]
    threads: Threads,
    /// The memory to plan a refit for, such as 8GiB [default: 60% of what the machine and its cgroup offer]
    #[arg(long, value_name = "SIZE")]
    memory: Option<Size>,
}

impl Verify {
    /// What to print, and whether nothing differs.
    pub fn run(self, spell: Spelling) -> Result<(String, bool), Error> {
        let given = self.further_inputs.beside(&self.activations, &self.labels);
        let mut options = RunOptions::new(self.folder);
        options.refit = self.refit;
        options.backend = self.backend;
        options.kernels = self.kernels.kernels;
        options.threads = self.threads.get();
        options.memory = self.memory.map(|size| size.0);
        let progress = Progress::new(false);
        let found = study::verify(&options, &given, spell, &|event| progress.show(event))?;
        let lines: Vec<String> = found.to_string().lines().map(printable).collect();
        Ok((lines.join("\n"), found.differences.is_empty()))
    }
}
