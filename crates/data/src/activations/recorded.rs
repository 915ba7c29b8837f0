//! Reading the record of an extraction from its files.

use std::path::Path;

use super::{Activations, Extraction, is_extracted, safe, without_local_path};

/// The keys that count texts, in which shards that were made alike may differ.
const COUNTS: [&str; 3] = ["texts", "truncated", "all_unknown"];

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
