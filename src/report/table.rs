//! The report for a terminal or a CI log.

use std::io::{Result, Write};

use tabled::builder::Builder;
use tabled::settings::Style;

use super::wording::{details, notes, one_line, summary};
use super::{Grouping, Report, rows};

pub fn write(out: &mut dyn Write, report: &Report, grouping: Grouping) -> Result<()> {
    for backend in &report.backends {
        if let Some(device) = &backend.device {
            writeln!(out, "{}", one_line(&format!("{} ran on {device}", backend.name)))?;
        }
    }
    if !report.cells.is_empty() {
        let rows = rows::rows(report, grouping);
        let table: Builder = rows.iter().map(|row| row.iter().map(|text| one_line(text))).collect();
        writeln!(out)?;
        for line in table.build().with(Style::psql()).to_string().lines() {
            writeln!(out, "{}", line.trim_end())?;
        }
    }
    let notes = notes(report);
    if !notes.is_empty() {
        writeln!(out)?;
    }
    for note in notes {
        writeln!(out, "{}", one_line(&note))?;
    }
    for cell in report.failures() {
        writeln!(out, "\n{} {}", cell.status, one_line(&cell.name()))?;
        for line in details(cell) {
            // The mark keeps an engine's text from starting a line, where CI would obey a command.
            writeln!(out, "  > {}", one_line(&line))?;
        }
    }
    writeln!(out)?;
    for warning in &report.warnings {
        writeln!(out, "WARNING: {}", one_line(warning))?;
    }
    writeln!(out, "{}", summary(report))
}
