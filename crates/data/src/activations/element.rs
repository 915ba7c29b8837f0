//! The types of an array's elements.

use std::fmt;
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Element {
    F16,
    BF16,
    F32,
    F64,
    Bool,
    Integer {
        size: usize,
        is_signed: bool,
    },
    /// Padded with zeros to `size` bytes; `is_wide` is UTF-32.
    Text {
        size: usize,
        is_wide: bool,
    },
    /// The items of a Python list.
    Listed(Arc<[String]>),
    /// The values of a sparse array, which lie in arrays of their own.
    Sparse,
    /// Anything that cannot be read, by name.
    Other(String),
}

impl Element {
    /// The number or flag that is shown as `name`.
    pub fn named(name: &str) -> Self {
        let integers =
            [1, 2, 4, 8].into_iter().flat_map(|size| [true, false].map(|is_signed| Self::Integer { size, is_signed }));
        let mut known = [Self::F16, Self::BF16, Self::F32, Self::F64, Self::Bool].into_iter().chain(integers);
        known.find(|element| element.to_string() == name).unwrap_or_else(|| Self::Other(name.into()))
    }

    pub fn size(&self) -> usize {
        match self {
            Self::Bool => 1,
            Self::F16 | Self::BF16 => 2,
            Self::F32 => 4,
            Self::F64 => 8,
            Self::Integer { size, .. } | Self::Text { size, .. } => *size,
            Self::Listed(_) | Self::Sparse | Self::Other(_) => 0,
        }
    }

    pub fn is_float(&self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32 | Self::F64 | Self::Sparse)
    }
}

impl fmt::Display for Element {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Integer { size, is_signed } => write!(out, "{}{}", if *is_signed { 'i' } else { 'u' }, 8 * size),
            Self::Text { .. } => out.write_str("text"),
            Self::Listed(_) => out.write_str("list"),
            Self::Other(name) => out.write_str(name),
            plain => out.write_str(&format!("{plain:?}").to_lowercase()),
        }
    }
}
