//! Process trees, interrupts and shell quoting on Windows. `unix.rs` has the same functions.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io;
use std::os::windows::io::AsRawHandle;
use std::os::windows::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError};
use std::time::Duration;

use windows_sys::Win32::Foundation::{CompareObjectHandles, STATUS_CONTROL_C_EXIT};
use windows_sys::Win32::System::Diagnostics::Debug::{SEM_FAILCRITICALERRORS, SetErrorMode};
use windows_sys::Win32::System::Threading::CREATE_SUSPENDED;

use super::job::{Job, Member, Message};
use super::supervise::{Event, Survivors};
use super::{Exit, Launch, SECONDS_TO_UNWIND, is_printable, secrets};
use crate::files::console::say;

pub const LIBRARY_PATH: &str = "PATH";

/// A child and all its descendants. Dropping it kills them.
pub struct Tree(Arc<Family>);

struct Family {
    job: Job,
    living: Mutex<HashMap<u32, Member>>,
}

impl Tree {
    /// Every child shares our console, so there is no foreground to give.
    pub fn spawn(
        mut command: Command,
        _: bool,
        connect: impl FnOnce(&mut Command) -> io::Result<()>,
        events: Sender<Event>,
    ) -> io::Result<Self> {
        connect(&mut command)?;
        let job = Job::new()?;
        // Suspended, it cannot start anything before it is in the job.
        let mut child = command.creation_flags(CREATE_SUSPENDED).spawn()?;
        drop(command);
        job.adopt_and_resume(&child).inspect_err(|_| drop(child.kill()))?;
        let tree = Self(Arc::new(Family { job, living: Mutex::default() }));
        let family = Arc::clone(&tree.0);
        std::thread::Builder::new().spawn(move || {
            family.watch(child.id(), |event| drop(events.send(event)));
            // Until here, this handle keeps the child's number from being given to another.
            drop(child);
        })?;
        Ok(tree)
    }

    /// Windows has no way to ask. After Ctrl-C the console has done so; otherwise this kills.
    pub fn ask_to_stop(&self) {
        if interrupt_status().is_none() {
            self.kill();
        }
    }

    pub fn kill(&self) {
        self.0.job.terminate();
    }

    /// Lets the tree run until this process ends, which closes the job.
    pub fn end_with_this_process(self) {
        std::mem::forget(self);
    }

    pub fn survivors(&self) -> Survivors {
        let describe =
            |(pid, member): (&u32, &Member)| format!("{} (process {pid})", member.name());
        let names = self.0.living().iter().map(describe).collect();
        Survivors { names, cpu_time: self.0.job.cpu_time(), detached: false }
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        self.kill();
    }
}

impl Family {
    fn living(&self) -> MutexGuard<'_, HashMap<u32, Member>> {
        self.living.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Reports the child, and each process that outlives its parent, until none is left.
    fn watch(&self, child: u32, report: impl Fn(Event)) {
        let ended = |pid: u32| {
            let Some(member) = self.living().remove(&pid) else { return };
            let unknown = || Exit::Unaccounted(format!("process {pid}"));
            let exit = member.wait().map_or_else(unknown, Exit::Status);
            if pid == child {
                report(Event::ChildEnded(exit));
            } else if !self.living().contains_key(&member.parent) {
                report(Event::OrphanEnded(exit));
            }
        };
        loop {
            match self.job.next_message() {
                Message::Started(pid) => match Member::open(pid) {
                    Some(member) => drop(self.living().insert(pid, member)),
                    // It has come and gone already, and nobody is left who can have seen how.
                    None if self.living().values().all(Member::has_ended) => {
                        report(Event::OrphanEnded(Exit::Unaccounted(format!("process {pid}"))));
                    }
                    None => {}
                },
                Message::Ended(pid) => ended(pid),
                Message::Empty => break,
            }
        }
        // Windows does not promise to deliver every message.
        ended(child);
        let unreported: Vec<u32> = self.living().keys().copied().collect();
        unreported.into_iter().for_each(ended);
        report(Event::TreeEmpty);
    }
}

pub fn was_told_to_stop(exit: &Exit) -> bool {
    *exit == Exit::Status(STATUS_CONTROL_C_EXIT)
}

pub fn signal_name(_: i32) -> Option<&'static str> {
    None
}

pub fn outputs_are_one_file() -> bool {
    // SAFETY: the call only compares; it accepts any value as a handle.
    unsafe { CompareObjectHandles(io::stdout().as_raw_handle(), io::stderr().as_raw_handle()) != 0 }
}

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

pub fn interrupt_status() -> Option<i32> {
    INTERRUPTED.load(Ordering::SeqCst).then_some(STATUS_CONTROL_C_EXIT)
}

pub fn catch_interrupts() {
    static CAUGHT: Once = Once::new();
    CAUGHT.call_once(|| {
        // Children inherit this: a missing DLL then gives a status, not a dialog that waits.
        // SAFETY: the call takes no pointer.
        unsafe { SetErrorMode(SEM_FAILCRITICALERRORS) };
        let caught = ctrlc::set_handler(|| {
            INTERRUPTED.store(true, Ordering::SeqCst);
            std::thread::sleep(Duration::from_secs(SECONDS_TO_UNWIND.into()));
            std::process::exit(STATUS_CONTROL_C_EXIT);
        });
        if let Err(error) = caught {
            say!("warning: Ctrl-C will leave temporary files behind: {error}");
        }
    });
}

/// PowerShell takes typographic single quotes for the plain one.
fn literal(text: &str) -> String {
    let copies = |c| std::iter::repeat_n(c, if "'‘’‚‛".contains(c) { 2 } else { 1 });
    let spell = |c: char| match is_printable(c.encode_utf8(&mut [0; 4])) {
        true => copies(c).collect(),
        false => format!("'+[char]{}+'", u32::from(c)),
    };
    let quoted = format!("'{}'", text.chars().map(spell).collect::<String>());
    if is_printable(text) { quoted } else { format!("({quoted})") }
}

pub fn quote_command(words: impl Iterator<Item = OsString>) -> String {
    let quote = |word: OsString| {
        let word = word.to_string_lossy().into_owned();
        // PowerShell splits `-a.b` and `-a:b` in two.
        let marks = if word.starts_with('-') { "_-=" } else { r"_-=./\:" };
        let plain = |c: char| c.is_ascii_alphanumeric() || marks.contains(c);
        if !word.is_empty() && word != "--" && word.chars().all(plain) {
            word
        } else {
            literal(&word)
        }
    };
    let line = words.map(quote).collect::<Vec<_>>().join(" ");
    // Without the call operator, a quoted program is only a string.
    if line.starts_with(['\'', '(']) { format!("& {line}") } else { line }
}

pub fn enter_folder(folder: &std::path::Path) -> String {
    format!("cd -LiteralPath {}; ", literal(&folder.to_string_lossy()))
}

pub fn make_folder(folder: &std::path::Path) -> String {
    format!("$null = [IO.Directory]::CreateDirectory({}); ", literal(&folder.to_string_lossy()))
}

pub fn command_line(launch: &Launch) -> String {
    let mut line = launch.cwd.as_deref().map(enter_folder).unwrap_or_default();
    // Assigning nothing removes a variable.
    let unset = launch.env_unset.iter().map(|name| (name, "$null".to_owned()));
    let set = launch.env.iter().map(|(name, value)| match secrets::source_of(name, value) {
        Some(secrets::Source { variable: from, advice }) => (
            name,
            format!("if ($env:{from}) {{ $env:{from} }} else {{ throw '{from}: {advice}' }}"),
        ),
        None => (name, literal(&value.to_string_lossy())),
    });
    for (name, value) in unset.chain(set) {
        let name = name.to_string_lossy().replace('`', "``").replace('}', "`}");
        line += &format!("${{env:{name}}} = {value}; ");
    }
    if !launch.library_path.is_empty() {
        let folders: Vec<_> = launch.library_path.iter().map(|dir| dir.to_string_lossy()).collect();
        line += &format!("$env:PATH = {} + $env:PATH; ", literal(&(folders.join(";") + ";")));
    }
    line + &super::quote(launch.words())
}
