//! The report as one page that needs no network, and reads well without its script.

mod axes;
mod cards;
mod layers;
mod matrix;
mod nodes;
mod pictures;
mod plots;

use std::io::Write;

use anyhow::Result;
use indexmap::IndexMap;
use minijinja::Environment;
use minijinja::value::Serde;
use serde_json::{Value, json};

use self::cards::Cards;
use self::matrix::Matrix;
use super::wording::{self, one_line, plain};
use super::{Cell, Graph, Report, Status, clips, evidence, findings, rows};

/// What stands near the start of every such report.
pub const OPENING: &str = "<title>ulpgate";

/// The page's policy names the script by its SHA-256, and must change with it.
const TEMPLATE: &str = concat!(
    include_str!("plots.html"),
    include_str!("cards.html"),
    include_str!("head.html"),
    "<style>\n",
    include_str!("page.css"),
    "</style>\n",
    include_str!("body.html"),
    "<script>",
    include_str!("page.js"),
    "</script>\n</body>\n</html>\n",
);

pub fn write(out: &mut dyn Write, report: &Report) -> Result<()> {
    let faults = findings::grouped(report);
    let cards = Cards::new(report, &faults);
    let matrix = Matrix::new(report, &cards);
    let has_pattern = |cell: &&&Cell| cell.failure().is_some_and(|it| !it.pattern.is_empty());
    let patterns =
        Vec::from_iter(faults.iter().flatten().filter(has_pattern).map(|it| cards.of(it)));
    let faults: Vec<Vec<_>> =
        faults.iter().map(|cells| cells.iter().map(|cell| cards.of(cell)).collect()).collect();
    let worst = findings::worst_first(report).first().copied();
    let page = json!({
        "passed": report.passed,
        "summary": wording::summary(report),
        "evidence": evidence::in_one_line(report).map(|line| one_line(&line)),
        "worst": worst.and_then(|cell| cards.of(cell)),
        "graph": worst.and_then(|cell| graph_around(report, cell)).map(nodes::of),
        "patterns": patterns,
        "nearest": cards.nearest_to_its_limit().and_then(|cell| cards.of(cell)),
        "devices": devices(report),
        "warnings": lines(&report.about.warnings),
        "limits": wording::source_of_limits(report).map(|line| one_line(&line)),
        "overviews": report.overviews(),
        "matrix": matrix.table(),
        "clips": rows::without_empty_columns(clips::rows(report)),
        "faults": faults,
        "others": matrix.others(),
        "notes": lines(&wording::notes(report)),
        "backends": report.about.backends,
        "origin": format!("ulpgate {} on {}", report.about.ulpgate_version, report.about.platform),
    });
    let mut templates = Environment::new();
    // The name's ending turns escaping on.
    templates.add_template("page.html", TEMPLATE)?;
    let page = templates.get_template("page.html")?.render(Serde(page))?;
    // Escaping leaves control characters alone.
    Ok(out.write_all(plain(page.trim_start()).as_bytes())?)
}

/// That of the run in which a node was wrong.
fn graph_around<'a>(report: &'a Report, node: &Cell) -> Option<&'a Graph> {
    let is_its_run = |cell: &&Cell| {
        (&cell.id.case, &cell.id.within) == (&node.id.case, &node.id.within)
            && cell.running.devices[1] == node.running.devices[1]
    };
    report.failures().filter(is_its_run).find_map(|cell| cell.failure()?.graph.as_ref())
}

fn lines<'a>(texts: impl IntoIterator<Item = &'a String>) -> Vec<String> {
    texts.into_iter().map(|text| one_line(text)).collect()
}

/// Where each backend ran. Recorded outputs have no backends, but may name their devices.
fn devices(report: &Report) -> Vec<Value> {
    let mut places = IndexMap::new();
    for backend in &report.about.backends {
        let place = match (&backend.skipped, &backend.device) {
            (Some(why), _) => format!("skipped: {why}"),
            (None, Some(device)) => device.clone(),
            (None, None) => match &backend.version {
                Some(version) => format!("version {version}, no device reported"),
                None => "no device reported".into(),
            },
        };
        places.entry((&*backend.name, one_line(&place))).or_insert(backend.unconfirmed.is_some());
    }
    let recorded = report.cells.iter().filter(|_| report.about.backends.is_empty());
    for cell in recorded.filter(|cell| cell.status() != Status::Skip) {
        for (name, device) in cell.id.sides.names().into_iter().zip(&cell.running.devices) {
            places.extend(device.as_ref().map(|device| ((name, one_line(device)), false)));
        }
    }
    let entry = |((name, place), is_unconfirmed)| json!({"name": name, "place": place, "is_unconfirmed": is_unconfirmed});
    places.into_iter().map(entry).collect()
}
