//! Putting the sections through the templates.

use std::path::Path;

use minijinja::{Environment, UndefinedBehavior, context};
use serde::Serialize;

use crate::audit::{self, Audit, MethodRow};
use crate::section::TaskSection;
use crate::{FORMAT_VERSION, ReportError, Results, paragraph, similarity};

macro_rules! templates {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../templates/", $name)))),*] };
}

const TEMPLATES: [(&str, &str); 10] = templates![
    "page.html",
    "parts.html",
    "verdict.html",
    "audit.html",
    "task.html",
    "run.html",
    "chart.html",
    "heat_map.html",
    "style.css",
    "download.js"
];

/// What is made of a results folder.
pub struct Report {
    /// In HTML.
    pub page: String,
    /// In JSON, unless the folder has no study.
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

/// The report of the results in `folder`.
pub fn render(folder: &Path) -> Result<Report, ReportError> {
    let similarity = similarity::sections(folder)?;
    // A folder that only `compare` wrote has no study.
    let has_study = similarity.is_empty() || folder.join("run.json").exists();
    let results = has_study.then(|| Results::read(folder)).transpose()?;
    let by_task = results.iter().flat_map(|results| {
        let tasks = results.summary.chunk_by(|a, b| a.text("task") == b.text("task"));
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
    TEMPLATES.into_iter().try_for_each(|(name, source)| templates.add_template(name, source))?;
    let run = results.as_ref().map(|results| &results.manifest);
    let (methods, paragraph) = audit.as_ref().map(|audit| (&audit.methods, &audit.paragraph)).unzip();
    let context = context! { run, warnings => run.map(|run| run.warnings()), tasks, methods, paragraph, similarity };
    Ok(Report {
        page: templates.get_template("page.html")?.render(context)?,
        audit: audit.and_then(|audit| serde_json::to_string_pretty(&audit).ok()).map(|text| text + "\n"),
    })
}
