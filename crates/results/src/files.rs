//! The names of the files that are not tables, and how burnprobe knows a file for its own.

use std::fs::File;
use std::io::Read;
use std::path::Path;

/// The layout of results folders that every release reads.
pub const FORMAT_VERSION: u32 = 1;
/// The newest layout that this release reads. A manifest names it only if an earlier release would misread its folder.
pub const NEWEST_FORMAT_VERSION: u32 = 2;

/// The manifest says what was run, on what, and where.
pub const MANIFEST: &str = "run.json";
/// This file has the digest of each other one that burnprobe wrote.
pub const DIGESTS: &str = "run.b3";
/// This is the study, for people to read and to run.
pub const STUDY: &str = "study.toml";
/// That file begins with these words.
pub const STUDY_SIGNATURE: &str = "# This is the study that burnprobe ran for these results";
/// The probes' weights and each layer's standardisation are saved in this file.
pub const WEIGHTS: &str = "weights.safetensors";
/// The directions of `[directions]` are saved in this file.
pub const DIRECTIONS: &str = "directions.safetensors";
/// The erasers of `[erasure]` are saved in this file.
pub const ERASERS: &str = "erasers.safetensors";
/// The sequences that the report shows token by token are saved in this file.
pub const EXAMPLES: &str = "examples.json";
/// This table has a column for each label set, so its header follows the study and it has no row type.
pub const ASSIGNMENTS: &str = "assignments.csv";
/// This table is added after a run.
pub const INTERVENTIONS: &str = "interventions.csv";
/// The report is one page.
pub const REPORT: &str = "report.html";
/// The report's audit is also saved as JSON.
pub const AUDIT: &str = "audit.json";
/// `export` writes to this file unless it is given another.
pub(crate) const CONTROL_VECTOR: &str = "directions.gguf";
/// A control vector names this author near its start.
pub const EXPORTED_BY: &str = "burnprobe export";

/// These files can be written at any time after a run, so the manifest does not list them. Each is known by its start.
const SIGNATURES: [(&str, &str); 5] = [
    (CONTROL_VECTOR, EXPORTED_BY),
    (REPORT, "<meta name=\"generator\" content=\"burnprobe\">"),
    // The reports of earlier releases all had this title.
    (REPORT, "<title>burnprobe report</title>"),
    (AUDIT, "\"made_by\": \"burnprobe\""),
    (INTERVENTIONS, "id,task,layer,probe,behaviour,"),
];

const LABELS_DIGITS: usize = 12;

/// The name of a saved copy of a label table, whose content has this `digest`. So it is never a name of the user's.
pub fn labels_name(digest: &str) -> String {
    format!("labels-{}.parquet", &digest[..LABELS_DIGITS])
}

/// Whether [`labels_name`] could have given `name`.
pub fn is_labels_name(name: &str) -> bool {
    let digits = name.strip_prefix("labels-").and_then(|rest| rest.strip_suffix(".parquet"));
    digits.is_some_and(|digits| digits.len() == LABELS_DIGITS && digits.bytes().all(|digit| digit.is_ascii_hexdigit()))
}

/// Whether `signature` stands near the start of `file`.
pub fn begins_with(file: &Path, signature: &str) -> bool {
    let mut start = Vec::new();
    let is_read = File::open(file).and_then(|file| file.take(400).read_to_end(&mut start)).is_ok();
    is_read && String::from_utf8_lossy(&start).contains(signature)
}

/// Whether burnprobe wrote the file, or `None` if it is a file that the manifest answers for.
pub(crate) fn is_signed(folder: &Path, name: &str) -> Option<bool> {
    let signatures = SIGNATURES.iter().filter(|(signed, _)| *signed == name);
    signatures.map(|(_, signature)| begins_with(&folder.join(name), signature)).max()
}

/// The name in [`WEIGHTS`] of a layer's `mean` or `scale` in a fold.
pub fn scaling_name(layer: &str, part: &str, fold: usize) -> String {
    if fold == 0 { format!("{layer}.{part}") } else { format!("{layer}.{part}/{fold}") }
}

/// The name in [`WEIGHTS`] of the deviations of the outputs of the fit called `id`.
pub fn deviations_name(id: &str) -> String {
    format!("deviations/{id}")
}

/// The names in [`WEIGHTS`] of the logit above which the fit called `id` flags a row, and of the rate that this holds.
pub fn threshold_names(id: &str) -> [String; 2] {
    [format!("{id}.threshold"), format!("{id}.false_positive_rate")]
}

/// The same for streams.
pub fn stream_threshold_names(id: &str) -> [String; 2] {
    [format!("{id}.stream_threshold"), format!("{id}.stream_false_positive_rate")]
}

/// k-NN probes share their training rows, so these are saved once. This tensor has their `number` for the fit `id`.
pub fn rows_number_name(id: &str) -> String {
    format!("{id}.rows")
}

/// What stands before `weight` and `bias` in the names of the training rows of that number.
pub fn training_rows_prefix(number: usize) -> String {
    format!("training_rows.{number}.")
}
