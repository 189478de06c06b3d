//! Where a report goes. Whatever way a command ends, each file says what its exit status says, and
//! nothing that the command reads is written over.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};

use crate::commands::Invocation;
use crate::files::console::{self, say, show};
use crate::files::{ensure_apart, has_extension, is_a_stream, is_same_file, write_atomically};
use crate::gate::Closed;
use crate::process;
use crate::report::{Grouping, Report, github, html, json, junit, markdown, table};

struct View {
    /// The name of its flag's field.
    id: &'static str,
    write: fn(&mut dyn Write, &Report, Grouping) -> Result<()>,
    ending: &'static str,
    /// What stands near the start of each such file.
    mark: &'static str,
}

static VIEWS: [View; 4] = [
    View {
        id: "json_out",
        write: |out, report, _| json::write(out, report),
        ending: "json",
        mark: json::OPENING,
    },
    View {
        id: "md_out",
        write: |out, it, grouping| Ok(markdown::write(out, it, grouping)?),
        ending: "md",
        mark: markdown::OPENING,
    },
    View {
        id: "junit_out",
        write: |out, report, _| junit::write(out, report),
        ending: "xml",
        mark: junit::OPENING,
    },
    View {
        id: "html_out",
        write: |out, report, _| html::write(out, report),
        ending: "html",
        mark: html::OPENING,
    },
];

#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Reports")]
pub struct ReportFlags {
    /// Show every row, and every failure in full
    #[arg(long)]
    full: bool,
    /// Write the report as JSON
    #[arg(long, value_name = "FILE")]
    json_out: Option<PathBuf>,
    /// Write the report as Markdown
    #[arg(long, value_name = "FILE")]
    md_out: Option<PathBuf>,
    /// Write the report as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit_out: Option<PathBuf>,
    /// Write the report as one self-contained page
    #[arg(long, value_name = "FILE")]
    html_out: Option<PathBuf>,
}

/// What a command has to tell.
pub struct Delivery {
    pub report: Closed,
    pub grouping: Grouping,
    /// Lines before the table.
    pub preface: Vec<String>,
    /// Advice on standard error, after the verdict.
    pub afterword: Vec<String>,
}

impl Delivery {
    pub fn new(report: Closed, grouping: Grouping) -> Self {
        Self { report, grouping, preface: Vec::new(), afterword: Vec::new() }
    }
}

/// The files that a command's report goes to.
pub struct Reports<'a> {
    files: Vec<(&'static View, &'a Path)>,
    /// The other paths on its command line.
    named: Vec<PathBuf>,
    is_full: bool,
}

const STOPPED: &str = "it was stopped before its end, or is still running";

impl<'a> Reports<'a> {
    pub fn of(invocation: &'a Invocation) -> Self {
        let (mut files, mut named) = (Vec::new(), Vec::new());
        for (id, path) in invocation.paths() {
            match VIEWS.iter().find(|view| view.id == id && invocation.command != "bench") {
                Some(view) => files.push((view, path)),
                None => named.push(path.into()),
            }
        }
        files.sort_by_key(|(view, _)| view.id);
        // In `merge --json-out part-*.json`, the flag has taken an input.
        let parts = files.iter().map(|(_, path)| *path).filter(|_| invocation.command == "merge");
        let has_a_plan = |start: String| json::PLANS.iter().any(|mark| start.contains(mark));
        named.extend(parts.filter(|it| has_a_plan(start_of(it, 1 << 16))).map(Into::into));
        Self { files, named, is_full: invocation.has("full") }
    }

    /// Does a command's work, and delivers its report.
    pub fn deliver(&self, work: impl FnOnce() -> Result<Delivery>) -> Result<Closed> {
        // A process that is killed gets no later chance.
        self.withdraw(STOPPED, is_a_report);
        let named = self.named.iter().filter(|path| !path.is_dir());
        match self.refuse_clashes(named).and_then(|()| work()) {
            Ok(delivery) => self.tell(delivery),
            Err(error) => {
                self.withdraw(&format!("{error:#}"), |path| !path.exists() || is_a_report(path));
                Err(error)
            }
        }
    }

    /// Fails if a report would replace any of these files, or a file in these folders that is no
    /// report. A command calls this with all that it will read, before any engine runs.
    pub fn spare(&self, reads: &[PathBuf]) -> Result<()> {
        self.refuse_clashes(reads.iter().filter(|path| !path.is_dir()))?;
        let others = self.files.iter().filter(|(_, path)| path.exists() && !is_a_report(path));
        for (view, path) in others {
            ensure_apart(path, &flag_of(view), reads)?;
        }
        self.withdraw(STOPPED, Path::exists);
        Ok(())
    }

    /// Leaves no earlier pass behind a command line that does not parse.
    pub fn refuse(&self, why: &str) {
        self.withdraw(why, is_a_report);
    }

    fn refuse_clashes(&self, reads: impl Iterator<Item = &'a PathBuf> + Clone) -> Result<()> {
        for (place, (view, path)) in self.files.iter().enumerate() {
            ensure_apart(path, &flag_of(view), reads.clone())?;
            let is_it = |other: &&(_, &Path)| !is_a_stream(path) && is_same_file(other.1, path);
            if let Some((other, _)) = self.files[..place].iter().find(is_it) {
                let [other, flag] = [other, view].map(|view| flag_of(view));
                bail!("{} is both {other} and {flag}; give each a file of its own", path.display());
            }
        }
        Ok(())
    }

    /// Puts the report of an unfinished run into the chosen files, so that no earlier pass stays.
    fn withdraw(&self, why: &str, is_chosen: fn(&Path) -> bool) {
        let report = Closed::unfinished(why);
        for &(view, path) in self.files.iter().filter(|(_, path)| !is_a_stream(path)) {
            if is_chosen(path) && !self.named.iter().any(|named| is_same_file(named, path)) {
                // `tell` names the cause of a failure. A report may still be removed.
                let written =
                    write_atomically(path, |it| (view.write)(it, &report, Grouping::Feature));
                if written.is_err() && is_a_report(path) && !path.is_symlink() {
                    _ = std::fs::remove_file(path);
                }
            }
        }
    }

    fn tell(
        &self,
        Delivery { mut report, grouping, preface, afterword }: Delivery,
    ) -> Result<Closed> {
        let was_interrupted = process::interrupted();
        if was_interrupted && report.passed {
            report.fail("the run", "it was interrupted");
        }
        let mut troubles = self.write(&report, grouping, false);
        let is_whole = troubles.is_empty();
        troubles.iter().for_each(|trouble| report.fail("a report", &format!("{trouble:#}")));
        preface.iter().for_each(|line| show!("{}", console::one_line(line)));
        troubles.extend(print(&report, grouping, self.is_full).err());
        troubles.extend(self.write(&report, grouping, true));
        troubles
            .extend((process::interrupted() && !was_interrupted).then(|| anyhow!("interrupted")));
        if let Some(last) = troubles.pop() {
            if is_whole {
                report.fail("a report", &format!("{last:#}"));
            }
            self.write(&report, grouping, false);
            troubles.iter().for_each(|trouble| say!("error: {trouble:#}"));
            return Err(last.context(Undelivered));
        }
        afterword.iter().for_each(|line| say!("{}", console::one_line(line)));
        Ok(report)
    }

    /// Writes all the files, which can be written again, or all the streams, which cannot.
    fn write(&self, report: &Report, grouping: Grouping, streams: bool) -> Vec<anyhow::Error> {
        let chosen = self.files.iter().filter(|(_, path)| is_a_stream(path) == streams);
        let write = |(view, path): &(&View, &Path)| {
            write_atomically(path, |it| (view.write)(it, report, grouping))
        };
        chosen.filter_map(|file| write(file).err()).collect()
    }
}

/// The error of a run that has its verdict and cannot tell it.
#[derive(Debug)]
pub struct Undelivered;

impl std::fmt::Display for Undelivered {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str("the report is lost")
    }
}

/// Writes the view that a path's ending names. It replaces only an earlier report.
pub fn write_by_ending(path: &Path, report: &Report) -> Result<()> {
    let view = VIEWS.iter().find(|view| has_extension(path, &[view.ending]));
    let name = path.display();
    let view = view.with_context(|| format!("{name} must end in .html, .json, .md or .xml"))?;
    let is_free = !path.is_file() || path.metadata()?.len() == 0 || is_a_report(path);
    ensure!(is_free, "{name} is no report of ulpgate's, so it is not replaced");
    write_atomically(path, |it| (view.write)(it, report, Grouping::Feature))
}

fn flag_of(view: &View) -> String {
    format!("--{}", view.id.replace('_', "-"))
}

fn start_of(path: &Path, bytes: u64) -> String {
    let mut start = Vec::new();
    let file = path.is_file().then(|| std::fs::File::open(path));
    // What cannot be read is not known to be ours.
    _ = file.and_then(Result::ok).map(|file| file.take(bytes).read_to_end(&mut start));
    String::from_utf8_lossy(&start).into()
}

/// Until it is known what a command reads, only a file that ulpgate wrote is safe to replace.
fn is_a_report(path: &Path) -> bool {
    let start = start_of(path, 1024);
    VIEWS.iter().any(|view| start.contains(view.mark))
}

fn print(report: &Report, grouping: Grouping, is_full: bool) -> Result<()> {
    let in_a_log = if is_full { usize::MAX } else { table::USUAL_WIDTH };
    let layout = table::Layout { grouping, is_full, width: console::width().unwrap_or(in_a_log) };
    let mut text = Vec::new();
    match console::is_on_github() {
        true => github::write_log(&mut text, report, layout)?,
        false => table::write(&mut text, report, layout)?,
    }
    console::print(text);
    console::check_output()?;
    let summary = std::env::var_os("GITHUB_STEP_SUMMARY").filter(|_| console::is_on_github());
    summary.iter().try_for_each(|path| {
        github::append_summary(path.as_ref(), report, grouping)
            .with_context(|| format!("cannot write the job summary {}", path.display()))
    })
}
