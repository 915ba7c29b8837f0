//! Settings as a tree of plain values, from which typed ones are read.
//!
//! A parser gives its errors only as text in Rust's terms. Reading from this tree gives them with their key, in a user's.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use data::suggestion;
use probe_core::spec::LIST_NAME;
use serde::Deserialize;
use serde::de::{self, DeserializeOwned, DeserializeSeed, IntoDeserializer, Visitor};

/// Anything that TOML or JSON can say.
#[derive(Debug, Deserialize)]
#[serde(untagged)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Value {
    Null,
    Flag(bool),
    Natural(u64),
    Negative(i64),
    Number(f64),
    Text(String),
    List(Vec<Value>),
    Table(BTreeMap<String, Value>),
}

/// One step down the tree.
#[derive(Debug)]
pub(super) enum Step {
    Key(String),
    Item(usize),
}

/// A value that does not suit its key, or a key that does not suit its table.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Mismatch {
    /// The way from the top to the value.
    pub(super) path: Vec<Step>,
    /// The key of that value that is wrong, if the fault is in a key.
    pub(super) wrong_key: Option<String>,
    cause: String,
}

impl Value {
    /// The typed settings that it spells.
    pub fn read<T: DeserializeOwned>(&self) -> Result<T, Mismatch> {
        T::deserialize(self)
    }

    fn is_not(&self, expected: impl Display) -> Mismatch {
        de::Error::custom(format!("expected {expected}, but got {self}"))
    }
}

impl Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Null => out.write_str("nothing"),
            Self::Flag(flag) => write!(out, "{flag}"),
            Self::Natural(number) => write!(out, "{number}"),
            Self::Negative(number) => write!(out, "{number}"),
            Self::Number(number) => write!(out, "{number:?}"),
            Self::Text(text) => write!(out, "{:?}", text.chars().take(80).collect::<String>()),
            Self::List(_) => out.write_str("a list"),
            Self::Table(_) => out.write_str("keys with values"),
        }
    }
}

impl Mismatch {
    /// The keys that lead to the fault, such as `data.layers`, unless it is at the top.
    pub fn key(&self) -> Option<String> {
        let keys = self.path.iter().filter_map(|step| if let Step::Key(key) = step { Some(&key[..]) } else { None });
        Some(keys.collect::<Vec<_>>().join(".")).filter(|key| !key.is_empty())
    }

    fn under(mut self, step: Step) -> Self {
        self.path.insert(0, step);
        self
    }
}

impl de::Error for Mismatch {
    fn custom<T: Display>(cause: T) -> Self {
        Self { path: Vec::new(), wrong_key: None, cause: cause.to_string() }
    }

    fn invalid_type(found: de::Unexpected, expected: &dyn de::Expected) -> Self {
        Self::custom(format!("expected {expected}, but got {found}"))
    }

    fn unknown_field(name: &str, known: &'static [&'static str]) -> Self {
        Self {
            wrong_key: Some(name.into()),
            ..Self::custom(format!("unknown key {name:?}; {}", suggestion(name, known)))
        }
    }

    fn unknown_variant(name: &str, known: &'static [&'static str]) -> Self {
        Self::custom(format!("unknown value {name:?}; {}", suggestion(name, known)))
    }

    fn missing_field(name: &'static str) -> Self {
        Self::custom(format!("the key {name:?} is missing"))
    }
}

/// The methods for types that only values of a `$shape` can have.
macro_rules! expect {
    ($($($method:ident)+: $shape:pat => $expected:literal;)*) => {$($(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
            if matches!(self, $shape) { self.deserialize_any(visitor) } else { Err(self.is_not($expected)) }
        }
    )+)*};
}

impl<'de> de::Deserializer<'de> for &Value {
    type Error = Mismatch;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        match self {
            Value::Null => visitor.visit_unit(),
            Value::Flag(flag) => visitor.visit_bool(*flag),
            Value::Natural(number) => visitor.visit_u64(*number),
            Value::Negative(number) => visitor.visit_i64(*number),
            Value::Number(number) => visitor.visit_f64(*number),
            Value::Text(text) => visitor.visit_str(text),
            Value::List(items) => visitor.visit_seq(Items(items.iter().enumerate())),
            Value::Table(table) => visitor.visit_map(Entries(table.iter().peekable())),
        }
    }

    expect! {
        deserialize_bool: Value::Flag(_) => "true or false";
        deserialize_u8 deserialize_u16 deserialize_u64: Value::Natural(_) => "a whole number from 0";
        deserialize_u32: Value::Natural(..=0xffff_ffff) => "a whole number from 0 to 4294967295";
        deserialize_f32 deserialize_f64: Value::Natural(_) | Value::Negative(_) | Value::Number(_) => "a number";
        deserialize_str deserialize_string: Value::Text(_) => "text in \"quotes\"";
        deserialize_seq: Value::List(_) => "a list in [brackets]";
        deserialize_map: Value::Table(_) => "keys with values";
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        if matches!(self, Value::Null) { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &str, visitor: V) -> Result<V::Value, Mismatch> {
        let is_lone_value = name == LIST_NAME && !matches!(self, Value::List(_) | Value::Table(_));
        if is_lone_value { visitor.visit_some(self) } else { visitor.visit_newtype_struct(self) }
    }

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, keys: &[&str], visitor: V) -> Result<V::Value, Mismatch> {
        match self {
            Value::Table(_) => self.deserialize_any(visitor),
            _ => Err(self.is_not(format!("keys with values, among {}", data::listed(keys)))),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, names: &[&str], visitor: V) -> Result<V::Value, Mismatch> {
        match self {
            Value::Text(name) => visitor.visit_enum(name.as_str().into_deserializer()),
            _ => Err(self.is_not(format!("one of {}", data::listed(names)))),
        }
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 char bytes byte_buf unit unit_struct tuple tuple_struct identifier ignored_any
    }
}

struct Items<'a>(std::iter::Enumerate<std::slice::Iter<'a, Value>>);

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = Mismatch;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Mismatch> {
        let Some((place, item)) = self.0.next() else { return Ok(None) };
        seed.deserialize(item).map(Some).map_err(|mismatch| mismatch.under(Step::Item(place)))
    }
}

struct Entries<'a>(std::iter::Peekable<std::collections::btree_map::Iter<'a, String, Value>>);

impl<'de> de::MapAccess<'de> for Entries<'_> {
    type Error = Mismatch;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Mismatch> {
        self.0.peek().map(|(key, _)| seed.deserialize(key.as_str().into_deserializer())).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Mismatch> {
        let (key, value) = self.0.next().ok_or_else(|| de::Error::custom("a key is missing"))?;
        seed.deserialize(value).map_err(|mismatch: Mismatch| mismatch.under(Step::Key(key.clone())))
    }
}
