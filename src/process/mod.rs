//! Supervised children and device locks.
//!
//! A child is a whole tree of processes. `unix` and `windows` offer the same functions to start,
//! watch and end one; `supervise` decides how long to wait for it and what its status is.

mod exit;
mod lock;
mod output;
pub mod reads;
pub mod secrets;
mod supervise;
#[cfg(test)]
mod tests;

#[cfg(windows)]
mod job;
#[cfg(unix)]
mod keeper;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod os;
#[cfg(unix)]
mod spawner;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
pub use exit::Exit;
pub use lock::DeviceLock;
pub use output::{Captured, Streams};
#[cfg(unix)]
pub use spawner::keep_if_asked;
pub use supervise::{Daemons, LINGER, Supervision};

use crate::files::console::{detail, say};
use crate::files::digest;

/// A program to run, never through a shell.
#[derive(Clone, Debug)]
pub struct Launch {
    /// Looked up on `PATH` if it is a bare name; any other relative path starts at `cwd`.
    pub program: PathBuf,
    pub args: Vec<OsString>,
    /// Added to the environment that the child inherits.
    pub env: Vec<(OsString, OsString)>,
    /// Taken out of the environment that the child inherits.
    pub env_unset: Vec<OsString>,
    /// Folders put in front of `LD_LIBRARY_PATH`, or of `PATH` on Windows.
    pub library_path: Vec<PathBuf>,
    pub cwd: Option<PathBuf>,
    pub timeout: Option<Duration>,
}

/// What became of a [`Launch`].
#[derive(Clone, Debug)]
pub struct Finished {
    pub exit: Exit,
    pub stdout: Captured,
    pub stderr: Captured,
    pub elapsed: Duration,
}

impl Finished {
    pub fn hide_secrets(&mut self) {
        self.stdout.hide_secrets();
        self.stderr.hide_secrets();
    }
}

impl Launch {
    pub fn new(program: impl Into<PathBuf>) -> Self {
        Self {
            program: program.into(),
            args: Vec::new(),
            env: Vec::new(),
            env_unset: Vec::new(),
            library_path: Vec::new(),
            cwd: None,
            timeout: None,
        }
    }

    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.args.extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
        self
    }

    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.as_ref().to_owned(), value.as_ref().to_owned()));
        self
    }

    pub fn cwd(mut self, folder: impl Into<PathBuf>) -> Self {
        self.cwd = Some(folder.into());
        self
    }

    pub fn timeout(mut self, limit: Duration) -> Self {
        self.timeout = Some(limit);
        self
    }

    /// Runs to the end with no input and captures the output. Fails only if it cannot start.
    ///
    /// The child gets `LC_ALL=C` unless `env` says otherwise, so that it prints no decimal comma.
    pub fn run(&self) -> Result<Finished> {
        let mut launch = self.clone();
        launch.env.insert(0, ("LC_ALL".into(), "C".into()));
        launch.run_with(&Supervision::default())
    }

    /// Runs a user's own command, whose locale is left alone.
    pub fn run_with(&self, supervision: &Supervision) -> Result<Finished> {
        let (finished, daemons) = self.run_and_list_daemons(supervision)?;
        if let Some(Daemons { names, .. }) = daemons {
            say!(
                "note: {} left {names} running; it ends when ulpgate does",
                self.program.display()
            );
        }
        Ok(finished)
    }

    /// Like [`Self::run_with`], but leaves it to the caller to tell of what still runs.
    pub fn run_and_list_daemons(
        &self,
        supervision: &Supervision,
    ) -> Result<(Finished, Option<Daemons>)> {
        detail!("running: {}", self.command_line());
        let (mut finished, daemons) = (self.command())
            .and_then(|command| Ok(supervise::run(command, self.timeout, supervision)?))
            .with_context(|| format!("cannot start {}", self.program.display()))?;
        if self.has_secrets() {
            finished.hide_secrets();
        }
        detail!("{} {} after {:.2?}", self.program.display(), finished.exit, finished.elapsed);
        Ok((finished, daemons))
    }

    /// A line for this platform's shell (PowerShell on Windows) that does the same. It takes a
    /// value of a manifest's `env` from the shell, and fails if the shell has none.
    pub fn command_line(&self) -> String {
        os::command_line(self)
    }

    /// The same, after making the folder that it writes into.
    pub fn command_line_into(&self, folder: &Path) -> String {
        let names_it = |word: &OsStr| word.to_string_lossy().contains(&*folder.to_string_lossy());
        let writes = self.words().any(names_it) || self.cwd.as_deref() == Some(folder);
        Some(os::make_folder(folder)).filter(|_| writes).unwrap_or_default() + &self.command_line()
    }

    /// The same for two commands only if they do the same. It shows no value of a variable.
    pub fn digest(&self) -> String {
        fn of(words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> String {
            digest::of_parts(words.into_iter().map(|it| it.as_ref().as_encoded_bytes().to_vec()))
        }
        let env = of(self.env.iter().flat_map(|(name, value)| [name, value]));
        let (unset, libraries) = (of(&self.env_unset), of(&self.library_path));
        digest::of_parts([of(self.words()), env, unset, libraries, of(&self.cwd)])
    }

    /// Whether it is given a value of a manifest's `env`.
    pub fn has_secrets(&self) -> bool {
        self.env.iter().any(|(name, value)| secrets::source_of(name, value).is_some())
    }

    fn words(&self) -> impl Iterator<Item = &OsStr> {
        std::iter::once(self.program.as_os_str()).chain(self.args.iter().map(OsString::as_os_str))
    }

    fn command(&self) -> Result<Command> {
        let mut command = Command::new(&self.program);
        if let Some(cwd) = &self.cwd {
            // The system's own error would blame the program.
            anyhow::ensure!(cwd.is_dir(), "its working folder {} does not exist", cwd.display());
            // Left to themselves, Unix and Windows start a relative path in different folders.
            if self.program.components().count() > 1 {
                command = Command::new(std::path::absolute(cwd.join(&self.program))?);
            }
            command.current_dir(cwd);
        }
        for name in &self.env_unset {
            command.env_remove(name);
        }
        command.args(&self.args).envs(self.env.iter().cloned());
        if !self.library_path.is_empty() {
            let set_here = self.env.iter().rfind(|(name, _)| name == os::LIBRARY_PATH);
            let rest = set_here
                .map(|(_, value)| value.clone())
                .or_else(|| std::env::var_os(os::LIBRARY_PATH))
                .filter(|rest| !rest.is_empty());
            let rest = rest.iter().flat_map(std::env::split_paths);
            let folders = self.library_path.iter().cloned().chain(rest);
            command.env(os::LIBRARY_PATH, std::env::join_paths(folders)?);
        }
        Ok(command)
    }
}

/// A command's words as one printable line that this platform's shell splits back into the same words.
pub fn quote(words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> String {
    os::quote_command(words.into_iter().map(|word| word.as_ref().to_owned()))
}

/// A line that works from `folder`, made to work from anywhere.
pub fn from_folder(folder: &Path, line: &str) -> String {
    os::enter_folder(folder) + line
}

/// Whether a terminal and a report show a text as it is, on one line.
fn is_printable(text: &str) -> bool {
    crate::files::console::one_line(text) == text
}

/// Whether Ctrl-C or a request to terminate has arrived. From then on no child starts, and the
/// process has a few seconds to unwind before it is ended.
pub fn interrupted() -> bool {
    interrupt_status().is_some()
}

/// The exit status that tells a shell of the interrupt, once there has been one.
pub fn interrupt_status() -> Option<i32> {
    os::interrupt_status()
}

/// How long an interrupted process may take to delete its temporary files.
const SECONDS_TO_UNWIND: u32 = 5;
/// How often a waiting thread looks for an interrupt. Nothing else is polled.
const INTERRUPT_CHECK: Duration = Duration::from_millis(25);
