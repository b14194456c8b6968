//! Fills the templates in `assets/`. They escape every value, so a name from an input stays text.

use std::sync::LazyLock;

use lagline_core::printable;
use lagline_diagnosis::text::{duration, percent};
use lagline_diagnosis::text::{headline, outline};
use minijinja::{Environment, HtmlEscape, Value, context};
use serde::Serialize;

use super::Page;

const TEMPLATES: [(&str, &str); 3] = [
    ("base.html", include_str!("assets/base.html")),
    ("report.html", include_str!("assets/report.html")),
    ("comparison.html", include_str!("assets/comparison.html")),
];
const STYLE: &str = concat!(include_str!("assets/uplot/uPlot.min.css"), include_str!("assets/page.css"));
const SCRIPT: &str = concat!(
    "/* uPlot: ",
    include_str!("assets/uplot/LICENSE"),
    "*/\n",
    include_str!("assets/uplot/uPlot.iife.min.js"),
    "(() => {\n'use strict';\n",
    include_str!("assets/drawing.js"),
    include_str!("assets/overview.js"),
    include_str!("assets/focus.js"),
    include_str!("assets/page.js"),
    "})();",
);

static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = Environment::new();
    for (name, source) in TEMPLATES {
        environment.add_template(name, source).expect("the templates are well formed");
    }
    environment.add_filter("prose", prose);
    environment.add_filter("printable", |text: &str| printable(text).into_owned());
    environment.add_filter("percent", percent);
    environment.add_filter("duration", duration);
    environment.add_global("style", Value::from_safe_string(STYLE.into()));
    environment.add_global("script", Value::from_safe_string(SCRIPT.into()));
    environment
});

/// What a server adds to a page.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Live {
    /// The jobs that it can show.
    pub jobs: Vec<String>,
    /// What the page covers, or why it is empty.
    pub remark: String,
}

pub(crate) fn render(template: &str, values: Value) -> String {
    let filled = ENVIRONMENT.get_template(template).and_then(|template| template.render(values));
    filled.expect("the templates take any report")
}

pub(super) fn report(page: &Page, live: Option<&Live>) -> String {
    let jobs = page.jobs.iter().filter_map(|(report, charts)| {
        let summary = report.jobs.first()?;
        Some(context! {
            summary,
            name => summary.job_id().to_string(),
            headline => headline(summary, report.findings.len(), report.suspects.len()),
            outline => outline(summary),
            findings => &report.findings,
            suspects => &report.suspects,
            notes => &report.notes,
            charts,
        })
    });
    render("report.html", context! { jobs => Vec::from_iter(jobs), live })
}

/// A sentence, with what it has in backticks as code.
fn prose(text: &str) -> Value {
    let part = |(index, part): (usize, &str)| match index % 2 {
        0 => HtmlEscape(part).to_string(),
        _ => format!("<code>{}</code>", HtmlEscape(part)),
    };
    Value::from_safe_string(printable(text).split('`').enumerate().map(part).collect())
}
