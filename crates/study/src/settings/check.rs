//! The one check that settings pass, whether they come from a file, from flags or from Python.

use data::{Reading, Shares, suggestion};

use super::keys::criteria;
use super::ranges;
use super::rules::{InvalidKey, distinct, each_in, no_repeats, require};
use super::{Baseline, Conditions, Draw, Monitor, ProbeSpec, Settings, SplitSource, TargetKind, TestMode};

/// Checks every key, and fills in the defaults.
pub(super) fn check(settings: &mut Settings) -> Result<(), InvalidKey> {
    if settings.probe.is_empty() {
        settings.probe = settings.default_probes();
    }
    settings.controls.permutations = Some(settings.controls.permutations());
    // The figures of twins are among those of the directions.
    if settings.transfer.iter().any(|set| set.twins.is_some()) {
        settings.directions.get_or_insert_default();
    }
    let is_unicode = settings.paths().all(|path| path.to_str().is_some());
    require(is_unicode, "data", "paths must be valid Unicode")
        .and_then(|()| settings.probe.iter_mut().try_for_each(complete_probe))
        .and_then(|()| super::pairs::complete(settings))
        .and_then(|()| {
            [
                super::trees::check_trees,
                check_data,
                check_tasks,
                super::outputs::check,
                check_statistics,
                check_effort,
                check_protocol,
                check_geometry,
                check_comparisons,
                check_sequences,
                check_monitor,
                check_knn,
            ]
            .iter()
            .try_for_each(|check| check(settings))
        })
}

fn complete_probe(probe: &mut ProbeSpec) -> Result<(), InvalidKey> {
    probe.complete().map_err(|(key, cause)| (format!("{key} of probe {:?}", probe.name), cause))
}

fn check_reading(section: &str, reading: &Reading) -> Result<(), InvalidKey> {
    reading.check().map_err(|(key, cause)| (format!("{section}.{key}"), cause.into()))
}

fn check_data(settings: &Settings) -> Result<(), InvalidKey> {
    check_reading("data", &settings.data.reading())?;
    require(
        settings.data.id.is_some() || settings.data.ids.is_none(),
        "data.ids",
        "needs `id`, the column to join on",
    )?;
    check_selection("data", &settings.data.layers, &settings.data.conditions)?;
    for (name, parts) in &settings.data.join {
        let key = format!("data.join.{name}");
        require(parts.len() > 1 && !name.is_empty(), &key, "must have a name, and list at least two layers")?;
        no_repeats(&key, parts)?;
        require(
            parts.iter().all(|part| !settings.data.join.contains_key(part)),
            &key,
            "lists a joined layer; list its parts",
        )?;
    }
    match settings.data.split {
        SplitSource::Column(_) => Ok(()),
        SplitSource::Drawn(draw) => check_draw(settings, draw),
        SplitSource::Repeated { each, repeats } => {
            check_draw(settings, each)?;
            let folds = if let Draw::Folds { folds } = each { folds } else { 1 };
            each_in("data.split.repeats", &[repeats], *ranges::SPLITS.start()..=ranges::SPLITS.end() / folds)
        }
    }
}

fn check_draw(settings: &Settings, draw: Draw) -> Result<(), InvalidKey> {
    match draw {
        Draw::Shares(Shares { train, val, test }) => {
            let may_skip_test = settings.evaluate.test == TestMode::None && test == 0.0;
            let is_valid =
                train > 0.0 && val > 0.0 && (test > 0.0 || may_skip_test) && (train + val + test - 1.0).abs() < 1e-6;
            require(
                is_valid,
                "data.split",
                format!("the shares must be above 0 and sum to 1, but are {train}, {val} and {test}"),
            )
        }
        Draw::Folds { folds } => each_in("data.split.folds", &[folds], ranges::FOLDS),
    }
}

fn check_selection(section: &str, layers: &Option<Vec<String>>, conditions: &Conditions) -> Result<(), InvalidKey> {
    if let Some(layers) = layers {
        require(!layers.is_empty(), &format!("{section}.layers"), "is empty; leave it out to take every layer")?;
        no_repeats(&format!("{section}.layers"), layers)?;
    }
    let key = format!("{section}.where");
    conditions
        .iter()
        .try_for_each(|(column, cells)| require(!cells.0.is_empty(), &key, format!("lists no value for {column:?}")))
}

fn check_tasks(settings: &Settings) -> Result<(), InvalidKey> {
    require(!settings.task.is_empty(), "task", "a study needs at least one [[task]]")?;
    for task in &settings.task {
        require(!task.label.is_empty(), "task.label", "lists no column")?;
        no_repeats("task.label", &task.label)?;
        for (key, is_set) in [("task.balance", task.balance), ("task.positive", task.positive.is_some())] {
            require(!(is_set && task.target == TargetKind::Values), key, "applies to classes, not to values")?;
        }
    }
    distinct("probe", settings.probe.iter().map(|probe| &probe.name))
}

fn check_statistics(settings: &Settings) -> Result<(), InvalidKey> {
    let Settings { controls, evaluate, output, .. } = settings;
    for (key, count, most) in [
        ("controls.tasks", controls.tasks, *ranges::CONTROLS.end()),
        ("controls.permutations", controls.permutations(), *ranges::CONTROLS.end()),
        ("evaluate.bootstrap", evaluate.bootstrap, *ranges::REPLICATES.end()),
    ] {
        require(count <= most, key, format!("must be at most {most}, but is {count}"))?;
    }
    let least = *ranges::REPLICATES.start();
    let cause = format!("must be 0 for no intervals, or at least {least}, but is {}", evaluate.bootstrap);
    require(!(1..least).contains(&evaluate.bootstrap), "evaluate.bootstrap", cause)?;
    let has_held_out = evaluate.test != TestMode::None || !settings.transfer.is_empty();
    require(
        has_held_out || !output.predictions,
        "output.predictions",
        "are of test rows, and evaluate.test is \"none\"",
    )?;
    let select = &evaluate.select;
    let known = criteria();
    require(
        known.contains(&select.as_str()),
        "evaluate.select",
        format!("unknown value {select:?}; {}", suggestion(select, &known)),
    )
}

fn check_effort(settings: &Settings) -> Result<(), InvalidKey> {
    if let Some(curves) = &settings.curves {
        curves.sizes.iter().try_for_each(|sizes| each_in("curves.sizes", sizes, ranges::SUBSET_ROWS))?;
        each_in("curves.repeats", &[curves.repeats], ranges::REPEATS)?;
    }
    if let Some(mdl) = &settings.mdl {
        each_in("mdl.fractions", &mdl.fractions, ranges::FRACTION)?;
        let has_classes = settings.task.iter().any(|task| task.target == TargetKind::Classes);
        require(has_classes, "mdl", "code length is defined for classes, and every task has values or is multilabel")?;
    }
    Ok(())
}

fn check_protocol(settings: &Settings) -> Result<(), InvalidKey> {
    if settings.data.normalize.is_some() {
        let cause = "takes the place of standardising; leave out `standardize`";
        require(settings.data.standardize != Some(true), "data.normalize", cause)?;
        let cause = "makes erasers of a model's own states, which do not have length 1; leave out `normalize`";
        require(settings.erasure.is_none(), "erasure", cause)?;
    }
    if let Some(monitor) = settings.monitor.as_ref().filter(|_| settings.evaluate.final_fit) {
        let cause = "is needed with final_fit, which fits the validation rows that would else give the threshold";
        require(monitor.benign.is_some(), "monitor.benign", cause)?;
    }
    let Some(episodes) = &settings.episodes else { return Ok(()) };
    each_in("episodes.shots", &episodes.shots, ranges::SUBSET_ROWS)?;
    each_in("episodes.repeats", &[episodes.repeats], ranges::REPEATS)?;
    let has_classes = settings.task.iter().any(|task| task.target == TargetKind::Classes);
    require(has_classes, "episodes", "draw rows of each class, and no task has one class for each row")?;
    let is_tested = settings.evaluate.test != TestMode::None;
    require(is_tested, "episodes", "are scored on test rows, and evaluate.test is \"none\"")
}

fn check_geometry(settings: &Settings) -> Result<(), InvalidKey> {
    let methods = |key: &str, names: Vec<&str>| {
        require(!names.is_empty(), key, "is empty; leave it out to take every method")?;
        no_repeats(key, &names.into_iter().map(String::from).collect::<Vec<_>>())
    };
    if let Some(directions) = &settings.directions {
        methods("directions.methods", directions.methods.iter().map(|method| method.name()).collect())?;
        no_repeats("directions.by", &directions.by).and(no_repeats("directions.confounds", &directions.confounds))?;
        each_in("directions.resamples", &[directions.resamples], ranges::RESAMPLES)?;
    }
    if let Some(erasure) = &settings.erasure {
        methods("erasure.methods", erasure.methods.iter().map(|method| method.name()).collect())?;
        no_repeats("erasure.keep", &erasure.keep).and(no_repeats("erasure.confounds", &erasure.confounds))?;
        each_in("erasure.repeats", &[erasure.repeats], ranges::REPEATS)?;
    }
    Ok(())
}

fn check_comparisons(settings: &Settings) -> Result<(), InvalidKey> {
    if settings.conditional.is_some() {
        let has_classes =
            settings.task.iter().any(|task| matches!(task.target, TargetKind::Classes | TargetKind::Multilabel));
        require(has_classes, "conditional", "bits are defined for classes, and every task has values")?;
        require(
            settings.evaluate.test != TestMode::None,
            "conditional",
            "is measured on test rows, and evaluate.test is \"none\"",
        )?;
        let reads_vectors = settings.probe.iter().any(|probe| !probe.kind.reads_tokens());
        require(reads_vectors, "conditional", "needs a probe that reads one vector, such as a linear one")?;
    }
    distinct("baseline", settings.baseline.iter().map(|baseline| &baseline.name))?;
    for baseline in &settings.baseline {
        let Baseline { name, numbers, categories, words, activations, random_subspace, layers, axes, pool, mask, bits } =
            baseline;
        let key = |key: &str| format!("{key} of baseline {name:?}");
        let kinds = [
            numbers.is_some(),
            categories.is_some(),
            words.is_some(),
            activations.is_some(),
            random_subspace.is_some(),
        ];
        let cause = "must have exactly one of numbers, categories, words, activations and random_subspace";
        require(kinds.iter().filter(|&&is_given| is_given).count() == 1, &format!("baseline {name:?}"), cause)?;
        for (kind, columns) in [("numbers", numbers), ("categories", categories)] {
            require(columns.as_ref().is_none_or(|columns| !columns.is_empty()), &key(kind), "lists no column")?;
        }
        random_subspace.iter().try_for_each(|sizes| each_in(&key("random_subspace"), sizes, ranges::UNITS))?;
        let has_layers = activations.is_some() || random_subspace.is_some();
        require(has_layers || layers.is_none(), &key("layers"), "applies to activations and random_subspace")?;
        let has_reading = axes.is_some() || pool.is_some() || mask.is_some() || bits.is_some();
        require(activations.is_some() || !has_reading, &key("axes, pool, mask and bits"), "apply to activations")?;
        check_reading("baseline", &baseline.reading(&settings.data))?;
        check_selection("baseline", layers, &Conditions::new())?;
    }
    distinct("transfer", settings.transfer.iter().map(|set| &set.name))?;
    for set in &settings.transfer {
        require(!["", "test"].contains(&set.name.as_str()), "transfer.name", "must be neither empty nor \"test\"")?;
        let cause = "are scored in every layer, which evaluate.test = \"selected\" rules out";
        require(set.twins.is_none() || settings.evaluate.test != TestMode::Selected, "transfer.twins", cause)?;
        check_reading("transfer", &set.reading(&settings.data))?;
        check_selection("transfer", &set.layers, &set.conditions)?;
    }
    Ok(())
}

fn check_sequences(settings: &Settings) -> Result<(), InvalidKey> {
    let data = &settings.data;
    let has_use = data.text == data.group || settings.has_trees() || data.reading().sequence_column().is_some();
    let is_read = |baseline: &Baseline| {
        baseline
            .words
            .iter()
            .chain(baseline.categories.as_deref().unwrap_or_default())
            .any(|column| Some(column) == data.text.as_ref())
    };
    let cause = "needs `sequence`, or must be the column of `group` or of a baseline";
    require(data.text.is_none() || has_use || settings.baseline.iter().any(is_read), "data.text", cause)?;
    let Some(probe) = settings.probe.iter().find(|probe| probe.kind.reads_tokens()) else { return Ok(()) };
    let transfers = settings.transfer.iter().map(|set| (format!("transfer {:?}", set.name), set.reading(data)));
    for (section, reading) in [("data".into(), data.reading())].into_iter().chain(transfers) {
        let cause = format!(
            "has no sequences, and probe {:?} reads every token of one; name a `sequence` column, an `offsets` tensor, \
             or a \"token\" axis with a `pool` other than \"none\"",
            probe.name
        );
        require(reading.has_sequences(), &section, cause)?;
    }
    Ok(())
}

fn check_knn(settings: &Settings) -> Result<(), InvalidKey> {
    if !settings.has_knn() {
        return Ok(());
    }
    let cause =
        "counts bits, and a knn probe would spend endless ones on a class without votes; give it a study of its own";
    require(settings.mdl.is_none(), "mdl", cause)?;
    require(settings.conditional.is_none(), "conditional", cause)?;
    let cause = "does not apply to a knn probe, which reads rows without centring them";
    require(settings.transfer.iter().all(|set| !set.recenter), "transfer.recenter", cause)
}

fn check_monitor(settings: &Settings) -> Result<(), InvalidKey> {
    let Some(Monitor { false_positive_rate: rate, benign, .. }) = &settings.monitor else { return Ok(()) };
    let cause = format!("must be above 0 and below 1, but is {rate}");
    require(*rate > 0.0 && *rate < 1.0, "monitor.false_positive_rate", cause)?;
    let sets: Vec<&String> = settings.transfer.iter().map(|set| &set.name).collect();
    benign.iter().try_for_each(|name| {
        let hint = if sets.is_empty() { "add one".into() } else { suggestion(name, &sets) };
        require(sets.contains(&name), "monitor.benign", format!("there is no [[transfer]] set {name:?}; {hint}"))
    })
}
