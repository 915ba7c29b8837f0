//! Finding the files that a path stands for, telling their formats, and naming their tensors.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::array::Array;
use super::region::{Packing, Region};
use super::stacking::stack;
use super::{Bytes, Tensor, archive, embeddings, npy, safe, sparse_parts, torch};
use crate::arrow::{is_arrow, is_saved_dataset};
use crate::depth::sorted_by_depth;
use crate::file::{InputFile, is_stream};
use crate::names::{listed, natural_key};
use crate::parquet_file::is_parquet;
use crate::{Fault, InputError, limits};

const EXTENSIONS: [&str; 5] = ["safetensors", "npy", "npz", "pt", "pth"];
const LAYER: &str = "{layer}";
const SHARD: &str = "{shard}";
const ID: &str = "{id}";
const PLACEHOLDERS: [&str; 3] = [LAYER, SHARD, ID];

/// What stood for each of the placeholders.
type Captures = [Option<String>; 3];

enum Format {
    Safetensors,
    Npy,
    Zip,
    LegacyTorch,
}

/// By content, since `.pt` and `.bin` are given to anything.
fn format(start: &[u8]) -> Option<Format> {
    let start = &start[..start.len().min(32)];
    match start {
        _ if start.starts_with(npy::MAGIC) => Some(Format::Npy),
        [_, _, _, _, 0, 0, 0, 0, b'{', ..] => Some(Format::Safetensors),
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Some(Format::Zip),
        [0x80, ..] if start.windows(torch::LEGACY_MAGIC.len()).any(|part| part == torch::LEGACY_MAGIC) => {
            Some(Format::LegacyTorch)
        }
        _ => None,
    }
}

/// Whether these bytes begin a file that can hold several arrays.
pub(crate) fn has_named_arrays(start: &[u8]) -> bool {
    format(start).is_some_and(|format| !matches!(format, Format::Npy))
}

fn has_array_extension(path: &Path) -> bool {
    path.extension().is_some_and(|extension| EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)))
}

/// Whether `path` is meant as activations rather than as a table.
pub fn is_array_file(path: &Path) -> bool {
    let mut start = Vec::new();
    // What is read from a pipe would be missing from its table.
    let is_read = !is_stream(path) && File::open(path).and_then(|file| file.take(32).read_to_end(&mut start)).is_ok();
    has_array_extension(path) || path.is_dir() || is_pattern(path) || (is_read && format(&start).is_some())
}

fn is_pattern(path: &Path) -> bool {
    // A shell's star matches nothing here, and the message for that says what does.
    PLACEHOLDERS.iter().chain(&["*"]).any(|placeholder| path.to_string_lossy().contains(placeholder)) && !path.exists()
}

/// An array that the file gives no name has an empty one.
fn arrays(path: &Path) -> Result<Vec<(String, Array)>, Fault> {
    if is_stream(path) {
        return Err(Fault::Stream);
    }
    let (file, whole) = InputFile::open(path)?;
    let arrays = arrays_of(&file, &whole);
    file.check_unchanged().and(arrays)
}

pub(crate) fn arrays_of(file: &Arc<InputFile>, whole: &Bytes) -> Result<Vec<(String, Array)>, Fault> {
    match format(whole) {
        Some(Format::Safetensors) => safe::arrays(file, whole),
        Some(Format::Npy) => {
            Ok(vec![(String::new(), npy::array(Region::new(file, 0..whole.len(), Packing::Plain), whole)?)])
        }
        Some(Format::LegacyTorch) => torch::legacy(file, whole),
        Some(Format::Zip) => {
            let members = archive::members(file, whole)?;
            match torch::folder(&members) {
                Some(folder) => torch::archived(file, whole, &members, folder),
                None => sparse_parts::of_scipy(npy::archived(members, whole)?),
            }
        }
        None if is_parquet(whole) => embeddings::arrays(file, whole),
        None if is_arrow(whole) => Err(Fault::Arrow),
        None => Err(Fault::NotArrays(lookalike(whole))),
    }
}

fn lookalike(whole: &[u8]) -> &'static str {
    match whole {
        [] => "; it is empty",
        [0x80, 2..=5, ..] => "; it is a Python pickle, which is never run",
        [0x89, b'H', b'D', b'F', ..] => "; it is HDF5",
        _ if whole.starts_with(b"version https://git-lfs") => "; it is a Git LFS pointer, so run `git lfs pull`",
        _ => "",
    }
}

/// What some files hold.
pub(super) struct Contents {
    /// They are in order of depth.
    pub tensors: Vec<Tensor>,
    /// The name of each shard, if each is the file of one example.
    pub examples: Option<Arc<[String]>>,
}

pub(super) fn read(path: &Path) -> Result<Contents, InputError> {
    let stem = |path: &Path| path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let mut files: Vec<(PathBuf, Captures)> = if is_pattern(path) {
        expand(path).map_err(|fault| fault.at(path))?
    } else if path.is_dir() {
        let names = entries(path).map_err(|fault| fault.at(path))?.into_iter().map(|name| path.join(name));
        names
            .filter(|file| has_array_extension(file) && file.is_file())
            .map(|file| (file.clone(), [Some(stem(&file)), None, None]))
            .collect()
    } else {
        vec![(path.to_owned(), Captures::default())]
    };
    if files.is_empty() {
        return Err(if is_saved_dataset(path) { Fault::Arrow } else { Fault::NoFiles }.at(path));
    }
    // An example's file is a shard that has a name in place of a number.
    let is_by_example = files.iter().any(|(_, [.., id])| id.is_some());
    for (_, [_, shard, id]) in &mut files {
        *shard = id.take().or(shard.take());
    }
    files.sort_by_cached_key(|(_, [_, shard, _])| shard.as_deref().map(natural_key));

    let unnamed = stem(path).replace(SHARD, "").replace(ID, "").trim_end_matches(['_', '-', '.']).to_owned();
    let (mut found, mut shards, mut count) = (BTreeMap::<String, Vec<(&Option<String>, Array)>>::new(), Vec::new(), 0);
    for (file, [layer, shard, _]) in &files {
        shards.extend((shards.last() != Some(&shard)).then_some(shard));
        let arrays = arrays(file).map_err(|fault| fault.at(file))?;
        count += arrays.len();
        limits::TENSORS.check(count).map_err(|fault| fault.at(path))?;
        let layer = layer
            .as_ref()
            .map(|layer| if layer.parse::<i64>().is_ok() { format!("layer_{layer}") } else { layer.clone() });
        let is_alone = arrays.len() == 1;
        for (key, array) in arrays {
            let name = match &layer {
                Some(layer) if is_alone => layer.clone(),
                Some(layer) => format!("{layer}/{key}"),
                None if key.is_empty() => unnamed.clone(),
                None => key,
            };
            found.entry(if name.is_empty() { "layer".into() } else { name }).or_default().push((shard, array));
        }
    }

    let tensor = |(name, pieces): (String, Vec<(&Option<String>, Array)>)| {
        if pieces.windows(2).any(|pair| pair[0].0 == pair[1].0) {
            return Err(Fault::RepeatedTensor(name).at(path));
        }
        if pieces.len() < shards.len() {
            let present: HashSet<_> = pieces.iter().map(|piece| piece.0).collect();
            let lacking = shards.iter().filter(|&&shard| !present.contains(shard)).take(100);
            let shards = listed(&lacking.flat_map(|&shard| shard.clone()).collect::<Vec<_>>());
            return Err(Fault::MissingShards { tensor: name, shards }.at(path));
        }
        let mut tensor = Tensor { name, shards: pieces.into_iter().map(|(_, array)| array).collect() };
        if is_by_example {
            stack(&mut tensor);
        }
        Ok(tensor)
    };
    let tensors = sparse_parts::paired(found.into_iter().map(tensor).collect::<Result<_, _>>()?, &unnamed)?;
    Ok(Contents {
        tensors: sorted_by_depth(tensors, |tensor| &tensor.name),
        examples: is_by_example.then(|| shards.iter().flat_map(|&shard| shard.clone()).collect()),
    })
}

/// The names in a folder, apart from hidden ones such as the `._` files of macOS.
fn entries(folder: &Path) -> Result<Vec<String>, Fault> {
    let folder = if folder.as_os_str().is_empty() { Path::new(".") } else { folder };
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<Result<Vec<_>, _>>).map_err(Fault::Unreadable)?;
    let mut names: Vec<String> = entries.iter().map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
    names.retain(|name| !name.starts_with('.'));
    names.sort();
    Ok(names)
}

fn expand(pattern: &Path) -> Result<Vec<(PathBuf, Captures)>, Fault> {
    let mut found = vec![(PathBuf::new(), Captures::default())];
    for part in pattern.iter().map(|part| part.to_string_lossy()) {
        if !PLACEHOLDERS.iter().any(|placeholder| part.contains(placeholder)) {
            found.iter_mut().for_each(|(path, _)| path.push(&*part));
            continue;
        }
        let mut deeper = Vec::new();
        for (folder, captures) in found.iter().filter(|(folder, _)| folder.as_os_str().is_empty() || folder.is_dir()) {
            let names = entries(folder)?.into_iter();
            deeper
                .extend(names.filter_map(|name| Some((folder.join(&name), capture(&part, &name, captures.clone())?))));
        }
        found = deeper;
    }
    found.retain(|(path, _)| path.is_file());
    Ok(found)
}

/// `{shard}` stands for digits, and the others for the least text that fits. Each is the same wherever it recurs.
fn capture(pattern: &str, name: &str, captures: Captures) -> Option<Captures> {
    let next = (0..PLACEHOLDERS.len()).filter_map(|which| Some((pattern.find(PLACEHOLDERS[which])?, which))).min();
    let Some((at, which)) = next else { return (pattern == name).then_some(captures) };
    let (name, rest) = (name.strip_prefix(&pattern[..at])?, &pattern[at + PLACEHOLDERS[which].len()..]);
    (1..=name.len()).filter_map(|len| name.split_at_checked(len)).find_map(|(captured, name)| {
        let fits = captures[which].as_deref().is_none_or(|earlier| earlier == captured);
        (fits && (PLACEHOLDERS[which] != SHARD || captured.bytes().all(|byte| byte.is_ascii_digit()))).then_some(())?;
        let mut captures = captures.clone();
        captures[which] = Some(captured.into());
        capture(rest, name, captures)
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn placeholders_capture_what_stands_for_them() {
        let found = |pattern, name| {
            let captures = super::capture(pattern, name, Default::default())?;
            Some(captures.into_iter().flatten().collect::<Vec<_>>().join(" "))
        };
        assert_eq!(found("layer_{layer}_{shard}.pt", "layer_10_50.pt").unwrap(), "10 50");
        assert_eq!(found("{layer}_{shard}.npy", "h_2_mlp_007.npy").unwrap(), "h_2_mlp 007");
        assert_eq!(found("{id}.pt", "sp|P1.2.pt").unwrap(), "sp|P1.2");
        assert_eq!([found("{shard}.pt", "mask.pt"), found("{layer}-{layer}.pt", "1-2.pt")], [None, None]);
    }
}
