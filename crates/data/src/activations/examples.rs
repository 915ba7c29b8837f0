//! Activations with a file for each example, as vLLM and ESM write them. Each file is a shard, and its name is an id.

use super::{Activations, Axis, LayerEntry, Reading, Tensor};

/// The column that files' names are joined to, unless the study names another.
pub(super) const ID_COLUMN: &str = "id";

impl Activations {
    /// `reading` with the axis that runs over the examples' files, if its `axes` are those of one such file.
    pub fn with_example_axis(&self, reading: &Reading) -> Reading {
        let mut reading = reading.clone();
        if let Some(axes) = reading.axes.as_mut().filter(|_| self.examples.is_some()) {
            let fits = |tensor: &Tensor| tensor.shards[0].element.is_float() && tensor.shape().len() == axes.len();
            if !axes.contains(&Axis::Row) || !self.tensors.iter().any(fits) {
                axes.insert(0, Axis::Row);
            }
        }
        reading
    }

    /// The name of the file that each row of `layer` comes from, if there is a file for each example.
    pub(super) fn example_ids(&self, layer: &LayerEntry) -> Option<Vec<String>> {
        let names = self.examples.as_ref()?;
        let name = |row| Some(names[layer.shards[layer.locate(row).next()?.0].place].clone());
        (0..layer.shape[0]).map(name).collect()
    }
}
