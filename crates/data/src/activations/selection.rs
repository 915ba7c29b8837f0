//! Deciding which tensors are layers.

use std::sync::Arc;

use super::shape::count;
use super::view::Tokens;
use super::{Activations, Axis, Element, LayerEntry, Pool, Reading, Tensor};
use crate::names::{listed, suggestion};
use crate::{Fault, InputError, limits};

/// The last words of names that are plainly not a layer's.
const COMPANION_WORDS: [&str; 4] = ["mask", "masks", "id", "ids"];
const LABEL_WORDS: [&str; 5] = ["label", "labels", "target", "targets", "y"];
/// Words that may follow the latter, as in `labels_onehot` or `y_train`.
const QUALIFIERS: [&str; 11] =
    ["onehot", "multihot", "one", "multi", "hot", "matrix", "true", "train", "val", "test", "all"];

/// What a tensor is taken for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// One layer, or a stack of them.
    Layer,
    /// Floats with more than two axes, which have not been named.
    NeedsAxes,
    /// 16-bit integers that may be floats.
    NeedsBits,
    /// Shaped like a layer but named like a mask, ids or labels. It is read if `layers` asks for it.
    NamedOtherwise,
    /// Shaped like a layer, but a NumPy array or part of an object in a PyTorch file. It is read if `layers` asks
    /// for it, or if the file has no other layer.
    Incidental,
    /// Anything else.
    Other,
}

/// The layers to probe.
pub struct Selection {
    /// At least one, and all of the same rows.
    pub layers: Vec<LayerEntry>,
    /// Each row's id, if they were asked for.
    pub ids: Option<Vec<String>>,
    /// The tensors that were not used.
    pub left_out: Vec<String>,
    /// What was left out or assumed.
    pub notices: Vec<String>,
}

/// The words of a name, in lower case.
fn words(name: &str) -> Vec<String> {
    name.split(|letter: char| !letter.is_alphanumeric()).map(str::to_lowercase).collect()
}

pub(crate) fn is_named_like_labels(name: &str) -> bool {
    let words = words(name);
    let head = words.iter().rfind(|word| !QUALIFIERS.contains(&word.as_str()));
    head.is_some_and(|word| LABEL_WORDS.contains(&word.as_str()))
}

impl Tensor {
    /// Those of its name, in lower case.
    pub(super) fn words(&self) -> Vec<String> {
        words(&self.name)
    }

    pub(super) fn last_word(&self) -> String {
        self.words().pop().unwrap_or_default()
    }

    fn is_named_otherwise(&self) -> bool {
        COMPANION_WORDS.contains(&&*self.last_word()) || is_named_like_labels(&self.name)
    }

    /// Whether its name and its shape are those of an id for each row.
    pub fn looks_like_ids(&self) -> bool {
        ["id", "ids"].contains(&&*self.last_word()) && self.shape().len() == 1
    }

    fn is_companion(&self, reading: &Reading) -> bool {
        [&reading.mask, &reading.ids, &reading.offsets].into_iter().flatten().any(|name| self.is_called(name))
    }

    /// Under `reading`.
    pub fn role(&self, reading: &Reading) -> Role {
        let (element, axes) = (&self.shards[0].element, self.shape().len());
        let is_bits = matches!(element, Element::Integer { size: 2, .. });
        let has_values = self.shards.iter().any(|array| count(&array.shape) > 0);
        let is_incidental = self.shards[0].is_incidental;
        let fits = axes == reading.axes().len();
        match () {
            () if self.is_companion(reading) || !has_values || axes < 2 || !(element.is_float() || is_bits) => {
                Role::Other
            }
            () if self.is_named_otherwise() => {
                if fits && element.is_float() {
                    Role::NamedOtherwise
                } else {
                    Role::Other
                }
            }
            () if !fits => {
                if reading.axes.is_none() && !is_incidental {
                    Role::NeedsAxes
                } else {
                    Role::Other
                }
            }
            () if is_bits && reading.bits.is_none() => Role::NeedsBits,
            () if is_incidental => Role::Incidental,
            () => Role::Layer,
        }
    }
}

impl Activations {
    /// The `[rows, outputs]` array called `name`, or else the only tensor.
    pub fn outputs(&self, name: &str) -> Result<LayerEntry, InputError> {
        let unknown = || {
            let known = Vec::from_iter(self.tensors.iter().map(|tensor| &tensor.name));
            Fault::UnknownTensor { key: "label", name: name.into(), hint: suggestion(name, &known) }.at(&self.path)
        };
        let tensor = if let [lone] = &self.tensors[..] { lone } else { self.tensor(name).ok_or_else(unknown)? };
        if tensor.shape().len() != 2 || count(tensor.shape()) == 0 || !tensor.shards[0].element.is_float() {
            return Err(Fault::NotOutputs(tensor.to_string()).at(&self.path));
        }
        Ok(self.stored_layers(&Reading::default(), Some(std::slice::from_ref(&tensor.name)))?.layers.remove(0))
    }

    /// As [`Self::layers`], without any joins.
    pub(super) fn stored_layers(&self, reading: &Reading, wanted: Option<&[String]>) -> Result<Selection, InputError> {
        let reading = &self.with_example_axis(reading);
        let at_fault = |fault: Fault| match fault {
            Fault::NoLayers(..) | Fault::NeedsAxes(_) | Fault::UnevenLayers { .. } if self.path.is_dir() => {
                Fault::InFolder(fault.into()).at(&self.path)
            }
            _ => fault.at(&self.path),
        };
        if !reading.axes().contains(&Axis::Row) {
            return Err(at_fault(Fault::NoRowAxis));
        }
        let is_wanted = |tensor: &Tensor| wanted.is_some_and(|names| names.contains(&tensor.name));
        let has_plain_layer = self.tensors.iter().any(|tensor| tensor.role(reading) == Role::Layer);
        let is_taken = |tensor: &&Tensor| match tensor.role(reading) {
            Role::Incidental => is_wanted(tensor) || !has_plain_layer,
            Role::NamedOtherwise => is_wanted(tensor),
            role => role == Role::Layer,
        };
        let (taken, left): (Vec<&Tensor>, Vec<_>) = self.tensors.iter().partition(is_taken);
        // Token ids can be 16-bit integers too, so beside floats those raise no question.
        let doubt =
            left.iter().filter(|tensor| wanted.is_none() || taken.is_empty() || is_wanted(tensor)).find_map(|tensor| {
                match tensor.role(reading) {
                    Role::NeedsAxes => Some(Fault::NeedsAxes(tensor.to_string())),
                    Role::NeedsBits if taken.is_empty() || is_wanted(tensor) => {
                        Some(Fault::NeedsBits(tensor.to_string()))
                    }
                    _ => is_wanted(tensor).then(|| Fault::NotALayer(tensor.to_string(), reading.axes().len())),
                }
            });
        if let Some(fault) = doubt {
            return Err(at_fault(fault));
        }
        if taken.is_empty() {
            return Err(at_fault(why_no_layer(&left, reading)));
        }

        let (tokens, mut layers) = (Arc::new(self.tokens(reading, taken[0])?), Vec::new());
        for tensor in &taken {
            layers.extend(LayerEntry::all(&self.path, tensor, reading, &tokens, taken.len() == 1)?);
            limits::TENSORS.check(layers.len()).map_err(at_fault)?;
        }
        if let Some(names) = wanted {
            let find = |name: &String| {
                layers.iter().find(|layer| layer.name == *name).cloned().ok_or_else(|| {
                    let known: Vec<_> = layers.iter().map(|layer| &layer.name).collect();
                    at_fault(Fault::UnknownLayer { name: name.clone(), hint: suggestion(name, &known) })
                })
            };
            layers = names.iter().map(find).collect::<Result<_, _>>()?;
        }
        let first = &layers[0];
        if let Some(odd) = layers.iter().find(|layer| layer.shape[0] != first.shape[0]) {
            let (layer, rows) = (odd.name.clone(), odd.shape[0]);
            return Err(at_fault(Fault::UnevenLayers {
                layer,
                rows,
                first: first.name.clone(),
                expected: first.shape[0],
            }));
        }

        if let Some(name) = reading.offsets.as_deref().filter(|name| !name.is_empty()) {
            let offsets = self.offsets(name, first.shape[0])?;
            layers = layers.into_iter().map(|layer| layer.in_runs(offsets.clone(), reading.pool)).collect();
        }

        let first = &layers[0];
        let unused: Vec<_> = left
            .iter()
            .filter(|tensor| wanted.is_none() && !tensor.is_companion(reading))
            .map(|tensor| tensor.name.clone())
            .collect();
        let notice = format!("{}: tensors that are not layers were left out: {}", self.path.display(), listed(&unused));
        let ids = reading.ids.as_deref().map(|name| self.ids(name, first)).transpose()?;
        if reading.mask.is_none() && first.has_token_axis() {
            self.check_unpadded(first, &left, reading.row_axes())?;
        }
        let notices = Vec::from_iter((!unused.is_empty()).then_some(notice));
        Ok(Selection { layers, ids, left_out: unused, notices })
    }

    /// Those of the layers, of which `first` is one.
    fn tokens(&self, reading: &Reading, first: &Tensor) -> Result<Tokens, InputError> {
        let unmasked = || Tokens::unmasked(reading.pool.unwrap_or(Pool::First));
        let Some(name) = reading.mask.as_deref().filter(|name| !name.is_empty()) else { return Ok(unmasked()) };
        let counts = LayerEntry::all(&self.path, first, reading, &unmasked().into(), true)?[0].token_counts();
        Tokens::new(unmasked().pool, Some(self.mask(name, reading.row_axes(), &counts)?))
            .map_err(|cause| Fault::BadMask { mask: format!("{name:?}"), cause }.at(&self.path))
    }
}

/// By the tensor that says most: an unreadable one, or else the largest.
fn why_no_layer(tensors: &[&Tensor], reading: &Reading) -> Fault {
    let merit = |tensor: &&&Tensor| (matches!(tensor.shards[0].element, Element::Other(_)), count(tensor.shape()));
    let found = match tensors.iter().rev().max_by_key(merit) {
        None => "no tensors, and lists of floats are not read as one".into(),
        Some(tensor) => match (tensor.shards[0].element.is_float(), tensor.shape().len()) {
            (true, 3..) if reading.axes.is_none() => return Fault::NeedsAxes(tensor.to_string()),
            (true, 1) => format!("tensors such as {tensor}; if each is a row, stack them before saving"),
            _ => format!("tensors such as {tensor}"),
        },
    };
    Fault::NoLayers(found, reading.axes().len())
}
