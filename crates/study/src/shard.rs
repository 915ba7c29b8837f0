//! Dealing a study's units to shards.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

const MAX_SHARDS: usize = 1_000_000;

/// One of several parts of a study. It is written and parsed as `I/N`, counting from 0.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub struct Shard {
    pub(crate) index: usize,
    pub(crate) count: usize,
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

/// Each unit's shard: the costliest unit first, to the shard that has the least.
pub(crate) fn deal(costs: &[u64], shards: usize) -> Vec<usize> {
    let mut order: Vec<usize> = (0..costs.len()).collect();
    order.sort_by_key(|&unit| std::cmp::Reverse(costs[unit]));
    let (mut loads, mut owners) = (vec![0; shards.clamp(1, costs.len().max(1))], vec![0; costs.len()]);
    for unit in order {
        owners[unit] = (0..loads.len()).min_by_key(|&shard| loads[shard]).unwrap_or(0);
        loads[owners[unit]] += costs[unit];
    }
    owners
}

#[cfg(test)]
mod tests {
    #[test]
    fn shards_are_balanced_by_cost_and_not_by_count() {
        assert_eq!(super::deal(&[1, 1, 6, 1, 3], 2), [1, 1, 0, 1, 1]);
        assert_eq!(super::deal(&[2, 2], 5), [0, 1]);
    }
}
