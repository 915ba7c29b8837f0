//! Why a results folder cannot be read or written.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

use crate::argument::{Argument, Spelling};
use crate::files::NEWEST_FORMAT_VERSION;

/// A message names at most so many of the ways in which two studies differ.
const NAMED_DIFFERENCES: usize = 8;

/// Anything that goes wrong with a results folder.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Its files cannot be read.
    #[error(transparent)]
    Read(#[from] ReadError),
    /// It does not suit what was asked.
    #[error(transparent)]
    Folder(#[from] FolderError),
    /// A file could not be saved.
    #[error("cannot write {}: {cause}", file.display())]
    Write {
        /// The file or folder.
        file: PathBuf,
        /// What went wrong.
        cause: io::Error,
    },
}

impl Error {
    pub(crate) fn write(file: &Path) -> impl FnOnce(io::Error) -> Self {
        |cause| Self::Write { file: file.to_owned(), cause }
    }
}

/// Why the files of a results folder cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// A file is missing or damaged.
    #[error("{}: {cause}; is this the folder of a finished run?", file.display())]
    Unreadable {
        /// The file.
        file: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// A later release wrote the folder.
    #[error("{}: format_version is {found}, and this burnprobe reads up to {NEWEST_FORMAT_VERSION}; upgrade it", file.display())]
    NewerFormat {
        /// The file that says so.
        file: PathBuf,
        /// Its version.
        found: u32,
    },
    /// The files were read, but no report can be made of them.
    #[error("the report could not be made: {0}")]
    NoReport(String),
}

pub(crate) fn unreadable<E: Display>(file: &Path) -> impl Fn(E) -> ReadError {
    |cause| ReadError::Unreadable { file: file.to_owned(), cause: cause.to_string() }
}

/// A results folder, or another output, that does not suit what was asked.
#[derive(Debug, thiserror::Error)]
#[error("{}", self.message(Argument::in_rust))]
pub struct FolderError {
    path: PathBuf,
    problem: FolderProblem,
}

/// What is wrong in a [`FolderError`].
#[derive(Debug)]
pub enum FolderProblem {
    /// The system does not let the folder be made, listed or locked.
    Unusable(io::Error),
    /// The folder has the results of another study.
    OtherStudy {
        /// Whether those include interventions.
        has_interventions: bool,
        /// What differs, as far as that is known.
        differences: Vec<String>,
    },
    /// The folder has this very study, as other code fitted it.
    OtherBackend {
        /// The backend that would go on with it.
        backend: String,
        /// The kernels that would.
        kernels: String,
    },
    /// The folder has these other files.
    NotEmpty(String),
    /// A result would replace this file, which burnprobe did not write.
    ForeignFile(&'static str),
    /// A result would replace this file, which the study reads.
    HoldsInput(&'static str),
    /// The folder has this table from an earlier command.
    HasTable(&'static str),
    /// Another process holds the folder's lock.
    Busy,
    /// The output file is one that the command reads.
    OutputIsInput,
    /// The output file is not one that the command wrote.
    ForeignOutput,
    /// The output file is not one that the command wrote, or it has changed since.
    EditedOutput,
    /// The folder has several of something, and an option must say which is meant.
    Ambiguous {
        /// The option.
        option: &'static str,
        /// The values that it may have.
        choices: String,
    },
    /// A probe's study took its sequences from this column, and no table was given.
    NeedsSequences(String),
    /// A table is needed whose columns of these names number the rows of each pair.
    NeedsPairs([String; 2]),
    /// A table was given, and no column of it is needed.
    NeedsNoLabels,
    /// The activations have no sequences for the probe of this name to read the tokens of.
    NoSequences(String),
    /// The folder lacks something, or has it in a form that cannot be used, as this clause says.
    Unsuitable(String),
}

impl FolderProblem {
    /// This problem, as found at `path`.
    pub fn at(self, path: &Path) -> FolderError {
        FolderError { path: path.to_owned(), problem: self }
    }
}

impl FolderError {
    /// The whole message, with its options spelled for a front end.
    pub fn message(&self, spell: Spelling) -> String {
        let elsewhere = format!("choose another {}", spell(Argument::Name("out")));
        let overwrite = format!("{elsewhere}, or pass {}", spell(Argument::Switch("overwrite")));
        let clause = match &self.problem {
            FolderProblem::Unusable(cause) => format!("cannot be used as the results folder: {cause}"),
            FolderProblem::OtherStudy { has_interventions, differences } => {
                let loss = if *has_interventions {
                    ", which keeps an intervention only if its probe stays the same"
                } else {
                    ""
                };
                let mut named = differences[..differences.len().min(NAMED_DIFFERENCES)].join(", ");
                if differences.len() > NAMED_DIFFERENCES {
                    named += &format!(" and {} more", differences.len() - NAMED_DIFFERENCES);
                }
                let what =
                    if named.is_empty() { ", input or backend".into() } else { format!(", which differs in {named}") };
                format!("holds the results of another study{what}; {overwrite}{loss}")
            }
            FolderProblem::OtherBackend { backend, kernels } => format!(
                "holds this study from another backend; go on with {} and {}, or {overwrite}",
                spell(Argument::Value("backend", backend)),
                spell(Argument::Value("kernels", kernels))
            ),
            FolderProblem::NotEmpty(names) => {
                format!("is not empty (it has {names}); {overwrite} to put the results beside those")
            }
            FolderProblem::ForeignFile(name) => {
                format!("has a {name} that burnprobe did not write, and will not replace; move it, or {elsewhere}")
            }
            FolderProblem::HoldsInput(name) => {
                format!("its {name} is an input of this study and would be replaced; {elsewhere}")
            }
            FolderProblem::HasTable(name) => format!("has a {name} already; {overwrite}"),
            FolderProblem::Busy => format!("is being written by another burnprobe; wait for it, or {elsewhere}"),
            FolderProblem::OutputIsInput => format!("is an input of this command and would be replaced; {elsewhere}"),
            FolderProblem::ForeignOutput => {
                format!("is not an earlier output of this command, and will not be replaced; {elsewhere}")
            }
            FolderProblem::EditedOutput => format!(
                "is not an unchanged output of this command, and will not be replaced; remove it, or {elsewhere}"
            ),
            FolderProblem::Ambiguous { option, choices } => {
                format!("needs {}, which is one of {choices}", spell(Argument::Subject(option)))
            }
            FolderProblem::NeedsSequences(column) => format!(
                "needs {}, a table whose column {column:?} says which sequence each row is in; or else {}",
                spell(Argument::Subject("labels")),
                spell(Argument::Name("offsets"))
            ),
            FolderProblem::NeedsPairs([first, second]) => format!(
                "needs {}, a table with a row for each pair, whose columns {first:?} and {second:?} number its rows from 0",
                spell(Argument::Subject("labels"))
            ),
            FolderProblem::NeedsNoLabels => {
                format!("is read only for a column of sequences; name it with {}", spell(Argument::Name("sequence")))
            }
            FolderProblem::NoSequences(probe) => format!(
                "has no sequences for probe {probe:?} to read token by token; name a \"token\" axis with {}, or {}",
                spell(Argument::Name("axes")),
                spell(Argument::Name("offsets"))
            ),
            FolderProblem::Unsuitable(clause) => clause.clone(),
        };
        format!("{}: {clause}", self.path.display())
    }
}
