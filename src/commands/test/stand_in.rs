//! What CTest or Meson starts in a test's place: this program, in two roles.
//!
//! The front is all that the tool sees. It passes on the test's output and ends as the test did.
//! The warden supervises the test. It outlives the front if the test leaves a daemon, such as a
//! fixture's server, which would otherwise end with it.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use super::exchange::{Ended, Exchange, Order};
use super::results;
use crate::files::console::say;
use crate::process::{Daemons, Exit, Finished, LINGER, Launch, Streams, Supervision};

/// Each is followed by the exchange's folder, a ticket and the test's command.
pub const FRONT: &str = "--stand-in-for-test";
const WARDEN: &str = "--supervise-test";
/// In place of a ticket, before a command that only lists tests.
pub const NO_TICKET: &str = "-";
/// Followed by a folder and a command to run there.
pub const WITHIN: &str = "--stand-in-within";

const SETUP_LINGER: Duration = Duration::from_secs(2);
/// A test's output is kept on disk, and the tool keeps it in memory.
const MOST_OUTPUT: u64 = 1 << 30;

/// Plays the role that the command line names, if it names one, and then does not return.
pub fn stand_in_if_asked() {
    let words: Vec<_> = std::env::args_os().skip(1).collect();
    let played = match &words[..] {
        [role, folder, program, args @ ..] if role == WITHIN => {
            within(folder.as_ref(), program.as_ref(), args)
        }
        [role, _, ticket, program, args @ ..] if role == FRONT && ticket == NO_TICKET => {
            within(".".as_ref(), program.as_ref(), args)
        }
        [role, folder, ticket, command @ ..] if role == FRONT || role == WARDEN => {
            let exchange = Exchange { folder: folder.into() };
            match ticket.to_str().and_then(|ticket| exchange.order_with(ticket)) {
                Some((number, order)) if role == FRONT => {
                    front(&exchange, number, &order, &words[1..])
                }
                Some((number, order)) => warden(&exchange, number, &order, command),
                None => Err(anyhow::anyhow!("this test was not in the plan")),
            }
        }
        _ => return,
    };
    os::end_as(played.inspect_err(|error| say!("ulpgate: {error:#}")).ok().flatten())
}

fn within(folder: &Path, program: &Path, args: &[OsString]) -> Result<Option<Exit>> {
    std::env::set_current_dir(folder)?;
    let status = Command::new(program).args(args).status();
    let status = status.with_context(|| format!("cannot start {}", program.display()))?;
    Ok(status.code().map(Exit::Status))
}

/// Returns the status that the tool would have seen without a stand-in, if there is one.
fn front(
    exchange: &Exchange,
    number: usize,
    order: &Order,
    words: &[OsString],
) -> Result<Option<Exit>> {
    let paths = exchange.outputs(number);
    let (stdout, stderr) = (File::create_new(&paths[0])?, File::create_new(&paths[1])?);
    // CTest reads both outputs from one pipe, in the order written.
    let stderr = if order.ctest.is_some() { stdout.try_clone()? } else { stderr };
    let mut written = [File::open(&paths[0])?, File::open(&paths[1])?];
    os::keep_outputs_private();
    let mut warden = Command::new(std::env::current_exe()?);
    let mut warden = warden.arg(WARDEN).args(words).stdout(stdout).stderr(stderr).spawn()?;
    let (started, mut passed_on) = (Instant::now(), 0);
    loop {
        // In this order, nothing that the warden did before it ended is missed.
        let is_gone = warden.try_wait()?.is_some();
        let ended = exchange.ended(number);
        passed_on +=
            pass_on(&mut written[0], io::stdout())? + pass_on(&mut written[1], io::stderr())?;
        if passed_on > MOST_OUTPUT {
            warden.kill()?;
            let exit = Err("its output is past the limit of 1 GiB".into());
            exchange.note_end(number, &Ended { exit, elapsed: started.elapsed() })?;
            return Ok(None);
        }
        match ended.map(|ended| ended.exit) {
            Some(Ok(Exit::HandedOver(_))) => return Ok(Some(Exit::Status(0))),
            Some(exit) => return Ok(exit.ok()),
            None if is_gone => bail!("the test's supervisor was ended"),
            None => {}
        }
        // A quick test is seen to end quickly, and a slow one costs little.
        let (least, most) = (Duration::from_millis(1), Duration::from_millis(20));
        std::thread::sleep((started.elapsed() / 20).clamp(least, most));
    }
}

/// Copies what has been added to a file so far.
fn pass_on(file: &mut File, mut to: impl Write) -> io::Result<u64> {
    let length = file.metadata()?.len();
    let count = io::copy(&mut io::Read::take(file, length), &mut to)?;
    to.flush().map(|()| count)
}

fn warden(
    exchange: &Exchange,
    number: usize,
    order: &Order,
    command: &[OsString],
) -> Result<Option<Exit>> {
    let started = Instant::now();
    let supervised = supervise(exchange, number, order, command);
    let has_daemons = matches!(supervised, Ok((_, Some(_))));
    let exit = match supervised {
        Ok((_, Some(Daemons { names, keep_output: true }))) if !order.may_keep_output => {
            Err(format!("it left {names} with its output open, which its tool would wait for"))
        }
        Ok((finished, _)) => Ok(finished.exit),
        Err(error) => Err(format!("not run: {error:#}")),
    };
    exchange.note_end(number, &Ended { exit, elapsed: started.elapsed() })?;
    if has_daemons {
        // The ulpgate that started the tool ends this process when it ends itself.
        loop {
            std::thread::park();
        }
    }
    Ok(Some(Exit::Status(0)))
}

fn supervise(
    exchange: &Exchange,
    number: usize,
    order: &Order,
    command: &[OsString],
) -> Result<(Finished, Option<Daemons>)> {
    let (program, args) = command.split_first().context("it has no command")?;
    let program = match &order.ctest {
        Some(lookup) => lookup.program(number)?,
        None => program.into(),
    };
    if let Some(built) = &order.built {
        ensure!(built.exists(), "it needs {}, which does not exist", built.display());
    }
    let mut launch = Launch::new(program).args(args);
    launch.timeout = order.time_limit;
    exchange.note_command(number, &launch)?;
    std::fs::create_dir_all(exchange.results(number))?;
    launch.env(results::VARIABLE, exchange.results(number)).run_and_list_daemons(&Supervision {
        streams: Streams::Shared,
        linger: if order.is_setup { SETUP_LINGER } else { LINGER },
        expects_daemons: order.is_setup,
    })
}

#[cfg(unix)]
mod os {
    use super::Exit;

    /// A child inherits only the outputs that it is given.
    pub fn keep_outputs_private() {}

    /// Anything but a status or a signal becomes a crash.
    pub fn end_as(exit: Option<Exit>) -> ! {
        let no_core = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: the one pointer is valid for its call. `_exit` skips the checks of a sanitizer
        // that was preloaded for the test.
        unsafe {
            let signal = match exit {
                Some(Exit::Status(status)) => libc::_exit(status),
                Some(Exit::Signal(signal)) => signal,
                _ => libc::SIGKILL,
            };
            libc::setrlimit(libc::RLIMIT_CORE, &no_core);
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
            libc::abort()
        }
    }
}

#[cfg(windows)]
mod os {
    use std::os::windows::io::AsRawHandle;

    use windows_sys::Win32::Foundation::{HANDLE_FLAG_INHERIT, SetHandleInformation};

    use super::Exit;

    const STATUS_UNSUCCESSFUL: i32 = 0xC000_0001_u32.cast_signed();

    /// The tool would wait for a warden that had inherited its pipes.
    pub fn keep_outputs_private() {
        for handle in [std::io::stdout().as_raw_handle(), std::io::stderr().as_raw_handle()] {
            // SAFETY: the call takes any value as a handle.
            unsafe { SetHandleInformation(handle, HANDLE_FLAG_INHERIT, 0) };
        }
    }

    /// Anything but a status becomes a crash.
    pub fn end_as(exit: Option<Exit>) -> ! {
        match exit {
            Some(Exit::Status(status)) => std::process::exit(status),
            _ => std::process::exit(STATUS_UNSUCCESSFUL),
        }
    }
}
