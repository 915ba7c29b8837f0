//! From a study to its plan.

use std::sync::OnceLock;

use data::{Categories, suggestion};

use super::copies::{Copies, row_set};
use super::edition::{in_edition, open_activations};
use super::groups::{Kinship, Texts, group_names, sharing_of};
use super::input::StudyLayers;
use super::label_table::read_table;
use super::output_array::{Examples, labels_digest};
use super::read_transfer::{Seen, read_transfer};
use super::replies::Replies;
use super::unread_texts::unread_texts;
use super::{Grids, Plan, Sources, Stored, covariates, fold, group_texts, input, task, tokens};
use crate::making::Making;
use crate::settings::Conditional;
use crate::{Error, Study};

/// Reads and checks every input.
pub(crate) fn build(study: &Study) -> Result<(Plan, Sources), Error> {
    let (settings, data) = (&study.settings, &study.settings.data);
    let file = open_activations(study, &data.activations)?;
    let mut selection = file.layers(&in_edition(study, data.reading()), data.wanted_layers().as_deref())?;
    if let Some(layer) = selection.layers.iter().find(|layer| data.join.contains_key(&layer.name) && !layer.is_joined())
    {
        return Err(study.error(
            "data.join",
            format!("the activations have a layer {:?} already; choose another name", layer.name),
        ));
    }
    if let Some(layer) = selection.layers.iter().find(|layer| layer.is_sparse() && settings.has_geometry()) {
        let cause =
            format!("need a covariance of all features, so they do not apply to the sparse layer {:?}", layer.name);
        return Err(study.error("directions and erasure", cause));
    }
    let (table, id) = read_table(study, data, &file, &mut selection)?;
    let input_rows = selection.layers[0].shape[0];
    let mut notices = [table.notices.clone(), selection.notices].concat();

    super::trees::require_whole_sentences(study, &table)?;
    let examples = Examples { table: &table, layer: &selection.layers[0], id: id.as_deref() };
    let drafts = task::read(study, examples, &mut notices)?;
    let arrays = || drafts.iter().filter_map(|draft| draft.array.as_ref());
    if arrays().any(|array| array.is_among(&selection.layers)) {
        return Err(study.error("task.outputs", "are one of the layers too; name the layers to probe with `layers`"));
    }
    let labels_digest = labels_digest(&table, arrays().map(|array| &array.digest));
    let copies = Copies::find(row_set(&selection.layers, table.input_rows()), settings)?;
    let extracted = if data.group.is_none() { Texts::read(study, &table, &file, &selection.layers[0])? } else { None };
    let sharing = sharing_of(study, &table, &file, &selection.layers)?;
    let kinship = Kinship { texts: extracted.as_ref(), id: id.as_deref(), copies: &copies, sharing: sharing.as_ref() };
    let groups = match &data.group {
        Some(column) => Categories::groups(table.column(column)?)?,
        None => kinship.groups_within_split(study, &table)?,
    };
    if let Some(pairs) = selection.layers[0].pairs() {
        super::sharing::require_rows_kept_together(study, &table, pairs, &groups)?;
    }
    let class_labels: Vec<_> = drafts.iter().map(task::Draft::class_labels).collect();
    let (folds, has_drawn_validation) = fold::plan(study, &table, &groups, &class_labels, &mut notices)?;
    let tasks = task::complete(study, drafts, &task::Shared { table: &table, groups: &groups, folds: &folds })?;
    let covariates = covariates::read(study, &table, &folds[0])?;
    let layers = Stored::verify(selection.layers, table.input_rows(), settings)?;
    let texts = tokens::texts(data, &table, if settings.reads_tokens() { &folds[0].test } else { &[] })?;
    if settings.monitor.is_some() && tasks.iter().all(|task| task.positive().is_none()) {
        return Err(study.error("monitor", "a threshold needs a task of two classes, and the study has none"));
    }
    let study_layers = StudyLayers { file: &file, layers: &layers, ids: selection.ids.as_deref() };
    let (inputs, origins) = input::plan(study, &table, study_layers, &mut notices)?.into_iter().unzip();

    let extraction = file.extraction();
    let making = Making { extraction: extraction.as_ref(), reading: &data.reading() };
    notices.extend(unread_texts(making, &table));
    let replies = Replies::read(study, &table, making, || Texts::read(study, &table, &file, &layers[0].entry), true)?;
    let mut plan = Plan {
        settings: settings.clone(),
        inputs,
        rows: table.input_rows().to_vec(),
        input_rows,
        lengths: layers[0].lengths(table.input_rows(), settings),
        replies,
        labels_digest,
        text_columns: table
            .columns()
            .filter(|column| column.is_typed_text())
            .map(|column| column.name().into())
            .collect(),
        extraction,
        group_names: group_names(&table, data.group.as_deref(), &groups)?,
        grouped_by: kinship.text_column(&groups),
        repeated_test_rows: match &sharing {
            Some(sharing) => sharing.among_test_pairs(&folds, settings.evaluate.final_fit),
            None if settings.has_trees() => {
                copies.of_whole(&table.sentences()).among_test_rows(&folds, settings.evaluate.final_fit)
            }
            None => copies.among_test_rows(&folds, settings.evaluate.final_fit),
        },
        groups,
        folds,
        has_drawn_validation: Some(has_drawn_validation),
        tasks,
        grids: settings.probe.iter().map(Grids::of).collect(),
        edition: study.edition,
        transfers: Vec::new(),
        notices,
        in_memory: study.in_memory.clone(),
    };
    if settings.has_geometry() {
        // Directions and erasers are saved as TASK/LAYER/METHOD, and both names may hold a slash.
        let names =
            plan.tasks.iter().flat_map(|task| plan.layers().map(|input| format!("{}/{}", task.name, input.name)));
        study.require_distinct("task", &names.collect::<Vec<_>>())?;
    }
    if let Some(Conditional { given }) = settings.conditional.as_ref().filter(|_| plan.given().is_none()) {
        let known: Vec<_> = plan
            .inputs
            .iter()
            .map(|input| input.baseline.as_ref().map_or(&input.name, |baseline| &baseline.name))
            .collect();
        return Err(study.error(
            "conditional.given",
            format!("the study has no layer or baseline {given:?}; {}", suggestion(given, &known)),
        ));
    }
    let scalings = plan.layers().map(|_| OnceLock::new()).collect();
    let seen = Seen::of(&plan, &layers, extracted.as_ref());
    drop(table);
    let mut sources = Sources { inputs: origins, transfers: Vec::new(), covariates, texts, scalings };
    for set in &settings.transfer {
        let (transfer, layers, notices) = read_transfer(study, set, &plan, &seen)?;
        plan.transfers.push(transfer);
        plan.notices.extend(notices);
        sources.transfers.push(layers);
    }
    super::neighbours::settle_k(study, &mut plan)?;
    super::episodes::check(study, &plan)?;
    super::extremes::check(&plan, &sources, false)?;
    group_texts::withhold(&mut plan);
    Ok((plan, sources))
}
