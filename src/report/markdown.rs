//! The report as GitHub-flavoured Markdown, small enough for a job's summary.

use std::io::{Result, Write};

use super::wording::{counted, details, notes, one_line, source_of_limits, summary};
use super::{Cell, Grouping, Overview, Report, changes, clips, evidence, findings, rows};

/// How every such report begins.
pub const OPENING: &str = "# ulpgate\n\n**";
/// GitHub drops a step's summary whole if it is over 1 MiB. The rest is for the step's own text.
pub const LARGEST: usize = 1_000_000;
/// In bytes. One line of an engine's must not crowd out all else.
const LONGEST_LINE: usize = 8000;
/// Of the cells that show a fault again.
const MOST_ECHOES: usize = 20;
/// Of each table in the summary of a pull request, and the bytes of each of its texts.
const BRIEF_ROWS: usize = 5;
const LONGEST_BRIEF: usize = 200;
/// Enough for the line that says what a part leaves out.
const APOLOGY: usize = 200;

pub fn write(out: &mut dyn Write, report: &Report, grouping: Grouping) -> Result<()> {
    out.write_all(within(LARGEST, report, grouping).as_bytes())
}

/// At most `room` bytes, or the verdict alone if even that is more.
pub fn within(room: usize, report: &Report, grouping: Grouping) -> String {
    let mut page = format!("{OPENING}{}**\n", summary(report));
    page.extend(evidence::in_one_line(report).map(|line| format!("\n{}\n", text(&line))));
    page.extend(source_of_limits(report).map(|line| format!("\n{}\n", text(&line))));
    let overviews =
        Vec::from_iter(changes::new_failures(report).into_iter().chain(report.overviews()));
    // A pull request's summary is one screen, and all else is folded away.
    let is_folded = report.about.changes.is_some();
    if is_folded {
        overviews.iter().for_each(|it| page += &in_brief(it));
        page += "\n<details><summary>The whole report</summary>\n";
    }
    let in_full = overviews.iter().filter(|it| !is_folded || it.rows.len() > BRIEF_ROWS + 1);
    let warning = |warning: &String| format!("> **Warning:** {}\n\n", text(warning));
    let faults = findings::grouped(report);
    let mut parts = vec![Part::new("warning", "", report.about.warnings.iter().map(warning))];
    parts.extend(in_full.map(|it| table(&it.title, &it.rows)));
    parts.extend([
        Part::new("finding", &directory(report), faults.iter().map(|cells| finding(cells))),
        table("Results by clip", &rows::without_empty_columns(clips::rows(report))),
        table("All results", &rows::rows(report, grouping)),
        Part::new("note", "", remarks(report).map(|note| format!("- {}\n", text(&note)))),
    ]);
    let end = if is_folded { "\n</details>\n" } else { "" };
    let Some(mut left) = room.checked_sub(page.len() + end.len() + parts.len() * APOLOGY) else {
        return page + end;
    };
    // Each part has an equal share, and the longer ones also what the shorter leave.
    let mut by_size: Vec<_> = parts.iter().map(Part::size).zip(0..).collect();
    by_size.sort_unstable();
    let mut shares = vec![0; parts.len()];
    for (done, (size, part)) in by_size.into_iter().enumerate() {
        shares[part] = size.min(left / (parts.len() - done));
        left -= shares[part];
    }
    parts.iter().zip(shares).for_each(|(part, share)| part.add_to(&mut page, share));
    page + end
}

fn in_brief(Overview { title, rows }: &Overview) -> String {
    let short =
        |row: &Vec<String>| Vec::from_iter(row.iter().map(|it| shortened(it, LONGEST_BRIEF)));
    let (first, rest) = rows.split_at(rows.len().min(BRIEF_ROWS + 1));
    let mut block = String::new();
    table(title, &Vec::from_iter(first.iter().map(short))).add_to(&mut block, usize::MAX);
    if !rest.is_empty() {
        block += &format!("\n**And {} more**, in the whole report.\n", rest.len());
    }
    block
}

/// Blocks of whole lines, of which the last are the first to go.
struct Part {
    thing: &'static str,
    heading: String,
    blocks: Vec<String>,
}

impl Part {
    fn new(thing: &'static str, heading: &str, blocks: impl Iterator<Item = String>) -> Self {
        Self { thing, heading: format!("\n{heading}"), blocks: blocks.collect() }
    }

    fn size(&self) -> usize {
        self.heading.len() + self.blocks.iter().map(String::len).sum::<usize>()
    }

    fn add_to(&self, page: &mut String, room: usize) {
        let mut size = self.heading.len();
        let fits = |block: &&String| {
            size += block.len();
            size <= room
        };
        let kept = self.blocks.iter().take_while(fits).count();
        if kept > 0 {
            page.push_str(&self.heading);
            page.extend(self.blocks[..kept].iter().map(String::as_str));
        }
        if kept < self.blocks.len() {
            let (cut, all) = (self.blocks.len() - kept, counted(self.blocks.len(), self.thing));
            page.push_str(&format!(
                "\n*Left out to fit GitHub's 1 MiB: the last {cut} of {all}. \
                 `--html-out` and `--json-out` have everything.*\n"
            ));
        }
    }
}

fn directory(report: &Report) -> String {
    let has_commands = report.failures().filter_map(Cell::failure).any(|it| it.reproduce.is_some());
    let directory = report.about.directory.as_ref().filter(|_| has_commands);
    directory.map(|it| format!("Run the commands below from {}.\n\n", text(it))).unwrap_or_default()
}

/// The worst cell of a fault in full, and the names of the others.
fn finding(cells: &[&Cell]) -> String {
    let Some((cell, echoes)) = cells.split_first() else { return String::new() };
    let mut block = format!("## {} {}\n\n", cell.status(), text(&cell.id.to_string()));
    for line in details(cell) {
        // Indented code has no closing fence that the text could hold.
        block += &format!("    {}\n", shortened(&one_line(&line), LONGEST_LINE));
    }
    if !echoes.is_empty() {
        block += &format!("\nIn the same way, {} failed:\n\n", counted(echoes.len(), "more cell"));
        for echo in echoes.iter().take(MOST_ECHOES) {
            block += &format!("- {}\n", text(&echo.id.to_string()));
        }
        if echoes.len() > MOST_ECHOES {
            block += &format!("- and {} more\n", echoes.len() - MOST_ECHOES);
        }
    }
    block + "\n"
}

fn table(title: &str, rows: &[Vec<String>]) -> Part {
    let line = |row: &Vec<String>| {
        format!("| {} |\n", row.iter().map(|cell| text(cell)).collect::<Vec<_>>().join(" | "))
    };
    let heading = |row| format!("## {title}\n\n{}|{}\n", line(row), "---|".repeat(row.len()));
    Part::new("row", &rows.first().map(heading).unwrap_or_default(), rows.iter().skip(1).map(line))
}

fn remarks(report: &Report) -> impl Iterator<Item = String> {
    let devices = report.about.backends.iter();
    let devices = devices.filter_map(|b| Some(format!("{} ran on {}", b.name, b.device.as_ref()?)));
    devices.chain(notes(report))
}

/// At most `most` bytes, with a mark where it was cut.
pub(super) fn shortened(text: &str, most: usize) -> String {
    const MARK: &str = " [cut]";
    if text.len() <= most {
        return text.into();
    }
    let end = (0..=most.saturating_sub(MARK.len())).rfind(|&at| text.is_char_boundary(at));
    format!("{}{MARK}", &text[..end.unwrap_or(0)])
}

/// Escapes all that Markdown or GitHub would give a meaning. An underscore inside a word has none.
fn text(raw: &str) -> String {
    let characters: Vec<char> = shortened(&one_line(raw), LONGEST_LINE).chars().collect();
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
