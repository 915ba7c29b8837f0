//! What a study of trees may have.

use super::keys::Permute;
use super::rules::{InvalidKey, require};
use super::{Kind, ProbeSpec, Settings, TargetKind};

impl Settings {
    /// Whether its tasks are trees. If one is, all are.
    pub fn has_trees(&self) -> bool {
        self.task.iter().any(|task| task.target == TargetKind::Tree)
    }

    /// The probes of a study that names none.
    pub(super) fn default_probes(&self) -> Vec<ProbeSpec> {
        match self.has_trees() {
            true => [Kind::Structural, Kind::Depth].map(ProbeSpec::new).into(),
            false => vec![ProbeSpec::default()],
        }
    }
}

pub(super) fn check_trees(settings: &Settings) -> Result<(), InvalidKey> {
    const NEEDS_TREES: &str = "needs a task with target = \"tree\"";
    for probe in &settings.probe {
        let cause = if settings.has_trees() { "must be \"structural\" or \"depth\" for trees" } else { NEEDS_TREES };
        let key = format!("kind of probe {:?}", probe.name);
        require(probe.kind.tree_measure().is_some() == settings.has_trees(), &key, cause)?;
    }
    if !settings.has_trees() {
        require(settings.task.iter().all(|task| task.sentence.is_none()), "task.sentence", NEEDS_TREES)?;
        return require(settings.task.iter().all(|task| task.ignore.is_empty()), "task.ignore", NEEDS_TREES);
    }
    for task in &settings.task {
        let cause = "must be \"tree\" in all tasks or in none, since trees have probes of their own; make two studies";
        require(task.target == TargetKind::Tree, "task.target", cause)?;
        require(task.sentence == settings.task[0].sentence, "task.sentence", "must be the same in all tasks")?;
        for (column, cells) in &task.ignore {
            require(!cells.0.is_empty(), "task.ignore", format!("lists no value for {column:?}"))?;
        }
    }
    let any_task = |has: fn(&super::Task) -> bool| settings.task.iter().any(has);
    let data = &settings.data;
    let has_sequences =
        data.reading().has_sequences() || settings.transfer.iter().any(|set| set.reading(data).has_sequences());
    let no_classes = "a tree has no classes";
    let no_direction = "a tree lies along no one direction";
    let unsuited = [
        (
            "task.type",
            any_task(|task| task.type_column.is_some()),
            "random heads make no tree; a baseline of the words' `categories` shows what the words alone give",
        ),
        ("task.balance", any_task(|task| task.balance), no_classes),
        ("task.positive", any_task(|task| task.positive.is_some()), no_classes),
        (
            "data.sequence, offsets or pool",
            has_sequences,
            "a row must be one word, and the task's `sentence` joins them",
        ),
        ("data.pairs", data.pairs.is_some(), "a row must be one word, and the probe makes the pairs"),
        (
            "controls.permute",
            !matches!(settings.controls.permute, Permute::Auto | Permute::Within),
            "words are shuffled within their sentences",
        ),
        ("transfer.twins", settings.transfer.iter().any(|set| set.twins.is_some()), no_classes),
        ("mdl", settings.mdl.is_some(), no_classes),
        ("conditional", settings.conditional.is_some(), no_classes),
        ("episodes", settings.episodes.is_some(), no_classes),
        ("monitor", settings.monitor.is_some(), no_classes),
        ("directions", settings.directions.is_some(), no_direction),
        ("erasure", settings.erasure.is_some(), no_direction),
    ];
    unsuited
        .into_iter()
        .try_for_each(|(key, is_set, reason)| require(!is_set, key, format!("does not apply to trees: {reason}")))
}
