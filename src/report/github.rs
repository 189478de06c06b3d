//! The report as GitHub Actions shows it: annotations, and the job's summary.

use std::fs::File;
use std::io::{Result, Write};
use std::path::Path;

use super::markdown::shortened;
use super::wording::{counted, details, one_line, plain, some_of, summary};
use super::{Cell, Grouping, Report, findings, markdown, table};
use crate::files::console::without_commands;

/// GitHub shows no more errors than this of a step, and as many warnings.
const MOST_OF_A_KIND: usize = 10;
/// GitHub cuts a message at 4,096 characters. This is in bytes, and leaves room for the title.
const LONGEST_MESSAGE: usize = 3700;
const LONGEST_TITLE: usize = 120;

/// The table, during which the runner obeys no command that a name might spell, then annotations.
pub fn write_log(out: &mut dyn Write, report: &Report, layout: table::Layout) -> Result<()> {
    let mut table = Vec::new();
    table::write(&mut table, report, layout)?;
    out.write_all(without_commands(&String::from_utf8_lossy(&table)).as_bytes())?;

    let warnings = Vec::from_iter(report.about.warnings.iter().cloned());
    let (warnings, rest) = first_and_rest(&warnings);
    for warning in warnings {
        annotate(out, "warning", "ulpgate", &fitted(warning, LONGEST_MESSAGE))?;
    }
    sum_up(out, "warning", "more warning", rest)?;

    let faults = findings::grouped(report);
    let title = |cells: &Vec<&Cell>| format!("{} {}", cells[0].status(), cells[0].id);
    let (shown, rest) = first_and_rest(&faults);
    for cells in shown {
        annotate(out, "error", &title(cells), &finding(cells))?;
    }
    sum_up(out, "error", "more finding", &Vec::from_iter(rest.iter().map(title)))?;
    if !report.passed && faults.is_empty() {
        annotate(out, "error", "ulpgate", &escaped(&summary(report)))?;
    }
    Ok(())
}

/// Those that get an annotation each, and those that share the last.
fn first_and_rest<T>(all: &[T]) -> (&[T], &[T]) {
    all.split_at(if all.len() > MOST_OF_A_KIND { MOST_OF_A_KIND - 1 } else { all.len() })
}

fn sum_up(out: &mut dyn Write, kind: &str, thing: &str, rest: &[String]) -> Result<()> {
    if rest.is_empty() {
        return Ok(());
    }
    let title = counted(rest.len(), thing);
    let message = format!("The job's summary has {title}:\n{}", rest.join("\n"));
    annotate(out, kind, &title, &fitted(&message, LONGEST_MESSAGE))
}

fn annotate(out: &mut dyn Write, kind: &str, title: &str, escaped_message: &str) -> Result<()> {
    let title = escaped(&shortened(&one_line(title), LONGEST_TITLE));
    let title = title.replace(':', "%3A").replace(',', "%2C");
    writeln!(out, "::{kind} title={title}::{escaped_message}")
}

/// What is cut is the explanation, since half a command is worth nothing.
fn finding(cells: &[&Cell]) -> String {
    let (mut first, mut command) = (cells[0].clone(), None);
    first.detail(|failure| command = failure.reproduce.take());
    let mut lines = details(&first);
    if cells.len() > 1 {
        let names = Vec::from_iter(cells[1..].iter().map(|cell| cell.id.to_string()));
        lines.push(format!("in the same way: {}", some_of(&names)));
    }
    let command = command.map(|it| escaped(&format!("\nreproduce: {it}")));
    let command = command.filter(|it| it.len() < LONGEST_MESSAGE * 3 / 4).unwrap_or_default();
    fitted(&lines.join("\n"), LONGEST_MESSAGE - command.len()) + &command
}

/// As much of a text as takes `room` bytes when it is escaped.
fn fitted(text: &str, room: usize) -> String {
    let mut most = room;
    loop {
        let message = escaped(&shortened(text, most));
        match message.len().saturating_sub(room) {
            0 => return message,
            // Escaping makes a byte three at most.
            excess => most -= excess.div_ceil(3),
        }
    }
}

fn escaped(text: &str) -> String {
    plain(text).replace('%', "%25").replace('\n', "%0A")
}

/// The step may have written to the file already, and that counts against its limit.
pub fn append_summary(path: &Path, report: &Report, grouping: Grouping) -> Result<()> {
    let mut file = File::options().create(true).append(true).open(path)?;
    let taken = path.metadata()?.len().try_into().unwrap_or(usize::MAX);
    let room = markdown::LARGEST.saturating_sub(taken);
    file.write_all(markdown::within(room, report, grouping).as_bytes())
}
