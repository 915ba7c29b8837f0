//! The ids of a layer's rows.

use super::examples::ID_COLUMN;
use super::{Activations, LayerEntry, Tensor};
use crate::{Fault, InputError};

/// An id for each row of a layer.
pub struct Ids {
    /// The name of their tensor, and so of the column that they meet.
    pub name: String,
    /// Each row's id.
    pub cells: Vec<String>,
}

impl Activations {
    /// The ids in the tensor called `name`. Without one, the names of examples' files stand in for it.
    pub(super) fn ids(&self, name: &str, layer: &LayerEntry) -> Result<Vec<String>, InputError> {
        let has_tensor = self.tensors.iter().any(|tensor| tensor.is_called(name));
        if let Some(names) = self.example_ids(layer).filter(|_| !has_tensor) {
            return Ok(names);
        }
        let cells = |tensor: &Tensor| tensor.shards.iter().map(|array| array.cells()).collect::<Result<Vec<_>, _>>();
        layer.spread(name, self.companion("ids", name, |tensor| Ok(cells(tensor)?.concat()))?)
    }

    /// The ids that `layer`'s rows have without a key to say so: the names of examples' files, or else those in each
    /// tensor whose name is that of ids and `is_wanted`.
    pub fn carried_ids(&self, layer: &LayerEntry, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<Ids>, InputError> {
        if let Some(cells) = self.example_ids(layer) {
            return Ok(vec![Ids { name: ID_COLUMN.into(), cells }]);
        }
        let mut found = Vec::<Ids>::new();
        for tensor in self.tensors.iter().filter(|tensor| tensor.looks_like_ids()) {
            let name = tensor.name.rsplit('/').next().unwrap_or_default();
            if !is_wanted(name) || found.iter().any(|ids| ids.name == name) {
                continue;
            }
            match self.ids(name, layer) {
                Ok(cells) => found.push(Ids { name: name.into(), cells }),
                // They number something else, such as the tokens of pooled rows.
                Err(error) if matches!(*error.fault, Fault::IdCount { .. }) => {}
                Err(error) => return Err(error.in_joining(name)),
            }
        }
        Ok(found)
    }
}
