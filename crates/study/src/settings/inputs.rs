//! The inputs that a study names.

use std::path::{Path, PathBuf};

use super::Settings;

impl Settings {
    /// Every input file that the study names.
    pub fn input_paths(&self) -> Vec<PathBuf> {
        self.clone().paths().map(|path| path.clone()).collect()
    }

    /// Lends every input path that the study names, to be changed.
    pub fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        self.named_paths().map(|(_, path)| path)
    }

    /// Lends every input path with its key, by which a folder records it and a user gives it anew.
    pub fn named_paths(&mut self) -> impl Iterator<Item = (String, &mut PathBuf)> {
        let of_data = [("activations".into(), &mut self.data.activations), ("labels".into(), &mut self.data.labels)];
        let baselines = self.baseline.iter_mut();
        let baselines =
            baselines.map(|baseline| (format!("baseline.{}.activations", baseline.name), &mut baseline.activations));
        let transfers = self.transfer.iter_mut().flat_map(|set| {
            [("activations", &mut set.activations), ("labels", &mut set.labels), ("outputs", &mut set.outputs)]
                .map(|(key, path)| (format!("transfer.{}.{key}", set.name), path))
        });
        let tasks = self.task.iter_mut().filter_map(|task| {
            Some((format!("task.{}.outputs", task.name.as_ref().or(task.label.first())?), &mut task.outputs))
        });
        of_data
            .into_iter()
            .chain(baselines.chain(transfers).chain(tasks).filter_map(|(key, path)| Some((key, path.as_mut()?))))
    }
}

/// Whether `path` is a name such as `<activations>`, under which something in memory is or was lent.
pub(crate) fn stands_for_memory(path: &Path) -> bool {
    path.to_str().is_some_and(|name| name.starts_with('<') && name.ends_with('>'))
}
