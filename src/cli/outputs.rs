//! The flags that say where a report goes, shared by every command that makes one.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::{AGREED, FAILED};
use crate::files::{console, write_atomically};
use crate::report::{Grouping, Report, github, html, junit, markdown, table};

#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Reports")]
pub struct OutputFlags {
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

impl OutputFlags {
    /// Prints the table, writes the files, and returns the exit status.
    pub fn deliver(&self, report: &Report, grouping: Grouping) -> Result<i32> {
        let is_on_github = console::is_on_github();
        let view = if is_on_github { github::write_log } else { table::write };
        let mut text = Vec::new();
        view(&mut text, report, grouping)?;
        console::print(text);
        type View<'a> = &'a dyn Fn(&mut dyn Write) -> Result<()>;
        let views: [(_, View<'_>); 4] = [
            (&self.json_out, &|out| {
                serde_json::to_writer_pretty(&mut *out, report)?;
                Ok(writeln!(out)?)
            }),
            (&self.md_out, &|out| Ok(markdown::write(out, report, grouping)?)),
            (&self.junit_out, &|out| junit::write(out, report)),
            (&self.html_out, &|out| html::write(out, report)),
        ];
        for (path, view) in views {
            path.iter().try_for_each(|path| write_atomically(path, view))?;
        }
        if let Some(path) = std::env::var_os("GITHUB_STEP_SUMMARY").filter(|_| is_on_github) {
            github::append_summary(path.as_ref(), report, grouping)
                .with_context(|| format!("cannot write the job summary {}", path.display()))?;
        }
        Ok(if report.passed { AGREED } else { FAILED })
    }
}
