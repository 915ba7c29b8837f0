use std::path::{Path, PathBuf};

/// What to say if a folder's files do not make layers of the right rows.
pub(crate) const FILES_OF_A_FOLDER: &str = "Each file of a folder is a layer; to join files by rows, name a pattern such \
    as FOLDER/{id}.safetensors for a file for each example, or FOLDER/part_{shard}.npy for shards";

/// Something wrong with an input file.
#[derive(Debug, thiserror::Error)]
#[error("{}: {fault}", file.display())]
pub struct InputError {
    /// The file at fault.
    pub file: PathBuf,
    /// Where and what.
    pub fault: Box<Fault>,
}

/// The place and cause of an [`InputError`]. Lines count from 1; a tensor's rows and features count from 0.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum Fault {
    #[error("cannot be read: {0}")]
    Unreadable(std::io::Error),
    #[error("is a folder, where a file was expected")]
    Folder,
    #[error("is not text in UTF-8, UTF-16 or Windows-1252; if it is compressed, unpack it")]
    NotText,
    #[error(
        "was changed, replaced or removed while it was being read, so nothing made from it since was kept; run again \
         once it stays as it is"
    )]
    Changed,
    #[error("is a pipe or a device; activations are read many times, so save them to a file")]
    Stream,

    #[error("has {found} {what}, and the limit is {most}")]
    PastLimit { what: &'static str, found: usize, most: usize },
    #[error("cannot be read as Parquet: {0}")]
    NotParquet(String),
    #[error("column {0:?} is damaged, or has a value that the Parquet reader cannot hold; save the table without it")]
    ParquetColumn(String),
    #[error("column {column:?} has a null, or another length than the first row's, in row {row} (counting from 0)")]
    UnevenList { column: String, row: usize },
    #[error("column {0:?} has lists or records, where each row needs one value")]
    NestedColumn(String),
    #[error("has {0} bytes after its array; np.save writes one array to a file, and np.savez several")]
    TrailingBytes(usize),
    #[error("is damaged: {0}")]
    Damaged(String),
    #[error("is not a saved probe; `save` of a fitted probe writes one")]
    NotAProbe,
    #[error("format_version is {found}, and this burnprobe reads probes up to {newest}; upgrade it")]
    NewerProbe { found: u32, newest: u32 },
    #[error("cannot be unpacked to the temporary folder ({0}); set TMPDIR to one with more room")]
    NoScratch(std::io::Error),

    #[error("is not a safetensors file, a NumPy .npy or .npz, a file of torch.save, or Parquet{0}")]
    NotArrays(&'static str),
    #[error(
        "has or matches no .safetensors, .npy, .npz, .pt or .pth file; a pattern has {{layer}} for text, {{shard}} for digits \
         and {{id}} for an example's name"
    )]
    NoFiles,
    #[error(
        "is in Arrow's format, as save_to_disk writes it; convert it with \
         datasets.load_from_disk(FOLDER).to_parquet(\"data.parquet\"), which can be both the activations and the labels"
    )]
    Arrow,
    #[error("{0}. {FILES_OF_A_FOLDER}")]
    InFolder(Box<Fault>),
    #[error("is read together with {0}")]
    InOtherFile(InputError),
    #[error("needs \"row\" among its `axes`; only a pattern with {{id}}, for a file for each example, does without")]
    NoRowAxis,
    #[error("has {0} bytes, which is not the size that its header describes; it was probably cut short")]
    WrongSize(usize),
    #[error(
        "has two tensors called {0:?}; rename one, or in a folder pick the files with a pattern such as \"{{layer}}.npy\""
    )]
    RepeatedTensor(String),
    #[error("tensor {tensor:?} is missing from shards that the others have: {shards}")]
    MissingShards { tensor: String, shards: String },
    #[error("has a shard that is {found}, which does not go with the first shard of {first}")]
    UnevenShards { first: String, found: String },
    #[error("holds no layer: a layer is a tensor of f16, bf16, f32 or f64 with {1} axes; found {0}")]
    NoLayers(String, usize),
    #[error(
        "layer {layer:?} is the labels of column {column:?} as a matrix, so it would be the best layer; name the \
         layers to probe with `layers`"
    )]
    LabelsAsLayer { layer: String, column: String },
    #[error("has no layer {name:?}; {hint}")]
    UnknownLayer { name: String, hint: String },
    #[error("tensor {0} is not a layer: a layer is a tensor of f16, bf16, f32 or f64 with {1} axes")]
    NotALayer(String, usize),
    #[error(
        "tensor {0} has more than two axes; name them, as in axes = [\"layer\", \"row\", \"feature\"] or \
         [\"row\", \"token\", \"feature\"], or leave it out with `layers`"
    )]
    NeedsAxes(String),
    #[error(
        "tensor {0} has 16-bit integers, in which tools save two kinds of float; set bits = \"f16\" or bits = \"bf16\""
    )]
    NeedsBits(String),
    #[error("holds {0}, which cannot be read; save plain numbers or text, as with array.astype(str)")]
    UnreadableElement(String),
    #[error("has no tensor {name:?} for `{key}`; {hint}")]
    UnknownTensor { key: &'static str, name: String, hint: String },
    #[error("has a tensor that looks like a mask; set mask = {0:?}, or mask = \"\" if no token is padding")]
    UnusedMask(String),
    #[error(
        "tensor {0} looks like a mask, but is not a [row, token] tensor of 1 for a token and 0 for padding; save it as \
         one, or set mask = \"\" if no token is padding"
    )]
    UnusableMask(String),
    #[error(
        "has a tensor of lengths, by which some tokens are padding; set mask = {0:?} if it follows each row's tokens, \
         name a [row, token] mask if it comes before them, or set mask = \"\" if there is none"
    )]
    UnusedLengths(String),
    #[error(
        "has padding, it seems, since {0}; save a [row, token] tensor of 1 for a token and 0 for padding and name it as \
         `mask`, or set mask = \"\" if no token is padding"
    )]
    SeemsPadded(String),
    #[error("the sparse matrix {0}")]
    BadSparse(String),
    #[error("mask {mask} {cause}")]
    BadMask { mask: String, cause: String },
    #[error("the offsets {tensor} {cause}")]
    BadOffsets { tensor: String, cause: String },
    #[error("tensors {:?} and {:?} differ, so the rows of its files do not line up", .0[0], .0[1])]
    CopiesDiffer([String; 2]),
    #[error("tensor {tensor:?} has {count} ids, but the layers have {rows} rows")]
    IdCount { tensor: String, count: usize, rows: usize },
    #[error("layer {layer:?} has {rows} rows, but layer {first:?} has {expected}")]
    UnevenLayers { layer: String, rows: usize, first: String, expected: usize },
    #[error("has {rows} rows, but {other} has {expected}; layers are compared on the same rows")]
    OtherRows { rows: usize, other: String, expected: usize },
    #[error("layer {layer:?} has {value} at row {row}, feature {feature} (counting from 0)")]
    NotFinite { layer: String, row: usize, feature: usize, value: f64 },
    #[error("layer {layer:?}, feature {feature} (counting from 0) has values too extreme to fit in 32-bit floats")]
    Extreme { layer: String, feature: usize },
    #[error("layer {layer:?} has only zeros at row {row} (counting from 0), so that row cannot be given length 1")]
    NoLength { layer: String, row: usize },

    #[error("is empty; a label table has a header and one row for each row of activations")]
    EmptyTable,
    #[error("line {line} has {found} fields, but the header has {expected}; check its separators and quotes")]
    RaggedRow { line: u64, found: usize, expected: usize },
    #[error(
        "line {line} opens a quotation mark that does not close at the end of a field; write a lone one as \"\"\"\""
    )]
    StrayQuote { line: u64 },
    #[error("line {line} is not a JSON object ({cause}); JSON Lines has one on each line")]
    NotJson { line: u64, cause: String },
    #[error("line {line} does not fit a JSON array of objects ({cause})")]
    NotJsonArray { line: usize, cause: String },
    #[error(
        "is one JSON object, where a table has one for each row; save a list of records, as with \
         to_json(orient=\"records\")"
    )]
    LoneJsonObject,
    #[error("has no vector to take labels from; save one beside the arrays, or name a table such as a CSV file")]
    NoVectors,
    #[error("has shape {0:?}, where a vector of labels was expected")]
    NotAVector(Vec<usize>),
    #[error("has {rows} rows of labels, but {activations} has {expected}; rows are matched by their order{hint}")]
    RowCount { rows: usize, activations: String, expected: usize, hint: String },
    #[error(
        "{cause}. The activations have ids called {name:?}, so labels are joined on that column; set `id` to another \
         column, or id = \"\" to match rows by their order"
    )]
    InJoining { name: String, cause: Box<Fault> },
    #[error("column {column:?} has the id {id:?} on lines {} and {}", lines[0], lines[1])]
    RepeatedId { column: String, id: String, lines: [u64; 2] },
    #[error(
        "column {column:?} lacks the id {id:?} of row {row} (counting from 0) of the activations; {count} lack one in all"
    )]
    UnknownId { column: String, id: String, row: usize, count: usize },
    #[error(
        "line {line}: column {column:?} has {value:?}, whose mark could stand before decimals or thousands; set decimal = \",\" or \".\""
    )]
    AmbiguousNumber { column: String, line: u64, value: String },
    #[error(
        "line {line} (pair {pair}, counting from 0): column {column:?} has {value:?}, which is no row of the \
         activations; those are numbered from 0 to {}",
        rows - 1
    )]
    UnknownRow { column: String, line: u64, pair: usize, value: String, rows: usize },
    #[error(
        "tensor {0} cannot be a task's outputs, which are floats with a row for each example and a column for each output"
    )]
    NotOutputs(String),
    #[error("has {found} rows of outputs, but there are {expected} examples; they are matched by their order")]
    OutputRows { found: usize, expected: usize },
    #[error("has {found} outputs, but the task has {expected}")]
    OutputCount { found: usize, expected: usize },
    #[error("output {output} is infinite in row {row} (counting from 0); NaN would leave that row out")]
    InfiniteOutput { row: usize, output: usize },
    #[error("has a NaN in every row that it needs, and such a row is left out; leave out the outputs that have NaN")]
    NoWholeRow,
    #[error(
        "output {first} (counting from 0) has one value in all training rows, so it has no score; leave out such outputs, \
         of which there are {count}"
    )]
    ConstantOutputs { first: usize, count: usize },
    #[error("has no pair below its header")]
    NoPairs,
    #[error("has no column {name:?}; {hint}")]
    UnknownColumn { name: String, hint: String },
    #[error("has {count} columns named {name:?}; rename all but one")]
    RepeatedColumn { name: String, count: usize },
    #[error("line {line}: column {column:?} is empty, but every row needs a group")]
    NoGroup { column: String, line: u64 },
    #[error("line {line}: column {column:?} is empty, but every token needs a sequence")]
    NoSequence { column: String, line: u64 },
    #[error("column {0:?} gives no training sentence a tree of two words or more")]
    NoTrainingTrees(String),
    #[error("line {line}: {cause}")]
    InSentence { line: u64, cause: String },
    #[error(
        "line {line}: {sequence:?} of column {column:?} comes back after other rows; put the tokens of each sequence \
         together in both files, or give different sequences different values"
    )]
    SequenceComesBack { column: String, sequence: String, line: u64 },
    #[error(
        "column {column:?} changes within sequence {sequence:?}, from {:?} on line {} to {:?} on line {}; a sequence is \
         one example, with one label, group and side of the split",
        cells[0], lines[0], cells[1], lines[1]
    )]
    ChangesInSequence { column: String, sequence: String, cells: [String; 2], lines: [u64; 2] },
    #[error(
        "column {column:?} has {classes} different values in {rows} rows, too many for classes; is it the right column? For regression, use target = \"values\", or the flag --target values"
    )]
    TooManyClasses { column: String, classes: usize, rows: usize },
    #[error("column {column:?} needs at least two classes among the training rows, but has {found}")]
    TooFewClasses { column: String, found: String },
    #[error(
        "the lists of column {column:?} have {tags} different items, which as labels must recur and be at most {most}; \
         is it the right column?"
    )]
    TooManyTags { column: String, tags: usize, most: usize },
    #[error("line {line}: column {column:?} has {value:?}, where a multilabel task of several columns needs 0 or 1")]
    NotAFlag { column: String, line: u64, value: String },
    #[error("line {line}: column {column:?} has {value:?}, which is no whole list; write the lists as JSON or Parquet")]
    BrokenList { column: String, line: u64, value: String },
    #[error("the multilabel task of column {0:?} needs a label that some training rows have and others lack")]
    ConstantTags(String),
    #[error(
        "line {line} (row {row}, counting from 0): column {column:?} has {value:?}, where a number such as -1.5 was \
         expected; in a task, text listed under `missing` leaves its row out"
    )]
    NotANumber { column: String, line: u64, row: usize, value: String },
    #[error("column {0:?} needs at least two different values among the training rows, of a size that can be squared")]
    ConstantValues(String),
    #[error("column {column:?} has {value:?} in no row, so `where` cannot keep it; {hint}")]
    UnknownValue { column: String, value: String, hint: String },
    #[error("no row meets all the conditions of `where`")]
    NoRowsKept,
    #[error("column {0:?} has no label in any validation row, so no penalty can be chosen")]
    NoValidationLabels(String),

    #[error("line {line}: column {column:?} has {value:?}; a split is train, val (or dev, valid, validation) or test")]
    UnknownPart { column: String, line: u64, value: String },
    #[error(
        "group {group:?} of column {column:?} is on two sides of the split: {} on line {}, {} on line {}",
        parts[0], lines[0], parts[1], lines[1]
    )]
    GroupAcrossSplit { column: String, group: String, parts: [&'static str; 2], lines: [u64; 2] },
    #[error("column {column:?} has no {part} rows{advice}")]
    EmptyPart { column: String, part: &'static str, advice: &'static str },
    #[error("has too few groups to draw a split from: {found}, where {needed} are needed")]
    TooFewGroups { found: usize, needed: usize },
}

impl InputError {
    /// This error, as met in a join on the ids called `name` that no key asked for.
    pub fn in_joining(self, name: &str) -> Self {
        Fault::InJoining { name: name.into(), cause: self.fault }.at(&self.file)
    }
}

impl Fault {
    pub(crate) fn damaged(cause: impl std::fmt::Display) -> Self {
        Self::Damaged(cause.to_string())
    }

    /// This fault, as found in `file`.
    pub fn at(self, file: &Path) -> InputError {
        InputError { file: file.to_owned(), fault: Box::new(self) }
    }
}
