//! What `burnprobe extract` recorded of how it made some activations.

use std::collections::BTreeMap;

/// The model, the pooling and so on, by their keys in the metadata of an extraction's file.
pub type Extraction = BTreeMap<String, String>;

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
