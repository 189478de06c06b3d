//! The report for a terminal or a CI log.

use std::io::{Result, Write};

use indexmap::IndexSet;
use tabled::builder::Builder;
use tabled::settings::peaker::Priority;
use tabled::settings::{Style, Width};

use super::wording::{
    counted, details, is_of_bundled_engines, notes, one_line, some_of, source_of_limits, summary,
};
use super::{Cell, Grouping, Overview, Report, Sides, Status, clips, evidence, findings, rows};

/// What a log gets, which has no width of its own.
pub const USUAL_WIDTH: usize = 100;
/// Of each verdict, so that errors never crowd out values that differ.
const MOST_FINDINGS: usize = 8;
const MOST_CLIPS: usize = 20;
const MOST_CHANGES: usize = 40;
/// What a brief table gives up to fit, in this order. The findings have it all.
const SPARE_COLUMNS: [&str; 4] = ["rule", "backends", "limit", "where"];

#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub grouping: Grouping,
    /// Whether every row and every failing cell is shown.
    pub is_full: bool,
    pub width: usize,
}

impl From<Grouping> for Layout {
    fn from(grouping: Grouping) -> Self {
        Self { grouping, is_full: false, width: USUAL_WIDTH }
    }
}

pub fn write(out: &mut dyn Write, report: &Report, layout: impl Into<Layout>) -> Result<()> {
    let layout = layout.into();
    let prose = |lines: Vec<String>| lines.iter().flat_map(|it| wrapped(it, layout)).collect();
    let warnings = report.about.warnings.iter().map(|warning| format!("WARNING: {warning}"));
    let mut parts = vec![prose(sides(report)), features(report, layout), of_clips(report, layout)];
    parts.push(prose(notes(report)));
    parts.extend(report.overviews().iter().map(|it| overview(it, layout)));
    parts.extend(failures(report, layout));
    parts.push(
        [prose(warnings.chain(evidence::in_one_line(report)).collect()), vec![summary(report)]]
            .concat(),
    );
    parts.retain(|lines| !lines.is_empty());
    let parts: Vec<_> = parts.iter().map(|lines| lines.join("\n")).collect();
    writeln!(out, "{}", parts.join("\n\n"))
}

fn sides(report: &Report) -> Vec<String> {
    let is_of_a_pair = |it: &&Cell| matches!(it.id.sides, Sides::Pair(_));
    let ran = report.cells.iter().filter(|it| it.status() != Status::Skip).filter(is_of_a_pair);
    let pairs: IndexSet<_> = ran.map(|cell| cell.id.sides.to_string()).collect();
    let pairs =
        (!pairs.is_empty()).then(|| format!("Compared {}.", some_of(&Vec::from_iter(pairs))));
    let pairs = pairs.into_iter().chain(source_of_limits(report)).reduce(|a, b| format!("{a} {b}"));
    // The evidence of a pass names them.
    let devices = report.about.backends.iter().filter(|_| !report.passed);
    let devices =
        devices.filter_map(|it| Some(format!("{} ran on {}", it.name, it.device.as_ref()?)));
    pairs.into_iter().chain(devices).collect()
}

fn overview(Overview { title, rows }: &Overview, layout: Layout) -> Vec<String> {
    let shown = if layout.is_full { rows.len() } else { rows.len().min(MOST_CHANGES + 1) };
    let rest =
        (shown < rows.len()).then(|| format!("and {} more; --full shows all", rows.len() - shown));
    [format!("{title}:")]
        .into_iter()
        .chain(drawn(&rows[..shown], layout.width))
        .chain(rest)
        .collect()
}

fn features(report: &Report, layout: Layout) -> Vec<String> {
    if report.cells.is_empty() {
        return Vec::new();
    } else if layout.is_full {
        return drawn(&rows::rows(report, layout.grouping), layout.width);
    }
    let (mut rows, left_out) = rows::brief(report, layout.grouping);
    // A row that is judged as a whole has little use for one value's ULP.
    let ulp = rows[0].iter().any(|title| title == "measured").then_some("max ULP");
    // A column that says one thing throughout becomes a line below.
    let mut shared = Vec::new();
    for spare in ulp.into_iter().chain(SPARE_COLUMNS) {
        let column = rows[0].iter().position(|title| title == spare);
        if let Some(column) = column.filter(|_| table(&rows).total_width() > layout.width) {
            let texts = rows.iter_mut().map(|row| row.remove(column)).skip(1);
            let texts: IndexSet<_> = texts.filter(|text| !text.is_empty()).collect();
            if texts.len() == 1 && ["limit", "rule"].contains(&spare) {
                shared.insert(0, format!("{spare}: {}", texts[0]));
            }
        }
    }
    let shared = (!shared.is_empty()).then(|| shared.join("; "));
    let shared = shared.iter().flat_map(|line| wrapped(line, layout));
    drawn(&rows, layout.width).into_iter().chain(more(left_out, "row")).chain(shared).collect()
}

fn of_clips(report: &Report, layout: Layout) -> Vec<String> {
    // The bundled clips are nobody's concern while they agree.
    let is_worth_it = layout.is_full || !is_of_bundled_engines(report) || !report.passed;
    let mut rows = rows::without_empty_columns(clips::rows(report));
    if rows.is_empty() || !is_worth_it {
        return Vec::new();
    }
    let all = rows.len();
    rows.truncate(if layout.is_full { all } else { MOST_CLIPS + 1 });
    drawn(&rows, layout.width).into_iter().chain(more(all - rows.len(), "clip")).collect()
}

fn failures(report: &Report, layout: Layout) -> Vec<Vec<String>> {
    if layout.is_full {
        return findings::worst_first(report).into_iter().map(|cell| finding(&[cell])).collect();
    }
    let (mut told, mut rest) = (Vec::new(), Vec::new());
    for groups in findings::grouped(report).chunk_by(|a, b| a[0].status() == b[0].status()) {
        let (first, later) = groups.split_at(groups.len().min(MOST_FINDINGS));
        told.extend(first.iter().map(|cells| finding(cells)));
        rest.extend(later.iter().map(|cells| in_one_line(cells[0])));
    }
    let left_out = rest.len().saturating_sub(4 * MOST_FINDINGS);
    rest.truncate(rest.len() - left_out);
    rest.extend(more(left_out, "finding"));
    told.push(rest);
    told
}

/// The first of the cells in full, and the names of the others.
fn finding(cells: &[&Cell]) -> Vec<String> {
    let [first, others @ ..] = cells else { return Vec::new() };
    let place = |cell: &&Cell| {
        let parts = [
            (cell.id.case != first.id.case).then_some(&*cell.id.case),
            cell.id.within.as_deref().filter(|_| cell.id.within != first.id.within),
            (cell.id.feature != first.id.feature).then_some(&*cell.id.feature),
        ];
        Vec::from_iter(parts.into_iter().flatten()).join(" / ")
    };
    let others: Vec<_> = others.iter().map(place).collect();
    let also = (!others.is_empty()).then(|| format!("also in {}", some_of(&others)));
    // The mark keeps an engine's text from starting a line, where CI would obey a command.
    let lines = details(first).into_iter().chain(also).map(|line| format!("  > {line}"));
    let title = format!("{} {}", first.status(), first.id);
    [title].into_iter().chain(lines).map(|line| one_line(&line)).collect()
}

fn in_one_line(cell: &Cell) -> String {
    let first = details(cell).into_iter().next().map(|line| format!(": {line}"));
    one_line(&format!("{} {}{}", cell.status(), cell.id, first.unwrap_or_default()))
}

fn more(count: usize, thing: &str) -> Option<String> {
    let things = counted(count, &format!("more {thing}"));
    (count > 0).then(|| format!("and {things}, none worse; --full shows all"))
}

fn table(rows: &[Vec<String>]) -> tabled::Table {
    let builder: Builder = rows.iter().map(|row| row.iter().map(|text| one_line(text))).collect();
    let mut table = builder.build();
    table.with(Style::psql());
    table
}

fn drawn(rows: &[Vec<String>], width: usize) -> Vec<String> {
    let fit = Width::wrap(width).keep_words(true).priority(Priority::max(true));
    table(rows).with(fit).to_string().lines().map(|line| line.trim_end().into()).collect()
}

/// No line that a break begins can spell a command to a CI runner, and no path is cut.
fn wrapped(text: &str, layout: Layout) -> Vec<String> {
    let glued = one_line(text).replace(" ::", "\u{a0}::");
    let options = textwrap::Options::new(layout.width).subsequent_indent("  ").break_words(false);
    let options = options.word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::wrap(&glued, options).into_iter().map(Into::into).collect()
}
