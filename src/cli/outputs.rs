//! The flags that say where a report goes, shared by every command that makes one.

use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::{AGREED, FAILED};
use crate::files::write_atomically;
use crate::report::{Grouping, Report, junit, markdown, table};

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
}

impl OutputFlags {
    /// Prints the table, writes the files, and returns the exit status.
    pub fn deliver(&self, report: &Report, grouping: Grouping) -> Result<i32> {
        match table::write(&mut std::io::stdout().lock(), report, grouping) {
            // A reader such as `head` has seen enough, which changes no verdict.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
            printed => printed.context("cannot print the report")?,
        }
        type View<'a> = &'a dyn Fn(&mut dyn Write) -> Result<()>;
        let views: [(_, View<'_>); 3] = [
            (&self.json_out, &|out| {
                serde_json::to_writer_pretty(&mut *out, report)?;
                Ok(writeln!(out)?)
            }),
            (&self.md_out, &|out| Ok(markdown::write(out, report, grouping)?)),
            (&self.junit_out, &|out| junit::write(out, report)),
        ];
        for (path, view) in views {
            path.iter().try_for_each(|path| write_atomically(path, view))?;
        }
        Ok(if report.passed { AGREED } else { FAILED })
    }
}
