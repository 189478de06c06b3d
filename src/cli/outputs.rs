//! Where a report goes. Whatever way a command ends, each file says what its exit status says.

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::status::{AGREED, COULD_NOT_START, FAILED};
use crate::files::console::{self, say, show};
use crate::files::{identity, write_atomically};
use crate::gate::Audited;
use crate::process;
use crate::report::{Grouping, Report, github, html, junit, markdown, table};

type View = fn(&mut dyn Write, &Report, Grouping) -> Result<()>;

const VIEWS: [(&str, View); 4] = [
    ("--json-out", |out, report, _| {
        serde_json::to_writer_pretty(&mut *out, report)?;
        Ok(writeln!(out)?)
    }),
    ("--md-out", |out, report, grouping| Ok(markdown::write(out, report, grouping)?)),
    ("--junit-out", |out, report, _| junit::write(out, report)),
    ("--html-out", |out, report, _| html::write(out, report)),
];

#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Reports")]
pub struct OutputFlags {
    /// Show a row for each option and pair of backends, and every failure in full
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
    pub report: Audited,
    pub grouping: Grouping,
    /// Lines before the table.
    pub preface: Vec<String>,
    /// Advice on standard error, after the verdict.
    pub afterword: Vec<String>,
}

impl Delivery {
    pub fn new(report: Audited, grouping: Grouping) -> Self {
        Self { report, grouping, preface: Vec::new(), afterword: Vec::new() }
    }
}

impl OutputFlags {
    /// Those of a command line that does not parse.
    pub fn among(arguments: &[OsString]) -> Self {
        let value_of = |flag: &str| {
            let apart = arguments.windows(2).find(|pair| pair[0] == flag).map(|pair| &*pair[1]);
            let joined =
                arguments.iter().find_map(|it| it.to_str()?.strip_prefix(flag)?.strip_prefix('='));
            apart.or(joined.map(OsStr::new)).map(PathBuf::from)
        };
        let [json_out, md_out, junit_out, html_out] = VIEWS.map(|(flag, _)| value_of(flag));
        Self { full: false, json_out, md_out, junit_out, html_out }
    }

    fn files(&self) -> impl Iterator<Item = (&'static str, View, &Path)> {
        let paths = [&self.json_out, &self.md_out, &self.junit_out, &self.html_out];
        VIEWS
            .into_iter()
            .zip(paths)
            .filter_map(|((flag, view), path)| Some((flag, view, path.as_deref()?)))
    }

    /// Fails if a report would replace one of these files, or another report.
    pub fn must_spare(&self, inputs: &[&Path]) -> Result<()> {
        let mut taken: Vec<_> = inputs.iter().map(|path| ("an input", identity(path))).collect();
        for (flag, _, path) in self.files().filter(|(.., path)| !is_a_stream(path)) {
            let own = identity(path);
            if let Some((other, _)) = taken.iter().find(|(_, known)| *known == own) {
                bail!("{} is both {other} and {flag}; give each a file of its own", path.display());
            }
            taken.push((flag, own));
        }
        Ok(())
    }

    /// Does a command's work, delivers its report, and returns the exit status.
    pub fn around(&self, work: impl FnOnce() -> Result<Delivery>) -> Result<i32> {
        // A process that is killed gets no later chance.
        self.withdraw("it was stopped before its end, or is still running", Path::exists);
        match self.must_spare(&[]).and_then(|()| work()) {
            Ok(delivery) => Ok(self.deliver(delivery)),
            Err(error) => {
                self.withdraw(&format!("{error:#}"), |_| true);
                Err(error)
            }
        }
    }

    /// Puts the report of an unfinished run into the chosen files, so that no earlier pass stays.
    pub fn withdraw(&self, why: &str, is_chosen: fn(&Path) -> bool) {
        let report = Audited::unfinished(why);
        for (_, view, path) in self.files() {
            if is_chosen(path) && !is_a_stream(path) && !self.is_an_input(path) {
                // What cannot be written over may still be removed, and `deliver` names the cause.
                let written = write_atomically(path, |out| view(out, &report, Grouping::Feature));
                _ = written.or_else(|_| std::fs::remove_file(path));
            }
        }
    }

    /// As in `merge 1.json 2.json --json-out 1.json`.
    fn is_an_input(&self, path: &Path) -> bool {
        let (own, arguments) = (identity(path), std::env::args_os().skip(2));
        let names_it = |argument: &OsString| {
            let value = argument.to_str().and_then(|it| it.strip_prefix("--")?.split_once('='));
            identity(value.map_or(Path::new(argument), |(_, value)| Path::new(value))) == own
        };
        let as_report = self.files().filter(|(.., other)| identity(other) == own).count();
        path.exists() && arguments.filter(names_it).count() > as_report
    }

    fn deliver(&self, Delivery { mut report, grouping, preface, afterword }: Delivery) -> i32 {
        let was_interrupted = process::interrupted();
        if was_interrupted && report.passed {
            report.fail("the run", "it was interrupted");
        }
        let mut troubles = self.write(&report, grouping, false);
        let is_whole = troubles.is_empty();
        troubles.iter().for_each(|trouble| report.fail("a report", &format!("{trouble:#}")));
        preface.iter().for_each(|line| show!("{}", console::one_line(line)));
        let late = print(&report, grouping, self.full).err().into_iter();
        let late = late.chain(self.write(&report, grouping, true));
        let is_interrupted_now = process::interrupted() && !was_interrupted;
        let late = late.chain(is_interrupted_now.then(|| anyhow::anyhow!("interrupted")));
        troubles.extend(late);
        if !troubles.is_empty() {
            if is_whole {
                report.fail("a report", &format!("{:#}", troubles[0]));
            }
            self.write(&report, grouping, false);
            troubles.iter().for_each(|trouble| say!("error: {trouble:#}"));
            return COULD_NOT_START;
        }
        afterword.iter().for_each(|line| say!("{}", console::one_line(line)));
        if report.passed { AGREED } else { FAILED }
    }

    /// Writes all the files, which can be written again, or all the streams, which cannot.
    fn write(&self, report: &Report, grouping: Grouping, streams: bool) -> Vec<anyhow::Error> {
        let chosen = self.files().filter(|(.., path)| is_a_stream(path) == streams);
        let write = |(_, view, path): (_, View, _)| {
            write_atomically(path, |out| view(out, report, grouping))
        };
        chosen.filter_map(|file| write(file).err()).collect()
    }
}

/// Such as `/dev/stdout`.
fn is_a_stream(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir())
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
