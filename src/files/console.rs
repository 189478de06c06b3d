//! All that ulpgate prints. A closed stream never stops a run, and printed text stays text.

use std::io::{self, ErrorKind, Write};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use super::digest;

static IS_VERBOSE: AtomicBool = AtomicBool::new(false);
static LOST_OUTPUT: Mutex<Option<io::Error>> = Mutex::new(None);

/// Prints a line of a command's result on standard output.
macro_rules! show {
    ($($words:tt)*) => { $crate::files::console::show_line(&format!($($words)*)) };
}

/// Prints a line of progress or advice on standard error.
macro_rules! say {
    ($($words:tt)*) => { $crate::files::console::say_line(&format!($($words)*)) };
}

/// Like [`say!`], under `--verbose` only.
macro_rules! detail {
    ($($words:tt)*) => {
        if $crate::files::console::is_verbose() {
            $crate::files::console::say_line(&format!($($words)*))
        }
    };
}

pub(crate) use detail;
pub(crate) use say;
pub(crate) use show;

pub fn be_verbose() {
    IS_VERBOSE.store(true, Ordering::Relaxed);
}

pub fn is_verbose() -> bool {
    IS_VERBOSE.load(Ordering::Relaxed)
}

pub fn is_on_github() -> bool {
    std::env::var_os("GITHUB_ACTIONS").is_some_and(|value| value == "true")
}

/// The columns that `COLUMNS` or the terminal has. Below 40, no table could be read.
pub fn width() -> Option<usize> {
    let stated = std::env::var("COLUMNS").ok().and_then(|it| it.parse().ok());
    let of_terminal = || Some(::console::Term::stdout().size_checked()?.1.into());
    stated.or_else(of_terminal).map(|width: usize| width.max(40))
}

pub fn show_line(text: &str) {
    print(harmless_line(text));
}

pub fn say_line(text: &str) {
    // There is nowhere left to tell of a standard error that fails.
    _ = io::stderr().write_all(harmless_line(text).as_bytes());
}

/// Writes to standard output as it is: JSON, a diff, or text that is guarded already.
pub fn print(bytes: impl AsRef<[u8]>) {
    let mut out = io::stdout().lock();
    match out.write_all(bytes.as_ref()).and_then(|()| out.flush()) {
        // A reader such as `head` has seen enough.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
        Err(error) => *LOST_OUTPUT.lock().expect("nothing panics here") = Some(error),
        Ok(()) => {}
    }
}

/// Fails, once, if something that was printed never arrived.
pub fn check_output() -> anyhow::Result<()> {
    let lost = LOST_OUTPUT.lock().expect("nothing panics here").take();
    lost.map_or(Ok(()), |error| anyhow::bail!("cannot print: {error}"))
}

/// Does slow, silent work, and says now and then that it goes on: soon at first, then each minute.
pub fn with_heartbeat<T>(doing: &str, work: impl FnOnce() -> T) -> T {
    with_heartbeat_after(Duration::from_secs(5), doing, work)
}

pub fn with_heartbeat_after<T>(mut pause: Duration, doing: &str, work: impl FnOnce() -> T) -> T {
    let (started, (alive, ended)) = (Instant::now(), mpsc::channel::<()>());
    std::thread::scope(move |scope| {
        scope.spawn(move || {
            while ended.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                say!("still {doing}, after {} s", started.elapsed().as_secs());
                pause = (2 * pause).min(Duration::from_secs(60));
            }
        });
        let _until_the_work_ends = alive;
        work()
    })
}

fn harmless_line(text: &str) -> String {
    let line = plain(text) + "\n";
    let may_command = line.contains("::") || line.contains("##[");
    if may_command && is_on_github() { without_commands(&line) } else { line }
}

/// Whole lines, during which GitHub's runner obeys no command that they might spell.
pub fn without_commands(lines: &str) -> String {
    // No text can hold its own digest.
    let token = digest::of_bytes(lines);
    format!("::stop-commands::{token}\n{lines}::{token}::\n")
}

/// Replaces what could move a terminal's cursor or reorder its text. Line breaks stay.
pub fn plain(text: &str) -> String {
    let harmless = |c: char| match c {
        '\n' | '\t' => c,
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}' => '\u{fffd}',
        c if c.is_control() => '\u{fffd}',
        c => c,
    };
    text.replace("\r\n", "\n").chars().map(harmless).collect()
}

pub fn one_line(text: &str) -> String {
    plain(text).replace(['\n', '\t'], " ")
}
