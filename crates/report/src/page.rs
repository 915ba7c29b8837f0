//! Putting the sections through the templates.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};

use minijinja::{Environment, UndefinedBehavior, context};
use results::files::{AUDIT, REPORT};
use results::manifest::ByPart;
use results::{
    Contents, Digests, Error, FORMAT_VERSION, FolderLock, ReadError, Results, refuse_foreign_report, write_whole,
};
use serde::Serialize;

use crate::audit::{self, Audit, MethodRow};
use crate::numbers::counted;
use crate::overview::Overview;
use crate::packing::packed;
use crate::paths::without_folders;
use crate::section::TaskSection;
use crate::study::StudyFacts;
use crate::{paragraph, similarity};

/// With more tasks than this, an overview stands for the verdicts and each task folds away.
const MOST_OPEN_TASKS: usize = 6;
/// With more tasks than this, each is compressed until a reader opens it.
const MOST_UNPACKED_TASKS: usize = 32;
/// With more rows than this in the summary, such a task has only its verdict, its first figure and its audit.
const MOST_ROWS_IN_FULL: usize = 10_000;

macro_rules! templates {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../templates/", $name)))),*] };
}

const TEMPLATES: &[(&str, &str)] = templates![
    "monitor.html",
    "trees.html",
    "page.html",
    "parts.html",
    "verdict.html",
    "audit.html",
    "task.html",
    "run.html",
    "chart.html",
    "heat_map.html",
    "overview.html",
    "folded.html",
    "style.css",
    "print.css",
    "download.js",
    "links.js",
    "overview.js"
];

/// What is made of a results folder.
pub struct Report {
    /// The page, in HTML.
    pub page: String,
    /// The audit, in JSON, unless the folder has no study.
    pub audit: Option<String>,
}

#[derive(Serialize)]
struct AuditFile<'a> {
    made_by: &'static str,
    format_version: u32,
    audits: Vec<&'a Audit<'a>>,
    methods: Vec<MethodRow>,
    paragraph: String,
}

/// What the page says of the run itself.
#[derive(Serialize)]
struct RunSection<'a> {
    /// What was probed: the model, or else the file of activations. Arrays in memory have no name.
    subject: Option<&'a str>,
    /// The name of the browser's tab.
    tab: String,
    activations: String,
    labels: String,
    group: Option<&'a str>,
    rows: &'a ByPart<usize>,
    folds: usize,
    repeats: Option<usize>,
    probes: usize,
    timings: &'a BTreeMap<String, f64>,
    backend: &'a str,
    kernels: &'a str,
    device: &'a str,
    /// These warnings can reverse the reading, and the gravest comes first.
    grave_warnings: Vec<String>,
    other_warnings: Vec<String>,
}

/// One of many tasks.
#[derive(Serialize)]
struct Folded<'a> {
    number: usize,
    name: &'a str,
    /// Its section as HTML, which may be packed.
    content: String,
}

impl<'a> RunSection<'a> {
    fn new(Results { manifest, warnings, .. }: &'a Results) -> Self {
        let (mut grave, others): (Vec<_>, Vec<_>) = warnings.iter().partition(|warning| warning.kind.is_grave());
        grave.sort_by_key(|warning| warning.kind);
        let file = Path::new(&manifest.study.data.activations).file_name().and_then(|name| name.to_str());
        let shared = |text: &str| without_folders(text, &manifest.study);
        let subject = manifest.model().or(file.filter(|name| !name.starts_with('<')));
        let tasks: Vec<&str> = manifest.tasks.keys().map(String::as_str).collect();
        let tasks = if tasks.len() > 2 { counted(tasks.len(), "task") } else { tasks.join(" and ") };
        let place = subject.map_or(String::new(), |subject| format!(" in {subject}"));
        // Two studies of one task and model differ in their fingerprints.
        let tab = format!("{tasks}{place} · burnprobe {:.6}", manifest.fingerprint);
        Self {
            subject,
            tab,
            activations: shared(&manifest.study.data.activations),
            labels: shared(&manifest.study.data.labels),
            group: manifest.group(),
            rows: &manifest.rows,
            folds: manifest.folds,
            repeats: manifest.repeats,
            probes: manifest.probes,
            timings: &manifest.timings,
            backend: &manifest.backend,
            kernels: &manifest.kernels,
            device: &manifest.overall.device,
            grave_warnings: grave.iter().map(|warning| shared(&warning.message)).collect(),
            other_warnings: others.iter().map(|warning| shared(&warning.message)).collect(),
        }
    }
}

/// Makes `report.html` and `audit.json` from the results in `folder`, and returns the path of the first.
pub fn write(folder: &Path) -> Result<PathBuf, Error> {
    let Report { page, audit } = render(&Contents::read(folder)?)?;
    refuse_foreign_report(folder)?;
    if let Some(audit) = audit {
        write_whole(&folder.join(AUDIT), |out| out.write_all(audit.as_bytes()))?;
    }
    write_whole(&folder.join(REPORT), |out| out.write_all(page.as_bytes()))?;
    Digests::record(folder, &[AUDIT, REPORT])?;
    Ok(folder.join(REPORT))
}

/// Writes the report that a run left due, if it left one, and then lets go of the folder.
pub fn write_if_due(due: Option<FolderLock>) -> Result<(), Error> {
    due.map_or(Ok(()), |lock| write(&lock.folder).map(drop))
}

/// The report of some results.
pub fn render(contents: &Contents) -> Result<Report, ReadError> {
    fill_templates(contents).map_err(|cause| ReadError::NoReport(cause.to_string()))
}

fn fill_templates(contents: &Contents) -> Result<Report, minijinja::Error> {
    let similarity = similarity::sections(&contents.similarity);
    let results = &contents.study;
    let by_task = results.iter().flat_map(|results| {
        let tasks = results.summary.chunk_by(|a, b| a.task == b.task);
        tasks.enumerate().map(move |(number, rows)| TaskSection::new(results, number, rows))
    });
    let tasks: Vec<_> = by_task.collect();
    let audit = results.as_ref().map(|results| AuditFile {
        made_by: "burnprobe",
        format_version: FORMAT_VERSION,
        audits: tasks.iter().flat_map(TaskSection::audits).collect(),
        methods: audit::methods(results, !similarity.is_empty()),
        paragraph: paragraph::methods(results),
    });

    // Templates named `.html` escape every value, so names from users' files stay text.
    let mut templates = Environment::new();
    templates.set_undefined_behavior(UndefinedBehavior::Strict);
    templates.set_trim_blocks(true);
    templates.set_lstrip_blocks(true);
    TEMPLATES.iter().try_for_each(|(name, source)| templates.add_template(name, source))?;
    let run = results.as_ref().map(RunSection::new);
    let (methods, paragraph) = audit.as_ref().map(|audit| (&audit.methods, &audit.paragraph)).unzip();
    let is_long = tasks.len() > MOST_OPEN_TASKS;
    let is_packed = tasks.len() > MOST_UNPACKED_TASKS;
    let is_brief = is_packed && results.as_ref().is_some_and(|results| results.summary.len() > MOST_ROWS_IN_FULL);
    let overview = results.as_ref().filter(|_| is_long).and_then(|results| Overview::new(results, &tasks));
    let has_groups = run.as_ref().is_some_and(|run| run.group.is_some());
    let mut folded = Vec::new();
    for task in tasks.iter().filter(|_| is_long) {
        let html = templates.get_template("folded.html")?.render(context! { task, has_groups, is_brief })?;
        folded.push(Folded {
            number: task.number,
            name: task.name,
            content: if is_packed { packed(&html) } else { html },
        });
    }
    let open_tasks = if is_long { &[] } else { &tasks[..] };
    let context =
        context! { run, tasks => open_tasks, overview, folded, is_packed, has_groups, methods, paragraph, similarity };
    Ok(Report {
        page: templates.get_template("page.html")?.render(context)?,
        audit: audit.and_then(|audit| serde_json::to_string_pretty(&audit).ok()).map(|text| text + "\n"),
    })
}
