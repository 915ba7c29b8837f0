//! From a results folder to one self-contained HTML page.

mod chart;
mod numbers;
mod results;
mod section;

use std::path::Path;

use minijinja::{Environment, UndefinedBehavior, context};

pub use numbers::p_value;
pub use results::{FORMAT_VERSION, ReportError};
use results::{Manifest, read_summary};
use section::Section;

/// The page for the results in `folder`.
pub fn render(folder: &Path) -> Result<String, ReportError> {
    let manifest = Manifest::read(folder)?;
    let rows = read_summary(folder)?;
    let blocks = rows.chunk_by(|a, b| (&a.task, &a.probe) == (&b.task, &b.probe));
    let sections: Vec<Section> = blocks.map(Section::new).collect();

    // Templates named `.html` escape every value, so names from users' files stay text.
    let mut templates = Environment::new();
    templates.set_undefined_behavior(UndefinedBehavior::Strict);
    templates.set_trim_blocks(true);
    templates.set_lstrip_blocks(true);
    templates.add_filter("percent", |share: Option<f64>| share.map_or("–".into(), numbers::percent));
    templates.add_filter("points", |share: Option<f64>| share.map_or("–".into(), numbers::points));
    templates.add_filter("p", |p: Option<f64>| p.map_or("–".into(), p_value));
    templates.add_template("page.html", include_str!("../templates/page.html"))?;
    templates.add_template("chart.html", include_str!("../templates/chart.html"))?;
    templates.add_template("style.css", include_str!("../templates/style.css"))?;
    Ok(templates.get_template("page.html")?.render(context! { run => manifest, sections })?)
}
