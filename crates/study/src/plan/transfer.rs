//! Another set of rows to score the chosen probes on.

use std::collections::HashSet;

use analysis::LabelSpace;
use data::{Categories, InputError, Label};
use results::manifest::LayerDigest;
use serde::{Deserialize, Serialize};
use train::Scaling;

use super::replies::Replies;
use super::{RawLayer, Scaled, ScaledTokens, Stored, Task};

#[derive(Deserialize, Serialize)]
pub(crate) struct Transfer {
    pub name: String,
    /// Each row's place in the set's files.
    pub rows: Vec<usize>,
    /// Each row has this many tokens, if rows are sequences and a probe or a monitor needs that.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lengths: Vec<usize>,
    /// The reply that each row is in, if rows are single tokens and a monitor needs that.
    #[serde(default, skip_serializing_if = "Replies::is_empty")]
    pub replies: Replies,
    pub labels_digest: String,
    pub groups: Categories,
    pub layers: Vec<LayerDigest>,
    /// For each task whose columns the table has: each row's label, and what those stand for.
    pub labels: Vec<Option<(Vec<Label>, LabelSpace)>>,
    pub(super) recenter: bool,
    /// The two rows of each pair of twins.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub twins: Vec<[usize; 2]>,
}

impl Transfer {
    /// Whether the set has every class of the study's task at `index`.
    pub fn has_every_class(&self, index: usize, task: &Task) -> bool {
        let present: HashSet<u32> =
            self.labels[index].iter().flat_map(|(labels, _)| labels).flatten().copied().collect();
        !task.has_classes() || present.len() == task.classes.len()
    }

    /// How many rows have the first of the two classes of the task at `index`.
    pub fn negatives(&self, index: usize) -> usize {
        self.labels[index].iter().flat_map(|(labels, _)| labels).filter(|&&label| label == Some(0)).count()
    }

    pub fn all_rows(&self) -> Vec<usize> {
        (0..self.rows.len()).collect()
    }

    /// One of the set's layers, scaled as the probes' training rows were.
    pub fn open<'a>(&'a self, stored: &'a Stored, scaling: &Scaling) -> Result<Scaled<'a>, InputError> {
        let layer = RawLayer(stored.open(&self.rows)?);
        let scaling = if self.recenter { scaling.recentred(&layer, &self.all_rows())? } else { scaling.clone() };
        Ok(Scaled { layer, scaling })
    }

    /// The tokens of one of the set's layers if a probe reads them, scaled as the training tokens were.
    pub fn open_tokens<'a>(
        &self,
        stored: &'a Stored,
        scaling: Option<&Scaling>,
    ) -> Result<Option<ScaledTokens<'a>>, InputError> {
        let Some((sequences, scaling)) = stored.sequences.as_ref().zip(scaling) else { return Ok(None) };
        let mut tokens = ScaledTokens::open(sequences, &self.rows)?;
        tokens.scaled.scaling = scaling.clone();
        if self.recenter {
            tokens.scaled.scaling = scaling.recentred(&tokens.scaled.layer, &tokens.of_rows(&self.all_rows()))?;
        }
        Ok(Some(tokens))
    }
}
