//! One part of a study that is run in several.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

const MAX_SHARDS: usize = 1_000_000;

/// One of several parts of a study. It is written and parsed as `I/N`, counting from 0.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub struct Shard {
    index: usize,
    count: usize,
}

impl Shard {
    /// Which part it is, counting from 0.
    pub fn index(self) -> usize {
        self.index
    }

    /// How many parts there are.
    pub fn count(self) -> usize {
        self.count
    }
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts =
            text.split_once('/').and_then(|(index, count)| index.trim().parse().ok().zip(count.trim().parse().ok()));
        match parts {
            Some((index, count)) if index < count && count <= MAX_SHARDS => Ok(Self { index, count }),
            _ => Err(format!("a shard is I/N, with I from 0 to N − 1 and N at most {MAX_SHARDS}, such as 0/4")),
        }
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}/{}", self.index, self.count)
    }
}
