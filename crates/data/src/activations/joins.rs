//! Layers that are other layers side by side, or pairs of another's rows.

use std::sync::Arc;

use super::{Activations, LayerEntry, Pairs, Reading, Selection};
use crate::names::suggestion;
use crate::{Fault, InputError, limits};

impl Activations {
    /// The layers named in `wanted`, or else all, and then the joined ones. `reading` has passed its check.
    pub fn layers(&self, reading: &Reading, wanted: Option<&[String]>) -> Result<Selection, InputError> {
        // A file that `erase` wrote has a joined layer as a tensor of its own.
        let parts_of = |name: &String| reading.join.get(name).filter(|_| self.tensor(name).is_none());
        let joined: Vec<&String> = match wanted {
            Some(names) => names.iter().filter(|name| parts_of(name).is_some()).collect(),
            None => reading.join.keys().filter(|name| parts_of(name).is_some()).collect(),
        };
        if joined.is_empty() {
            return self.stored_layers(reading, wanted);
        }
        let stored_names = wanted.map(|names| {
            let parts = names.iter().flat_map(|name| parts_of(name).map_or(std::slice::from_ref(name), Vec::as_slice));
            parts.cloned().collect::<Vec<_>>()
        });
        let mut selection = self.stored_layers(reading, stored_names.as_deref())?;
        let stored = std::mem::take(&mut selection.layers);
        let find = |name: &String| {
            stored.iter().find(|layer| layer.name == *name).cloned().ok_or_else(|| {
                let known: Vec<_> = stored.iter().map(|layer| &layer.name).collect();
                Fault::UnknownLayer { name: name.clone(), hint: suggestion(name, &known) }.at(&self.path)
            })
        };
        let layer = |name: &String| match parts_of(name) {
            None => find(name),
            Some(parts) => {
                let parts: Vec<LayerEntry> = parts.iter().map(find).collect::<Result<_, _>>()?;
                let shape = [parts[0].shape[0], parts.iter().map(|part| part.shape[1]).sum()];
                limits::WIDTH.check(shape[1]).map_err(|fault| fault.at(&self.path))?;
                Ok(LayerEntry { name: name.clone(), shape, parts: parts.clone(), ..parts[0].clone() })
            }
        };
        selection.layers = match wanted {
            Some(names) => names.iter().map(layer).collect::<Result<_, _>>()?,
            None => stored.iter().cloned().map(Ok).chain(joined.into_iter().map(layer)).collect::<Result<_, _>>()?,
        };
        Ok(selection)
    }
}

impl LayerEntry {
    /// The layer that has a row for each of these `pairs` of this one's rows.
    pub fn paired(&self, pairs: &Arc<Pairs>) -> Result<Self, InputError> {
        let shape = pairs.shape(self.shape[1]);
        limits::WIDTH.check(shape[1]).map_err(|fault| self.error(fault))?;
        Ok(Self { shape, pairs: Some(pairs.clone()), parts: vec![self.clone()], ..self.clone() })
    }

    /// The pairs that its rows are, if they are.
    pub fn pairs(&self) -> Option<&Arc<Pairs>> {
        self.pairs.as_ref()
    }

    /// The layer whose rows it pairs, or else itself.
    pub fn unpaired(&self) -> &Self {
        if self.pairs.is_some() { &self.parts[0] } else { self }
    }
}
