//! What `burnprobe extract` recorded of how it made some activations.

use std::collections::BTreeMap;
use std::path::Path;

use super::{Activations, safe};

/// The model, the pooling and so on, by their keys in the metadata of an extraction's file.
pub type Extraction = BTreeMap<String, String>;

/// The keys that count texts, in which shards that were made alike may differ.
const COUNTS: [&str; 3] = ["texts", "truncated", "all_unknown"];

/// Whether `burnprobe extract` wrote the record, so that a key which it lacks has its default.
pub fn is_extracted(extraction: &Extraction) -> bool {
    extraction.get("made_by").is_some_and(|maker| maker == "burnprobe extract")
}

/// Calls a local model by its folder's name, since the record goes into files that are made to be shared.
pub fn without_local_path(mut extraction: Extraction) -> Extraction {
    if let Some(model) = extraction.get_mut("model") {
        let parts: Vec<&str> = model.split(['/', '\\']).collect();
        let is_hub_name = parts.len() <= 2
            && !model.contains(['\\', ':'])
            && parts.iter().all(|part| part.starts_with(char::is_alphanumeric));
        if !is_hub_name {
            *model = parts.iter().rfind(|part| !part.is_empty()).copied().unwrap_or_default().to_owned();
        }
    }
    extraction
}

impl Activations {
    /// What `burnprobe extract` recorded, if all the files agree on it. Of another file it is just any `model`.
    pub fn extraction(&self) -> Option<Extraction> {
        let mut extraction = self.lent_extraction.clone().or_else(|| self.shared_metadata())?;
        // Another program's other keys may mean anything.
        if !is_extracted(&extraction) {
            extraction.retain(|key, _| key == "model");
        }
        Some(without_local_path(extraction)).filter(|extraction| !extraction.is_empty())
    }

    fn shared_metadata(&self) -> Option<Extraction> {
        if self.path.is_file() {
            return safe::metadata(&self.path);
        }
        let mut files = Vec::from_iter(self.files());
        files.sort();
        files.dedup();
        let shared = |file: &Path| {
            let mut metadata = safe::metadata(file)?;
            metadata.retain(|key, _| files.len() == 1 || !COUNTS.contains(&key.as_str()));
            Some(metadata)
        };
        let first = shared(files.first()?)?;
        files.iter().all(|file| shared(file).as_ref() == Some(&first)).then_some(first)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_path_loses_its_folders_and_a_hub_name_keeps_its_owner() {
        let shared = |model: &str| super::without_local_path([("model".into(), model.into())].into())["model"].clone();
        for path in ["/home/ada/tuned", "/tuned/", "./tuned", "~/tuned", "runs/ada/tuned", "C:\\Users\\ada\\tuned"] {
            assert_eq!(shared(path), "tuned");
        }
        assert_eq!(["gpt2", "distilbert/distilgpt2"].map(shared), ["gpt2", "distilbert/distilgpt2"]);
    }
}
