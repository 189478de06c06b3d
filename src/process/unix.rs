//! Process trees, interrupts and shell quoting on Unix. `windows.rs` has the same functions.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::mpsc::Sender;
use std::sync::{Arc, Once};
use std::time::Duration;

use libc::c_int;

use super::spawner::ChildCommand;
use super::supervise::{Event, Survivors};
use super::{Exit, Launch, SECONDS_TO_UNWIND, is_printable, keeper, secrets};

pub const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";

/// A child and all its descendants. Dropping it kills them.
pub struct Tree {
    keeper: u32,
    line: Arc<UnixStream>,
}

impl Tree {
    /// A child in the `foreground` may read the terminal, and gets its Ctrl-C. `connect` gives a
    /// command its standard streams.
    pub fn spawn(
        mut command: Command,
        foreground: bool,
        connect: impl FnOnce(&mut Command) -> io::Result<()>,
        events: Sender<Event>,
    ) -> io::Result<Self> {
        let (line, far_end) = UnixStream::pair()?;
        let child = if foreground { None } else { ChildCommand::take_over(&mut command) };
        connect(&mut command)?;
        match child {
            Some(_) => command.stdin(OwnedFd::from(far_end)),
            // SAFETY: `split` is made to run here, and is async-signal-safe.
            None => unsafe {
                command.pre_exec(move || keeper::split(far_end.as_raw_fd(), !foreground))
            },
        };
        let mut keeper = command.spawn()?;
        drop(command);
        // A keeper that does not take it has ended, which is reported below.
        child.map(|child| child.send(&line));
        let tree = Self { keeper: keeper.id(), line: Arc::new(line) };
        let line = Arc::clone(&tree.line);
        std::thread::Builder::new().spawn(move || {
            let mut report = keeper::Report::default();
            while (&*line).read_exact(bytemuck::bytes_of_mut(&mut report)).is_ok() {
                let exit = |status| exit_of(ExitStatus::from_raw(status));
                let event = match report {
                    [keeper::NOT_STARTED, error] => {
                        Event::NotStarted(io::Error::from_raw_os_error(error))
                    }
                    [1, status] => Event::ChildEnded(exit(status)),
                    [_, status] => Event::OrphanEnded(exit(status)),
                };
                events.send(event).ok();
            }
            // A keeper that someone killed has not seen its tree to the end.
            if !keeper.wait().is_ok_and(|status| status.success()) {
                events.send(Event::OrphanEnded(Exit::Unaccounted("its processes".into()))).ok();
            }
            events.send(Event::TreeEmpty).ok();
        })?;
        Ok(tree)
    }

    pub fn ask_to_stop(&self) {
        // An error here and in `kill` means that the tree is empty already.
        (&*self.line).write_all(b"!").ok();
    }

    pub fn kill(&self) {
        self.line.shutdown(Shutdown::Write).ok();
    }

    /// Lets the tree run until this process ends, which closes the line.
    pub fn end_with_this_process(self) {
        std::mem::forget(self);
    }

    pub fn survivors(&self) -> Survivors {
        // SAFETY: neither call takes a pointer. rustix has no value for a container's session 0.
        let (session, ticks) = unsafe { (libc::getsid(0), libc::sysconf(libc::_SC_CLK_TCK)) };
        let mut survivors = Survivors { detached: true, ..Survivors::default() };
        let mut pending = children_of(self.keeper);
        while let Some(pid) = pending.pop() {
            pending.extend(children_of(pid));
            let stat = fs::read(format!("/proc/{pid}/stat")).unwrap_or_default();
            let stat = String::from_utf8_lossy(&stat);
            let Some((name, fields)) = stat.split_once('(').and_then(|(_, s)| s.rsplit_once(") "))
            else {
                continue;
            };
            // Numbered as in proc(5): 6 is the session, 14 to 17 its own and its children's time.
            let field = |n: usize| fields.split(' ').nth(n - 3)?.parse::<u32>().ok();
            let used: f64 = (14..=17).filter_map(field).map(f64::from).sum();
            survivors.names.push(format!("{name} (process {pid})"));
            survivors.cpu_time += Duration::from_secs_f64(used / ticks as f64);
            survivors.detached &= field(6) != Some(session.cast_unsigned());
        }
        survivors
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        self.kill();
    }
}

fn children_of(pid: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok());
    lists.collect::<String>().split_whitespace().filter_map(|pid| pid.parse().ok()).collect()
}

fn exit_of(status: ExitStatus) -> Exit {
    status.code().map_or_else(|| Exit::Signal(status.signal().unwrap_or(0)), Exit::Status)
}

pub fn was_told_to_stop(exit: &Exit) -> bool {
    matches!(exit, Exit::Signal(libc::SIGTERM | libc::SIGPIPE))
}

pub fn signal_name(signal: i32) -> Option<&'static str> {
    macro_rules! name_among {
        ($($name:ident)*) => {
            match signal { $(libc::$name => Some(stringify!($name)),)* _ => None }
        };
    }
    name_among!(SIGHUP SIGINT SIGQUIT SIGILL SIGTRAP SIGABRT SIGBUS SIGFPE SIGKILL SIGUSR1 SIGSEGV
        SIGUSR2 SIGPIPE SIGALRM SIGTERM SIGXCPU SIGXFSZ SIGSYS)
}

pub fn outputs_are_one_file() -> bool {
    let identity = |descriptor: BorrowedFd| {
        rustix::fs::fstat(descriptor).ok().map(|found| (found.st_dev, found.st_ino))
    };
    identity(io::stdout().as_fd()) == identity(io::stderr().as_fd())
}

static INTERRUPT: AtomicI32 = AtomicI32::new(0);

pub fn interrupt_status() -> Option<i32> {
    Some(INTERRUPT.load(Ordering::SeqCst)).filter(|signal| *signal != 0).map(|signal| 128 + signal)
}

pub fn catch_interrupts() {
    extern "C" fn out_of_time(_: c_int) {
        // SAFETY: `_exit` is async-signal-safe.
        unsafe { libc::_exit(128 + INTERRUPT.load(Ordering::SeqCst)) }
    }
    extern "C" fn interrupt(signal: c_int) {
        if INTERRUPT.compare_exchange(0, signal, Ordering::SeqCst, Ordering::SeqCst).is_ok() {
            // SAFETY: both calls are async-signal-safe, and so is the handler.
            unsafe {
                libc::signal(libc::SIGALRM, out_of_time as extern "C" fn(c_int) as _);
                libc::alarm(SECONDS_TO_UNWIND);
            }
        }
    }
    static CAUGHT: Once = Once::new();
    // SAFETY: the handler is async-signal-safe.
    CAUGHT.call_once(|| unsafe {
        // Inherited as ignored, SIGCHLD would make the system discard our children's statuses.
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
            let before = libc::signal(signal, interrupt as extern "C" fn(c_int) as _);
            // That is how `nohup` works.
            if signal == libc::SIGHUP && before == libc::SIG_IGN {
                libc::signal(signal, libc::SIG_IGN);
            }
        }
    });
}

fn quote_word(word: impl AsRef<OsStr>) -> String {
    // `shlex` would quote every `--flag=value` and `a,b`, which no shell needs.
    let plain = |c: char| c.is_ascii_alphanumeric() || "_-+=.,:/@".contains(c);
    match word.as_ref().to_str().filter(|text| is_printable(text)) {
        Some(text) if !text.is_empty() && !text.starts_with('=') && text.chars().all(plain) => {
            text.into()
        }
        Some(text) => format!("'{}'", text.replace('\'', r"'\''")),
        None => by_printf(word.as_ref().as_encoded_bytes()),
    }
}

/// Not every `sh` has `$'..'`.
fn by_printf(word: &[u8]) -> String {
    let spell = |&byte: &u8| match byte.is_ascii_alphanumeric() || b"_./".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("\\{byte:03o}"),
    };
    // A substitution drops the line breaks at its end. A new shell's `IFS` has one in third place.
    let breaks = word.iter().rev().take_while(|&&byte| byte == b'\n').count();
    let format: String = word[..word.len() - breaks].iter().map(spell).collect();
    format!("\"$(printf '{format}'){}\"", "${IFS#??}".repeat(breaks))
}

pub fn quote_command(words: impl Iterator<Item = OsString>) -> String {
    let quote = |(index, word): (usize, OsString)| match quote_word(&word) {
        // Bare and in first place, it would be an assignment.
        bare if index == 0 && *bare == word && bare.contains('=') => format!("'{bare}'"),
        quoted => quoted,
    };
    words.enumerate().map(quote).collect::<Vec<_>>().join(" ")
}

pub fn enter_folder(folder: &std::path::Path) -> String {
    format!("cd {} && ", quote_word(folder))
}

pub fn make_folder(folder: &std::path::Path) -> String {
    format!("mkdir -p {} && ", quote_word(folder))
}

pub fn command_line(launch: &Launch) -> String {
    let mut line = launch.cwd.as_deref().map(enter_folder).unwrap_or_default();
    for name in &launch.env_unset {
        line += &format!("unset {} && ", quote_word(name));
    }
    for (name, value) in &launch.env {
        let value = match secrets::source_of(name, value) {
            Some(source) => format!("\"${{{}:?{}}}\"", source.variable, source.advice),
            None => quote_word(value),
        };
        line += &format!("{}={value} ", quote_word(name));
    }
    if !launch.library_path.is_empty() {
        let folders: Vec<_> = launch.library_path.iter().map(|dir| dir.as_os_str()).collect();
        let folders = quote_word(folders.join(OsStr::new(":")));
        line += &format!("{LIBRARY_PATH}={folders}${{{LIBRARY_PATH}:+:${LIBRARY_PATH}}} ");
    }
    line + &super::quote(launch.words())
}
