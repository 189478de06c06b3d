//! Starts a child and its keeper from a new, small copy of this program.
//!
//! A fork costs in proportion to the memory in use, which grows with the plan, so forking for each
//! job would take time quadratic in the number of cases. Starting a program always costs the same.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};

use serde::{Deserialize, Serialize};

use super::keeper;

const ROLE: &str = "--keep-a-child";
/// It stays this program even if a build replaces the file.
const THIS_PROGRAM: &str = "/proc/self/exe";

/// From about this peak of memory on, a fork is the dearer way.
const LARGE_KIB: libc::c_long = 48 << 10;

/// Never so in a program that has the library inside it.
static CAN_PLAY_THE_ROLE: AtomicBool = AtomicBool::new(false);

/// The child's command. It goes down the keeper's line, so that the child's environment, such as
/// its `LD_PRELOAD`, does not act on the keeper.
#[derive(Deserialize, Serialize)]
pub struct ChildCommand {
    program: OsString,
    args: Vec<OsString>,
    env: Vec<(OsString, Option<OsString>)>,
    cwd: Option<OsString>,
}

impl ChildCommand {
    /// Puts this program in the place of a command that takes no input, if that pays.
    pub fn take_over(command: &mut Command) -> Option<Self> {
        // SAFETY: all zeros is a valid `rusage`, and the pointer is valid for the call.
        let usage = unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            libc::getrusage(libc::RUSAGE_SELF, &mut usage);
            usage
        };
        (CAN_PLAY_THE_ROLE.load(Ordering::Relaxed) && usage.ru_maxrss > LARGE_KIB).then(|| {
            let child = std::mem::replace(command, Command::new(THIS_PROGRAM));
            command.arg0("ulpgate").arg(ROLE);
            Self {
                program: child.get_program().into(),
                args: child.get_args().map(Into::into).collect(),
                env: child.get_envs().map(|(name, to)| (name.into(), to.map(Into::into))).collect(),
                cwd: child.get_current_dir().map(Into::into),
            }
        })
    }

    pub fn send(&self, mut line: &UnixStream) -> io::Result<()> {
        let text = serde_json::to_vec(self)?;
        line.write_all(&[&text.len().to_ne_bytes(), &text[..]].concat())
    }

    /// Reads no further than its end, since the keeper's orders follow.
    fn receive(mut line: &UnixStream) -> io::Result<Self> {
        let mut length = [0; size_of::<usize>()];
        line.read_exact(&mut length)?;
        let mut text = vec![0; usize::from_ne_bytes(length)];
        line.read_exact(&mut text)?;
        Ok(serde_json::from_slice(&text)?)
    }

    /// Returns only if the child cannot start.
    fn run(self, line: &UnixStream) -> io::Error {
        let (mut command, line) = (Command::new(self.program), line.as_raw_fd());
        command.args(self.args).stdin(Stdio::null());
        for (name, value) in self.env {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        self.cwd.into_iter().for_each(|cwd| _ = command.current_dir(cwd));
        // SAFETY: this process has one thread, and goes on to `exec`.
        unsafe { command.pre_exec(move || keeper::split(line, true)) }.exec()
    }
}

/// Becomes a keeper if the command line says so, and then does not return.
pub fn keep_if_asked() {
    if std::env::args_os().skip(1).ne([ROLE]) {
        // Started as `ld.so ulpgate`, the running program is the loader.
        // SAFETY: the call takes no pointer.
        #[cfg(target_os = "linux")]
        let has_loader = unsafe { libc::getauxval(libc::AT_BASE) } != 0;
        #[cfg(not(target_os = "linux"))]
        let has_loader = false;
        return CAN_PLAY_THE_ROLE
            .store(has_loader && Path::new(THIS_PROGRAM).exists(), Ordering::Relaxed);
    }
    if let Ok(mut line) = io::stdin().as_fd().try_clone_to_owned().map(UnixStream::from) {
        let error =
            ChildCommand::receive(&line).map_or_else(|error| error, |child| child.run(&line));
        let report: keeper::Report =
            [keeper::NOT_STARTED, error.raw_os_error().unwrap_or(libc::EINVAL)];
        line.write_all(bytemuck::bytes_of(&report)).ok();
    }
    std::process::exit(127);
}
