//! Keys that may be written in more than one way. Derived untagged enums would hide what is wrong with a value.

use std::borrow::Cow;
use std::fmt;

use data::Shares;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::{Deserialize, Deserializer, Serialize};

use super::{List, ranges};

/// The visits of a visitor that makes its value from any scalar by `$make`.
macro_rules! visit_scalars {
    ($value:ident => $make:expr) => {
        visit_scalars!($value => $make; visit_str: &str, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_bool: bool);
    };
    ($value:ident => $make:expr; $($visit:ident: $scalar:ty),*) => {
        $(fn $visit<E: de::Error>(self, $value: $scalar) -> Result<Self::Value, E> {
            $make
        })*
    };
}

/// A cell of a table, which may be written as a number or a flag too.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Cell(pub String);

impl<'de> Deserialize<'de> for Cell {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl de::Visitor<'_> for Visitor {
            type Value = Cell;

            fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
                out.write_str("a cell's text")
            }

            visit_scalars!(value => Ok(Cell(value.to_string())));
        }
        deserializer.deserialize_any(Visitor)
    }
}

impl JsonSchema for Cell {
    fn schema_name() -> Cow<'static, str> {
        "Cell".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": ["string", "number", "boolean"] })
    }
}

/// Cells of a table, which may be written as numbers or flags too.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub(crate) struct Cells(#[schemars(with = "List<Cell>")] pub Vec<String>);

impl<'de> Deserialize<'de> for Cells {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Cells;

            fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
                out.write_str("a cell's text, or a list of them")
            }

            visit_scalars!(value => Ok(Cells(vec![value.to_string()])));

            fn visit_seq<A: de::SeqAccess<'de>>(self, items: A) -> Result<Cells, A::Error> {
                let lists = Vec::<Cells>::deserialize(SeqAccessDeserializer::new(items))?;
                Ok(Cells(lists.into_iter().flat_map(|cells| cells.0).collect()))
            }
        }
        deserializer.deserialize_any(Visitor)
    }
}

#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub(crate) enum SplitSource {
    Column(String),
    Drawn(Draw),
    /// It is drawn more than once.
    Repeated {
        #[serde(flatten)]
        each: Draw,
        repeats: usize,
    },
}

/// How groups are dealt.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(untagged)]
pub(crate) enum Draw {
    Shares(Shares),
    Folds { folds: usize },
}

impl SplitSource {
    /// How often the split is drawn.
    pub fn repeats(&self) -> usize {
        if let Self::Repeated { repeats, .. } = self { *repeats } else { 1 }
    }
}

impl JsonSchema for SplitSource {
    fn schema_name() -> Cow<'static, str> {
        "Split".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let share = json_schema!({ "type": "number", "minimum": 0, "maximum": 1 });
        let folds =
            json_schema!({ "type": "integer", "minimum": ranges::FOLDS.start(), "maximum": ranges::FOLDS.end() });
        let repeats =
            json_schema!({ "type": "integer", "minimum": ranges::SPLITS.start(), "maximum": ranges::SPLITS.end() });
        json_schema!({ "anyOf": [
            { "type": "string" },
            {
                "type": "object",
                "additionalProperties": false,
                "required": ["train", "val", "test"],
                "properties": { "train": share, "val": share, "test": share, "repeats": repeats },
            },
            {
                "type": "object",
                "additionalProperties": false,
                "minProperties": 1,
                "properties": { "folds": folds, "repeats": repeats },
            },
        ] })
    }
}

impl Default for SplitSource {
    fn default() -> Self {
        Self::Drawn(Draw::Shares(Shares::default()))
    }
}

impl<'de> Deserialize<'de> for SplitSource {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        const FORMS: &str =
            "a column name, shares such as { train = 0.7, val = 0.15, test = 0.15 }, { folds = 5 } or { repeats = 5 }";
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Keys {
            train: Option<f64>,
            val: Option<f64>,
            test: Option<f64>,
            folds: Option<usize>,
            repeats: Option<usize>,
        }
        struct Visitor;
        impl<'de> de::Visitor<'de> for Visitor {
            type Value = SplitSource;

            fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
                out.write_str(FORMS)
            }

            fn visit_str<E: de::Error>(self, column: &str) -> Result<SplitSource, E> {
                Ok(SplitSource::Column(column.into()))
            }

            fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<SplitSource, A::Error> {
                let Keys { train, val, test, folds, repeats } = Keys::deserialize(MapAccessDeserializer::new(map))?;
                let each = match (train, val, test, folds) {
                    (Some(train), Some(val), Some(test), None) => Ok(Draw::Shares(Shares { train, val, test })),
                    (None, None, None, Some(folds)) => Ok(Draw::Folds { folds }),
                    (None, None, None, None) if repeats.is_some() => Ok(Draw::Shares(Shares::default())),
                    (.., None) => {
                        let shares = [("train", train), ("val", val), ("test", test)];
                        let lacking = shares.iter().find(|(_, share)| share.is_none()).map_or("", |(name, _)| name);
                        Err(de::Error::custom(format!("the share of {lacking:?} is missing; expected {FORMS}")))
                    }
                    _ => Err(de::Error::custom(format!("has both folds and shares; expected {FORMS}"))),
                }?;
                Ok(match repeats {
                    None | Some(1) => SplitSource::Drawn(each),
                    Some(repeats) => SplitSource::Repeated { each, repeats },
                })
            }
        }
        deserializer.deserialize_any(Visitor)
    }
}
