//! The study that `inspect` offers to start from.

/// A line of the study file.
pub(super) fn key(name: &str, value: impl serde::Serialize) -> String {
    // JSON's strings and lists are TOML's too, and stay on one line.
    format!("{name} = {}", serde_json::json!(value))
}
