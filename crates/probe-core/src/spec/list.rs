//! A key that takes one value or several.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use schemars::JsonSchema;
use serde::de::value::SeqAccessDeserializer;
use serde::de::{self, IntoDeserializer};
use serde::{Deserialize, Deserializer, Serialize};

/// The name of the newtype that a [`List`] asks a deserializer for.
///
/// One that knows the name may pass a lone value to `visit_some`, and so word that value's faults itself.
pub const LIST_NAME: &str = "List";

/// A list, or a lone value that stands for a list of one.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(untagged)]
#[allow(missing_docs, reason = "the names say it")]
pub enum List<T> {
    One(T),
    Many(Vec<T>),
}

impl<T> Deref for List<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        match self {
            Self::One(value) => std::slice::from_ref(value),
            Self::Many(values) => values,
        }
    }
}

/// The values of a key, of which an absent one has none.
pub fn listed<T: Copy>(key: &Option<List<T>>) -> impl Iterator<Item = T> {
    key.iter().flat_map(|list| list.iter().copied())
}

/// The values of a key, or a lone `None` if it is absent.
pub fn listed_or_none<T: Copy>(key: &Option<List<T>>) -> Vec<Option<T>> {
    if key.is_some() { listed(key).map(Some).collect() } else { vec![None] }
}

// A derived untagged enum would hide what is wrong with a value.
impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_newtype_struct(LIST_NAME, Visitor(PhantomData))
    }
}

struct Visitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> de::Visitor<'de> for Visitor<T> {
    type Value = List<T>;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a value, or a list in [brackets]")
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, content: D) -> Result<List<T>, D::Error> {
        content.deserialize_any(self)
    }

    fn visit_some<D: Deserializer<'de>>(self, value: D) -> Result<List<T>, D::Error> {
        T::deserialize(value).map(List::One)
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<List<T>, E> {
        self.visit_some(value.into_deserializer())
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<List<T>, E> {
        self.visit_some(value.into_deserializer())
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<List<T>, E> {
        self.visit_some(value.into_deserializer())
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, items: A) -> Result<List<T>, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(items)).map(List::Many)
    }
}
