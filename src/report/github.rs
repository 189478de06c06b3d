//! The report as GitHub Actions shows it: annotations, and the job's summary.

use std::fs::File;
use std::io::{Result, Write};
use std::path::Path;

use super::wording::{details, plain, summary};
use super::{Grouping, Report, markdown, table};
use crate::files::console::without_commands;

/// GitHub drops a larger summary whole.
const LARGEST_SUMMARY: usize = 900 << 10;
/// GitHub shows no more than this many of a job.
const MOST_ANNOTATIONS: usize = 50;

/// The table, during which the runner obeys no command that a name might spell, then annotations.
pub fn write_log(out: &mut dyn Write, report: &Report, layout: table::Layout) -> Result<()> {
    let mut table = Vec::new();
    table::write(&mut table, report, layout)?;
    out.write_all(without_commands(&String::from_utf8_lossy(&table)).as_bytes())?;
    for warning in &report.warnings {
        writeln!(out, "::warning title=ulpgate::{}", message(warning))?;
    }
    for cell in report.failures().take(MOST_ANNOTATIONS) {
        let title = message(&format!("{} {}", cell.status, cell.name()));
        let title = title.replace(':', "%3A").replace(',', "%2C");
        writeln!(out, "::error title={title}::{}", message(&details(cell).join("\n")))?;
    }
    if !report.passed && report.failures().next().is_none() {
        writeln!(out, "::error title=ulpgate::{}", summary(report))?;
    }
    Ok(())
}

fn message(text: &str) -> String {
    plain(text).replace('%', "%25").replace('\n', "%0A")
}

/// Other steps' text may be in the file already.
pub fn append_summary(path: &Path, report: &Report, grouping: Grouping) -> Result<()> {
    let mut text = Vec::new();
    markdown::write(&mut text, report, grouping)?;
    if text.len() > LARGEST_SUMMARY {
        text.truncate(text[..LARGEST_SUMMARY].iter().rposition(|&byte| byte == b'\n').unwrap_or(0));
        text.extend(b"\n\nThe rest is too long for a job summary; the log has it all.\n");
    }
    File::options().create(true).append(true).open(path)?.write_all(&text)
}
