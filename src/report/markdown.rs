//! The report as GitHub-flavoured Markdown.

use std::io::{Result, Write};

use super::wording::{details, notes, one_line, summary};
use super::{Grouping, Report, rows};

pub fn write(out: &mut dyn Write, report: &Report, grouping: Grouping) -> Result<()> {
    writeln!(out, "# ulpgate\n\n**{}**\n", summary(report))?;
    for warning in &report.warnings {
        writeln!(out, "> **Warning:** {}\n", text(warning))?;
    }
    for (index, row) in
        rows::rows(report, grouping).iter().filter(|row| !row.is_empty()).enumerate()
    {
        writeln!(out, "| {} |", row.iter().map(|cell| text(cell)).collect::<Vec<_>>().join(" | "))?;
        if index == 0 {
            writeln!(out, "|{}", "---|".repeat(row.len()))?;
        }
    }
    writeln!(out)?;
    let devices = report.backends.iter();
    let devices = devices.filter_map(|b| Some(format!("{} ran on {}", b.name, b.device.as_ref()?)));
    for note in devices.chain(notes(report)) {
        writeln!(out, "- {}", text(&note))?;
    }
    for cell in report.failures() {
        writeln!(out, "\n## {} {}\n", cell.status, text(&cell.name()))?;
        for line in details(cell) {
            // Indented code has no closing fence that the text could hold.
            writeln!(out, "    {}", one_line(&line))?;
        }
    }
    Ok(())
}

/// Escapes all that Markdown or GitHub would give a meaning. An underscore inside a word has none.
fn text(raw: &str) -> String {
    let characters: Vec<char> = one_line(raw).chars().collect();
    let in_word = |at: Option<usize>| {
        at.and_then(|at| characters.get(at)).is_some_and(|c| c.is_alphanumeric())
    };
    let escape = |(at, &character): (usize, &char)| match character {
        '<' => "&lt;".into(),
        '>' => "&gt;".into(),
        '&' => "&amp;".into(),
        '_' if in_word(at.checked_sub(1)) && in_word(Some(at + 1)) => "_".into(),
        '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '#' | '$' | '@' | '!' => {
            format!("\\{character}")
        }
        _ => character.to_string(),
    };
    characters.iter().enumerate().map(escape).collect()
}
