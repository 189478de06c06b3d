//! The folder that holds a finding: its inputs, and the commands that show it without ulpgate.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::Commands;
use super::suspect::Suspect;
use crate::case::Case;
use crate::engine::{Backend, Job};
use crate::files::{Naming, file_name, write_atomically, write_bytes};
use crate::gate::work::Suite;
use crate::process::Launch;
use crate::report::{Cell, Finding, wording};

/// Where a case's inputs go, short of their extensions. `diff` gives them the same name again.
pub fn stem(folder: &Path, case: &str) -> PathBuf {
    folder.join(file_name(case.split('/').next().unwrap_or_default(), Naming::Readable))
}

/// Makes `parent/name`, with a number added if that is taken: no finding replaces another.
pub fn new_folder(parent: &Path, name: &str) -> Result<PathBuf> {
    let name = file_name(name, Naming::Readable);
    let attempt = || {
        std::fs::create_dir_all(parent)?;
        let (mut folder, mut number) = (parent.join(&name), 1);
        loop {
            match std::fs::create_dir(&folder) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
                made => return made.map(|()| folder),
            }
            folder = parent.join(format!("{name}-{number}"));
        }
    };
    attempt().with_context(|| format!("cannot make a folder in {}", parent.display()))
}

/// Completes a folder that holds `case`'s input, and points the cell's commands at it.
pub fn document(
    folder: &Path,
    cell: &mut Cell,
    suspect: &Suspect,
    case: &Case,
    suite: &Suite,
    commands: Commands<'_>,
) -> Result<()> {
    let hangs = cell.finding() == Some(Finding::TimeOut);
    let command = |&index: &usize| own_command(folder, &suite.backends[index], case, !hangs);
    let own: Vec<_> = suspect.unit.backends.iter().map(command).collect::<Result<_>>()?;
    write_bytes(&folder.join("commands.txt"), own.join("\n") + "\n")?;
    write_atomically(&folder.join("README.txt"), |out| {
        writeln!(out, "{} {}", cell.status(), wording::one_line(&cell.id.to_string()))?;
        for line in wording::details(cell) {
            writeln!(out, "  {}", wording::one_line(&line))?;
        }
        writeln!(out, "\nFrom this folder, these commands (also in commands.txt) show it:\n")?;
        Ok(writeln!(out, "  {}", own.join("\n  "))?)
    })?;
    let backends = suspect.backends(suite);
    let folder = std::path::absolute(folder)?.display().to_string();
    cell.detail(|failure| {
        (failure.engine_commands, failure.folder) = (own, Some(folder));
        failure.reproduce = ["diff", "shrink"].iter().find_map(|it| commands(it, case, backends));
    });
    Ok(())
}

/// A backend's own command as it is typed in `folder`. It writes into a subfolder.
fn own_command(folder: &Path, backend: &Backend, case: &Case, runs_it: bool) -> Result<String> {
    let folder = std::path::absolute(folder)?;
    let outputs = new_folder(&folder, &backend.name)?;
    let (features, threads) = (&case.features, backend.threads);
    let is_movable = backend.engine.traits().is_movable;
    let mut backend = backend.clone();
    if is_movable {
        backend.launch.cwd = Some(folder.clone());
    }
    let job = Job { backend: &backend, case, features, folder: &outputs, threads };
    backend.engine.stage(&job)?;
    let mut launch = job.launch()?;
    let is_movable = is_movable && launch.cwd == backend.launch.cwd;
    if is_movable {
        for argument in &mut launch.args {
            if let Ok(within) = Path::new(argument).strip_prefix(&folder) {
                *argument = within.into();
            }
        }
    }
    if runs_it {
        launch.run()?;
    }
    launch.env.retain(|(name, _)| !name.to_string_lossy().starts_with("SYCL_CACHE_"));
    Ok(Launch { cwd: launch.cwd.clone().filter(|_| !is_movable), ..launch }.command_line())
}
