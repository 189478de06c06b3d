//! `vmaf --csv`, also after a trip through a spreadsheet.

use std::io::{BufRead, Read};

use anyhow::{Context, Result, bail, ensure};
use csv::{ReaderBuilder, StringRecord};

use super::ScoreLog;
use super::collector::{Collector, DECIMAL_COMMA, is_meant_as_number};
use crate::notes;

/// How far into the file the header is looked for, past titles and empty rows.
const HEADER_WITHIN: u64 = 1 << 16;

pub fn parse(mut input: impl BufRead) -> Result<ScoreLog> {
    let mut start = Vec::new();
    input.by_ref().take(HEADER_WITHIN).read_to_end(&mut start)?;
    let (delimiter, titles) = find_header(&start).context(
        "it is not a vmaf score log: not JSON, XML or subtitles, and not CSV with a column named Frame",
    )?;
    let mut reader = dialect(delimiter).from_reader(start.as_slice().chain(input));
    let mut titles = reader.records().take(titles + 1).collect::<Result<Vec<_>, _>>()?;
    let mut table = Table::new(titles.pop().context("the header is missing")?, delimiter);
    titles.iter().try_for_each(|title| table.add_title(title))?;
    let mut row = StringRecord::new();
    while reader.read_record(&mut row)? {
        let line = row.position().map_or(0, csv::Position::line);
        table.add(&row).with_context(|| format!("line {line}"))?;
    }
    table.finish()
}

fn dialect(delimiter: u8) -> ReaderBuilder {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(delimiter).has_headers(false).flexible(true);
    builder
}

/// The delimiter, and the number of rows above the header.
fn find_header(start: &[u8]) -> Option<(u8, usize)> {
    b",;\t|".iter().find_map(|&delimiter| {
        let is_header = |row: StringRecord| {
            row.iter().any(names_frames) && row.iter().filter(|cell| !is_blank(cell)).count() > 1
        };
        let mut rows = dialect(delimiter).from_reader(start).into_records();
        Some((delimiter, rows.position(|row| row.is_ok_and(is_header))?))
    })
}

fn names_frames(cell: &str) -> bool {
    ["frame", "frameNum"].iter().any(|name| cell.trim().eq_ignore_ascii_case(name))
}

fn is_blank(cell: &str) -> bool {
    cell.trim().is_empty()
}

/// libvmaf ends every row in a delimiter.
fn is_closed(row: &StringRecord) -> bool {
    row.iter().next_back().is_some_and(is_blank)
}

struct Table {
    header: StringRecord,
    frame_column: usize,
    /// The number of columns up to the last one with a name.
    width: usize,
    /// Only where commas do not also separate the cells.
    marks: Option<DecimalMarks>,
    /// Whether the last two rows ended in a delimiter.
    closed: [bool; 2],
    found: Collector,
}

impl Table {
    fn new(mut header: StringRecord, delimiter: u8) -> Self {
        header.trim();
        Self {
            frame_column: header.iter().take_while(|cell| !names_frames(cell)).count(),
            width: header.len() - header.iter().rev().take_while(|cell| is_blank(cell)).count(),
            marks: (delimiter != b',').then(DecimalMarks::default),
            closed: [is_closed(&header); 2],
            found: Collector::default(),
            header,
        }
    }

    /// A row above the header may give scores of the whole clip, as `mean,82.3` does.
    fn add_title(&mut self, row: &StringRecord) -> Result<()> {
        let name = row.get(0).unwrap_or_default().trim();
        for (column, cell) in row.iter().map(str::trim).enumerate().skip(1) {
            let number = self.marks.as_mut().and_then(|marks| marks.with_point(cell));
            let number = number.as_deref().unwrap_or(cell);
            if number.parse::<f64>().is_ok() && !notes::is_note(name, number) {
                let place = if column == 1 { String::new() } else { format!(".{column}") };
                self.found.stray(&format!("{name}{place}"), number)?;
            }
        }
        Ok(())
    }

    fn add(&mut self, row: &StringRecord) -> Result<()> {
        if row.iter().all(is_blank) {
            return Ok(());
        }
        let closed = is_closed(row);
        self.closed = [self.closed[1], closed];
        let cells = row.len() - usize::from(closed && self.header.len() > self.width);
        // libvmaf leaves no gap for a score that a frame lacks, so the later ones change column.
        ensure!(
            cells >= self.width,
            "the row has {cells} cells for {} columns: the log is cut short, or the frame lacks a \
             metric and CSV does not say which; JSON and XML do",
            self.width
        );
        for (column, cell) in row.iter().map(str::trim).enumerate() {
            match self.header.get(column).unwrap_or("") {
                _ if column == self.frame_column || cell.is_empty() => {}
                // The row numbers that pandas and R put first.
                "" if column == 0 && cell.parse::<u64>().is_ok() => {}
                "" if column == 0 || !is_meant_as_number(cell) => {
                    self.found.score(&format!("column {}", column + 1), cell)?;
                }
                "" if self.marks.is_none() => {
                    bail!("the row has more cells than the header, as when {DECIMAL_COMMA}")
                }
                "" => bail!("column {} has a value but no name", column + 1),
                metric => match self.marks.as_mut().and_then(|marks| marks.with_point(cell)) {
                    Some(number) => self.found.score(metric, &number)?,
                    None => self.found.score(metric, cell)?,
                },
            }
        }
        self.found.end_frame(row[self.frame_column].trim())
    }

    fn finish(self) -> Result<ScoreLog> {
        ensure!(
            self.closed != [true, false] || self.header.len() == self.width,
            "the log is cut short: its last row lacks the delimiter that ends the others"
        );
        if let Some(DecimalMarks { comma: Some(example), point, certain }) = self.marks {
            ensure!(
                certain && !point,
                "the comma in {example:.40} may be a decimal comma or separate thousands; save \
                 the log with decimal points and no separators"
            );
        }
        Ok(ScoreLog { is_per_frame_only: true, ..self.found.finish()? })
    }
}

/// The evidence on whether commas in numbers are decimal commas.
#[derive(Default)]
struct DecimalMarks {
    comma: Option<String>,
    point: bool,
    /// Some comma stood where none that separates thousands could.
    certain: bool,
}

impl DecimalMarks {
    /// `cell` with a point for its comma, if it has one.
    fn with_point(&mut self, cell: &str) -> Option<String> {
        if !is_meant_as_number(cell) {
            return None;
        }
        self.point |= cell.contains('.');
        let (whole, fraction) = cell.split_once(',')?;
        self.comma.get_or_insert_with(|| cell.to_owned());
        self.certain |= fraction.len() != 3 || whole.trim_start_matches('-') == "0";
        Some(format!("{whole}.{fraction}"))
    }
}
