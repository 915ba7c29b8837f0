//! How the fields of a typed row become cells, and are read back.

use std::collections::HashMap;

use super::record::{Record, number_text};

/// One line of a table that is being read.
pub struct Cells<'a> {
    pub(super) positions: &'a HashMap<String, usize>,
    pub(super) line: &'a csv::StringRecord,
}

impl Cells<'_> {
    pub(crate) fn has(&self, column: &str) -> bool {
        self.positions.contains_key(column)
    }

    /// The value in a column that a table of an earlier release may lack.
    pub(crate) fn get_if_any<T: Cell>(&self, column: &str) -> Result<Option<T>, String> {
        if self.has(column) { self.get(column) } else { Ok(None) }
    }

    /// The value in `column`. A missing column is an error, so that no conclusion can rest on one.
    pub(crate) fn get<T: Cell>(&self, column: &str) -> Result<T, String> {
        let cell = self.positions.get(column).and_then(|&position| self.line.get(position));
        let cell = cell.ok_or_else(|| format!("it has no column {column:?}"))?;
        // A leading `'` keeps spreadsheets from running text.
        T::parse(cell.strip_prefix('\'').unwrap_or(cell)).ok_or_else(|| {
            let line = self.line.position().map_or(0, csv::Position::line);
            format!("line {line} has {cell:?} in column {column:?}, where {} was expected", T::EXPECTED)
        })
    }
}

/// A value that fills one cell.
pub trait Cell: Sized {
    /// What a cell must hold, for an error message.
    const EXPECTED: &'static str;
    /// Whether the cell stays text for a reader that guesses types, even if it looks like a number.
    const IS_TEXT: bool = true;

    /// The text of the cell.
    fn text(&self) -> String;

    /// The number that the cell holds, if it is one.
    fn number(&self) -> Option<f64> {
        None
    }

    /// The value that `text` stands for, if any.
    fn parse(text: &str) -> Option<Self>;
}

/// A field of a row. Most fill one cell; the others fill several, and take `name` for their columns' prefix.
pub trait Field: Sized {
    /// Adds the field's cells.
    fn write(&self, name: &'static str, record: &mut Record);

    /// Reads the field, or says what is wrong with its cells.
    fn read(name: &'static str, cells: &Cells) -> Result<Self, String>;

    /// Those of the field's columns that hold text.
    fn text_columns(_name: &'static str) -> Vec<&'static str> {
        Vec::new()
    }
}

impl<T: Cell> Field for T {
    fn write(&self, name: &'static str, record: &mut Record) {
        record.push(name, self.text(), self.number());
    }

    fn read(name: &'static str, cells: &Cells) -> Result<Self, String> {
        cells.get(name)
    }

    fn text_columns(name: &'static str) -> Vec<&'static str> {
        if T::IS_TEXT { vec![name] } else { Vec::new() }
    }
}

impl<T: Cell> Cell for Option<T> {
    const EXPECTED: &'static str = T::EXPECTED;
    const IS_TEXT: bool = T::IS_TEXT;

    fn text(&self) -> String {
        self.as_ref().map_or(String::new(), T::text)
    }

    fn number(&self) -> Option<f64> {
        self.as_ref()?.number()
    }

    fn parse(text: &str) -> Option<Self> {
        if text.is_empty() { Some(None) } else { T::parse(text).map(Some) }
    }
}

impl Cell for f64 {
    const EXPECTED: &'static str = "a number";
    const IS_TEXT: bool = false;

    fn text(&self) -> String {
        number_text(*self)
    }

    fn number(&self) -> Option<f64> {
        Some(*self)
    }

    fn parse(text: &str) -> Option<Self> {
        text.parse().ok().filter(|value: &f64| value.is_finite())
    }
}

/// Makes cells of types that `Display` writes and `FromStr` reads.
macro_rules! plain_cells {
    ($($type:ty: $expected:literal, $is_text:literal, $number:expr;)*) => {$(
        impl Cell for $type {
            const EXPECTED: &'static str = $expected;
            const IS_TEXT: bool = $is_text;

            fn text(&self) -> String {
                self.to_string()
            }

            fn number(&self) -> Option<f64> {
                let number: fn(&Self) -> Option<f64> = $number;
                number(self)
            }

            fn parse(text: &str) -> Option<Self> {
                text.parse().ok()
            }
        }
    )*};
}

plain_cells! {
    String: "text", true, |_| None;
    bool: "true or false", true, |_| None;
    f32: "a number", false, |&value| Some(f64::from(value));
    u32: "a whole number", false, |&value| Some(f64::from(value));
    u64: "a whole number", false, |&value| Some(value as f64);
    usize: "a whole number", false, |&value| Some(value as f64);
}

/// Defines an enum whose variants are written as fixed words. With `.. Other`, any other text is kept in that variant.
macro_rules! named {
    ($(#[$doc:meta])* pub enum $name:ident { $($(#[$about:meta])* $variant:ident = $text:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name {
            $($(#[$about])* #[doc = concat!("It is written `", $text, "`.")] $variant,)*
        }

        impl $name {
            /// The word that stands for it in tables.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)*
                }
            }
        }

        impl $crate::codec::Cell for $name {
            const EXPECTED: &'static str = concat!("one of", $(" ", $text),*);

            fn text(&self) -> String {
                self.name().into()
            }

            fn parse(text: &str) -> Option<Self> {
                [$(Self::$variant),*].into_iter().find(|known| known.name() == text)
            }
        }
    };
    ($(#[$doc:meta])* pub enum $name:ident { $($(#[$about:meta])* $variant:ident = $text:literal,)* .. Other }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub enum $name {
            $($(#[$about])* #[doc = concat!("It is written `", $text, "`.")] $variant,)*
            /// Any other is shown as it is written, and no conclusion rests on it.
            Other(String),
        }

        impl $name {
            /// The words that stand for it in tables.
            pub fn name(&self) -> &str {
                match self {
                    $(Self::$variant => $text,)*
                    Self::Other(text) => text,
                }
            }
        }

        impl From<String> for $name {
            fn from(text: String) -> Self {
                [$(Self::$variant),*].into_iter().find(|known| known.name() == text).unwrap_or(Self::Other(text))
            }
        }

        impl $crate::codec::Cell for $name {
            const EXPECTED: &'static str = "text";

            fn text(&self) -> String {
                self.name().into()
            }

            fn parse(text: &str) -> Option<Self> {
                Some(text.to_owned().into())
            }
        }
    };
}
pub(crate) use named;
