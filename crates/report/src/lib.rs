//! From a results folder to one self-contained HTML page.

mod across_probes;
mod axis;
mod chart;
mod depth;
mod effort;
mod evidence;
mod geometry;
mod heat_map;
mod numbers;
mod results;
mod section;
mod similarity;
mod table;

use std::path::Path;

use minijinja::{Environment, UndefinedBehavior, context};
pub use numbers::p_value;
use results::Results;
pub use results::{FORMAT_VERSION, ReportError, SavedTask, check_format, read_manifest};
use section::TaskSection;
pub use section::setting;
pub use table::{Row, TEXT_COLUMNS, read_table};

/// What is made of a results folder.
pub struct Report {
    /// In HTML.
    pub page: String,
    /// In JSON, unless the folder has no study.
    pub audit: Option<String>,
}

/// The report of the results in `folder`.
pub fn render(folder: &Path) -> Result<Report, ReportError> {
    let similarity = similarity::sections(folder)?;
    // A folder that only `compare` wrote has no study.
    let results =
        (similarity.is_empty() || folder.join("run.json").exists()).then(|| Results::read(folder)).transpose()?;
    let by_task = results.iter().flat_map(|results| {
        results
            .summary
            .chunk_by(|a, b| a.text("task") == b.text("task"))
            .map(move |rows| TaskSection::new(results, rows))
    });
    let (tasks, run): (Vec<_>, _) = (by_task.collect(), results.as_ref().map(|results| &results.manifest));

    // Templates named `.html` escape every value, so names from users' files stay text.
    let mut templates = Environment::new();
    templates.set_undefined_behavior(UndefinedBehavior::Strict);
    templates.set_trim_blocks(true);
    templates.set_lstrip_blocks(true);
    templates.add_template("page.html", include_str!("../templates/page.html"))?;
    templates.add_template("chart.html", include_str!("../templates/chart.html"))?;
    templates.add_template("heat_map.html", include_str!("../templates/heat_map.html"))?;
    templates.add_template("style.css", include_str!("../templates/style.css"))?;
    Ok(Report { page: templates.get_template("page.html")?.render(context! { run, tasks, similarity })?, audit: None })
}
