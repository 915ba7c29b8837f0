//! A report is made to be shared, so it names files without the folders that they lie in.

use results::manifest::RecordedStudy;

const SEPARATORS: [char; 2] = ['/', '\\'];

/// The folders before the last name of `path`, as any system writes them.
fn folders(path: &str) -> &str {
    let end = path.trim_end_matches(SEPARATORS).rfind(SEPARATORS).map_or(0, |separator| separator + 1);
    &path[..end]
}

/// `text`, with each input of the `study` called by its last name.
pub(crate) fn without_folders(text: &str, study: &RecordedStudy) -> String {
    let of_transfers = study.transfer.iter().flat_map(|set| [&set.activations, &set.labels]);
    let others = study.baseline.iter().map(|baseline| &baseline.activations).chain(of_transfers).flatten();
    let mut paths: Vec<&String> = others.chain([&study.data.activations, &study.data.labels]).collect();
    // One path may end in another.
    paths.sort_by_key(|path| std::cmp::Reverse(path.len()));
    paths.into_iter().fold(text.into(), |text, path| text.replace(path, &path[folders(path).len()..]))
}
