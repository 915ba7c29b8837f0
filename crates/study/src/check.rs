//! The one check that settings pass, whether they come from a file or from flags.

use std::collections::HashSet;
use std::hash::Hash;
use std::path::{Path, PathBuf};

use data::{Shares, read_text, suggestion};

use crate::settings::{Data, Probe, Settings, SplitSource, Task, TestMode};
use crate::{Error, StudyError};

/// Bounds well above real use, so that a slip of the keyboard is refused before it fills the memory.
const MAX_CONTROLS: u64 = 100_000;
const MAX_RESAMPLES: u64 = 1_000_000;
const MAX_ITERATIONS: u32 = 1_000_000;
const MAX_PENALTIES: usize = 1000;
const MAX_L2: f64 = 1e12;

/// A study whose settings have been checked.
#[derive(Clone, Debug)]
pub struct Study {
    pub(crate) settings: Settings,
    origin: String,
}

/// The inputs of a study that leaves everything else at its default.
#[derive(Debug)]
pub struct Columns {
    /// The activations file.
    pub activations: PathBuf,
    /// The label table.
    pub labels: PathBuf,
    /// A column for each task.
    pub tasks: Vec<String>,
    /// The column of groups.
    pub group: Option<String>,
    /// The column of types, for control tasks.
    pub types: Option<String>,
}

impl Columns {
    /// The study of these columns.
    pub fn into_study(self) -> Result<Study, Error> {
        let task = |label| Task { label, type_column: self.types.clone(), ..Task::default() };
        let settings = Settings {
            seed: 0,
            task: self.tasks.into_iter().map(task).collect(),
            data: Data::new(self.activations, self.labels, self.group),
            probe: Vec::new(),
            controls: Default::default(),
            evaluate: Default::default(),
            output: Default::default(),
        };
        Study { settings, origin: "the command line".into() }.checked()
    }
}

impl Study {
    /// Reads and checks a study file. Paths in it are relative to the file.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let (path, origin) = (path.as_ref(), path.as_ref().display().to_string());
        let (text, _) = read_text(path)?;
        let mut settings: Settings = toml::from_str(&text).map_err(|error| syntax_error(&origin, &text, &error))?;
        let folder = path.parent().unwrap_or(Path::new(""));
        for input in [&mut settings.data.activations, &mut settings.data.labels] {
            *input = folder.join(&input);
        }
        Self { settings, origin }.checked()
    }

    pub(crate) fn error(&self, key: impl Into<String>, cause: impl Into<String>) -> Error {
        StudyError { origin: self.origin.clone(), place: key.into(), cause: cause.into() }.into()
    }

    fn checked(mut self) -> Result<Self, Error> {
        for task in self.settings.task.iter_mut().filter(|task| task.name.is_empty()) {
            task.name.clone_from(&task.label);
        }
        if self.settings.probe.is_empty() {
            self.settings.probe.push(Probe::default());
        }
        self.settings.probe.iter_mut().for_each(|probe| probe.l2.sort_by(|a, b| b.total_cmp(a)));

        self.check_data()?;
        self.check_names()?;
        self.settings.probe.iter().try_for_each(|probe| self.check_probe(probe))?;
        let Settings { controls, evaluate, .. } = &self.settings;
        for (key, count, most) in [
            ("controls.tasks", controls.tasks, MAX_CONTROLS),
            ("controls.permutations", controls.permutations, MAX_CONTROLS),
            ("evaluate.bootstrap", evaluate.bootstrap, MAX_RESAMPLES),
        ] {
            self.require(count <= most, key, format!("must be at most {most}, but is {count}"))?;
        }
        let cause = format!("must be 0 for no intervals, or at least 100, but is {}", evaluate.bootstrap);
        self.require(!(1..100).contains(&evaluate.bootstrap), "evaluate.bootstrap", cause)?;
        Ok(self)
    }

    fn check_data(&self) -> Result<(), Error> {
        let data = &self.settings.data;
        for (key, path) in [("data.activations", &data.activations), ("data.labels", &data.labels)] {
            self.require(path.to_str().is_some(), key, "the path must be valid Unicode")?;
        }
        if let Some(layers) = &data.layers {
            self.require(!layers.is_empty(), "data.layers", "is empty; leave it out to take every layer")?;
            if let Some(layer) = repeated(layers) {
                return Err(self.error("data.layers", format!("lists {layer:?} twice")));
            }
        }
        match data.split {
            SplitSource::Drawn(Shares { train, val, test }) => {
                let may_skip_test = self.settings.evaluate.test == TestMode::None && test == 0.0;
                let is_valid = train > 0.0
                    && val > 0.0
                    && (test > 0.0 || may_skip_test)
                    && (train + val + test - 1.0).abs() < 1e-6;
                let cause = format!("the shares must be above 0 and sum to 1, but are {train}, {val} and {test}");
                self.require(is_valid, "data.split", cause)
            }
            SplitSource::Column(_) => Ok(()),
        }
    }

    fn check_names(&self) -> Result<(), Error> {
        let Settings { task, probe, output, .. } = &self.settings;
        self.require(!task.is_empty(), "task", "a study needs at least one [[task]]")?;
        for (section, name) in [
            ("task", repeated(task.iter().map(|task| &task.name))),
            ("probe", repeated(probe.iter().map(|probe| &probe.name))),
        ] {
            if let Some(name) = name {
                return Err(
                    self.error(format!("{section}.name"), format!("two are called {name:?}; give each its own `name`"))
                );
            }
        }
        let clashes = output.assignments && task.iter().any(|task| task.name == "split");
        self.require(!clashes, "task.name", "\"split\" is taken by a column of assignments.csv; give the task a `name`")
    }

    fn check_probe(&self, probe: &Probe) -> Result<(), Error> {
        let key = |key: &str| format!("{key} of probe {:?}", probe.name);
        let cause = format!("must list from 1 to {MAX_PENALTIES} penalties, but lists {}", probe.l2.len());
        self.require((1..=MAX_PENALTIES).contains(&probe.l2.len()), key("l2"), cause)?;
        if let Some(l2) = probe.l2.iter().find(|l2| !(0.0..=MAX_L2).contains(*l2)) {
            return Err(self.error(key("l2"), format!("a penalty must be from 0 to {MAX_L2:e}, but one is {l2:?}")));
        }
        if let Some(pair) = probe.l2.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(self.error(key("l2"), format!("lists {} twice", pair[0])));
        }
        let cause = format!("must be above 0 and below 1, but is {}", probe.tolerance);
        self.require(probe.tolerance > 0.0 && probe.tolerance < 1.0, key("tolerance"), cause)?;
        let cause = format!("must be from 1 to {MAX_ITERATIONS}, but is {}", probe.max_iterations);
        self.require((1..=MAX_ITERATIONS).contains(&probe.max_iterations), key("max_iterations"), cause)
    }

    fn require(&self, holds: bool, key: impl Into<String>, cause: impl Into<String>) -> Result<(), Error> {
        if holds { Ok(()) } else { Err(self.error(key, cause)) }
    }
}

fn repeated<T: Hash + Eq + Copy>(items: impl IntoIterator<Item = T>) -> Option<T> {
    let mut seen = HashSet::new();
    items.into_iter().find(|&item| !seen.insert(item))
}

/// Puts the parser's error in a study's terms, with the line it is on.
fn syntax_error(origin: &str, text: &str, error: &toml::de::Error) -> StudyError {
    let message = error.message().trim();
    // serde gives the wrong name and then the right ones, each between backticks.
    let names: Vec<&str> = message.split('`').skip(1).step_by(2).collect();
    let cause = match names.split_first() {
        Some((name, known)) if message.starts_with("unknown field") => {
            format!("unknown key {name:?}; {}", suggestion(name, known))
        }
        Some((name, known)) if message.starts_with("unknown variant") => {
            format!("unknown value {name:?}; {}", suggestion(name, known))
        }
        Some((name, _)) if message.starts_with("missing field") => format!("the key {name:?} is missing"),
        _ => [
            ("a sequence", "a list in [brackets]"),
            ("u64", "a whole number from 0"),
            ("u32", "a whole number from 0"),
            ("f64", "a number"),
        ]
        .iter()
        .fold(message.to_owned(), |message, (rust, plain)| {
            message.replace(&format!("expected {rust}"), &format!("expected {plain}"))
        }),
    };
    let place = match error.span().filter(|span| span.end > 0).and_then(|span| text.get(..span.start)) {
        Some(before) => {
            let number = before.matches('\n').count();
            let line: String = text.lines().nth(number).unwrap_or("").trim().chars().take(80).collect();
            format!("line {} (`{line}`)", number + 1)
        }
        None => "the top level".into(),
    };
    StudyError { origin: origin.into(), place, cause }
}
