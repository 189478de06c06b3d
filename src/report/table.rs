//! The report for a terminal or a CI log.

use std::io::{Result, Write};

use indexmap::IndexMap;
use tabled::builder::Builder;
use tabled::settings::Style;

use super::wording::{details, notes, one_line, summary};
use super::{Cell, Grouping, Report, rows};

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
    // A wrong op shows in most ways of running a model, and is told in full for the first.
    let mut told = IndexMap::<_, Vec<&Cell>>::new();
    for (index, cell) in report.failures().enumerate() {
        let own = cell.within.is_none().then_some(index);
        told.entry((own, &cell.case, &cell.feature, cell.pair(), cell.finding))
            .or_default()
            .push(cell);
    }
    for cells in told.values() {
        writeln!(out, "\n{} {}", cells[0].status, one_line(&cells[0].name()))?;
        let others: Vec<_> = cells[1..].iter().filter_map(|cell| cell.within.as_deref()).collect();
        let also = (!others.is_empty()).then(|| format!("also within {}", others.join(", ")));
        for line in details(cells[0]).into_iter().chain(also) {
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
