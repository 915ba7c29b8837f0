//! The study that `inspect` offers to start from.

const PROBE: [&str; 3] = ["", "[[probe]]", "kind = \"linear\""];

/// The lines that each input adds to the study. What no input supplies has a placeholder.
#[derive(Default)]
pub(super) struct Starter {
    /// The keys of `[data]` that are about the activations.
    pub activations: Vec<String>,
    /// Those that are about the label table.
    pub labels: Vec<String>,
    /// The `[[task]]` sections.
    pub tasks: Vec<String>,
}

impl Starter {
    pub fn lines(self) -> Vec<String> {
        let or = |lines: Vec<String>, placeholder: &[&str]| match lines.is_empty() {
            true => placeholder.iter().map(|&line| line.to_owned()).collect(),
            false => lines,
        };
        [
            vec!["# A study to start from:".into(), "[data]".into()],
            or(self.activations, &["activations = \"activations.safetensors\""]),
            or(self.labels, &["labels = \"labels.csv\"  # a row for each row of activations"]),
            vec![String::new()],
            or(self.tasks, &["[[task]]", "label = \"label\"  # the column to decode"]),
            PROBE.map(String::from).into(),
        ]
        .concat()
    }
}

/// A line of the study file.
pub(super) fn key(name: &str, value: impl serde::Serialize) -> String {
    // JSON's strings and lists are TOML's too, and stay on one line.
    format!("{name} = {}", serde_json::json!(value))
}
