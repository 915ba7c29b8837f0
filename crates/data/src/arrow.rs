//! Recognising Arrow's files, which are not read, so that a refusal can say how to convert them.

use std::path::Path;

/// Whether these bytes begin an Arrow file or stream.
pub(crate) fn is_arrow(whole: &[u8]) -> bool {
    whole.starts_with(b"ARROW1\0") || whole.starts_with(&[0xff; 4])
}

/// Whether `path` is a folder that `save_to_disk` of Hugging Face's datasets wrote, for one split or for several.
pub(crate) fn is_saved_dataset(path: &Path) -> bool {
    let has = |name: &str| path.join(name).is_file();
    has("dataset_dict.json") || (has("state.json") && has("dataset_info.json"))
}
