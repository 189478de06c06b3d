//! `ulpgate exec`: run one command and hand back its true status.

use std::ffi::OsString;
use std::io::{Error, ErrorKind};
use std::time::Duration;

use anyhow::Result;

use super::Ending;
use crate::files::console::say;
use crate::process::{DeviceLock, Exit, LINGER, Launch, Streams, Supervision};

/// As in a shell: the command is there but cannot be run.
const NOT_RUNNABLE: i32 = 126;
/// As in a shell: there is no such command.
const NOT_FOUND: i32 = 127;

/// Run a command, wait for all that it starts, and exit with its true status
#[derive(clap::Args)]
#[command(before_help = "Example: ulpgate exec --timeout 600 --lock gpu0 -- ./test_kernels")]
pub struct Args {
    /// End it and all that it started after this long, and exit with 124
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,

    /// Hold this device while the command runs; may be repeated
    #[arg(long = "lock", value_name = "NAME")]
    locks: Vec<String>,

    /// How long to wait for an idle process that it leaves [default: 10]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    linger: Option<Duration>,

    /// Take what is left after --linger for a daemon, even if it keeps stdout
    #[arg(long)]
    allow_daemons: bool,

    /// The program and its arguments; no shell reads them
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
}

pub(super) fn seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|number| Duration::try_from_secs_f64(number).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("expected a number of seconds above 0")
}

pub fn run(args: Args) -> Result<Ending> {
    let _held = DeviceLock::acquire_all(args.locks)?;
    let mut launch = Launch::new(&args.command[0]).args(&args.command[1..]);
    launch.timeout = args.timeout;
    let supervision = Supervision {
        streams: Streams::Shared,
        linger: args.linger.unwrap_or(LINGER),
        expects_daemons: args.allow_daemons,
    };
    let exit = match launch.run_with(&supervision) {
        Ok(finished) => finished.exit,
        Err(error) => {
            say!("error: {error:#}");
            let missing = error.downcast_ref().map(Error::kind) == Some(ErrorKind::NotFound);
            return Ok(Ending::Child(if missing { NOT_FOUND } else { NOT_RUNNABLE }));
        }
    };
    if !exit.success() {
        say!("ulpgate: {} {exit}", launch.program.display());
    }
    if let Exit::Unaccounted(_) = exit {
        say!("ulpgate: wait longer with --linger, or pass --allow-daemons if it is a daemon");
    }
    Ok(Ending::Child(exit.shell_status()))
}
