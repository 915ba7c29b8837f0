use std::path::{Path, PathBuf};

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
    #[error("is not text in UTF-8, UTF-16 or Windows-1252")]
    NotText,
    #[error("line {line} is not valid UTF-8, though other parts of the file are; save it again as UTF-8")]
    MixedEncoding { line: usize },

    #[error("is not a safetensors file ({0}); activations are read from safetensors, one tensor a layer")]
    NotSafetensors(String),
    #[error("has {0} bytes, which is not the size that its header describes; it was probably cut short")]
    WrongSize(usize),
    #[error("holds no layer: a layer is a [rows, width] tensor of f16, bf16, f32 or f64; found {0}")]
    NoLayers(String),
    #[error("has no layer {name:?}; {hint}")]
    UnknownLayer { name: String, hint: String },
    #[error("tensor {0} is not a layer: a layer is a [rows, width] tensor of f16, bf16, f32 or f64")]
    NotALayer(String),
    #[error("layer {layer:?} has {rows} rows, but layer {first:?} has {expected}")]
    UnevenLayers { layer: String, rows: usize, first: String, expected: usize },
    #[error("layer {layer:?} has {value} at row {row}, feature {feature} (counting from 0)")]
    NotFinite { layer: String, row: usize, feature: usize, value: f64 },
    #[error("layer {layer:?}, feature {feature} (counting from 0) has values too extreme to fit in 32-bit floats")]
    Extreme { layer: String, feature: usize },

    #[error("is empty; a label table has a header and one row for each row of activations")]
    EmptyTable,
    #[error("line {line} has {found} fields, but the header has {expected}; check its separators and quotes")]
    RaggedRow { line: u64, found: usize, expected: usize },
    #[error("has {rows} rows below its header, but {activations} has {expected}; rows are matched by their order")]
    RowCount { rows: usize, activations: String, expected: usize },
    #[error("has no column {name:?}; {hint}")]
    UnknownColumn { name: String, hint: String },
    #[error("has {count} columns named {name:?}; rename all but one")]
    RepeatedColumn { name: String, count: usize },
    #[error("line {line}: column {column:?} is empty, but every row needs a group")]
    NoGroup { column: String, line: u64 },
    #[error(
        "column {column:?} has {classes} different values in {rows} rows, too many for classes; is it the right column?"
    )]
    TooManyClasses { column: String, classes: usize, rows: usize },
    #[error("column {column:?} needs at least two classes among the training rows, but has {found}")]
    TooFewClasses { column: String, found: String },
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

impl Fault {
    /// This fault, as found in `file`.
    pub fn at(self, file: &Path) -> InputError {
        InputError { file: file.to_owned(), fault: Box::new(self) }
    }
}
