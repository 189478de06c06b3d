//! How long to wait for a tree of processes, and which of its statuses counts.
//!
//! When the child has exited, what it left behind may be doing its work (`_execv` on Windows) or
//! may be a daemon that never exits. Work computes, or writes to the child's output.

use std::io;
use std::process::Command;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use super::os::{self, Tree};
use super::output::{Captured, Outputs, Streams};
use super::{Exit, Finished, INTERRUPT_CHECK, interrupted};
use crate::files::console::say;

/// How long an idle process left behind is waited for, unless set.
pub const LINGER: Duration = Duration::from_secs(10);
/// How long a busy process left behind is waited for when there is no time limit.
const LONGEST_HANDOVER: Duration = Duration::from_secs(600);
/// Between asking a tree to stop and killing it.
const GRACE: Duration = Duration::from_secs(1);
/// For killed processes to vanish and their output to arrive; a driver can hold one for ever.
const SETTLE: Duration = Duration::from_secs(3);

/// What differs between running an engine, a test and a user's command.
#[derive(Clone, Debug)]
pub struct Supervision {
    pub streams: Streams,
    /// How long an idle process left behind is waited for.
    pub linger: Duration,
    /// Takes an idle process for a daemon, even if it keeps the output.
    pub expects_daemons: bool,
}

impl Default for Supervision {
    fn default() -> Self {
        Self { streams: Streams::Captured, linger: LINGER, expects_daemons: false }
    }
}

/// What a child left running, and what was taken for daemons. They end when this process does.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Daemons {
    pub names: String,
    pub keep_output: bool,
}

pub(super) enum Event {
    #[cfg(unix)]
    NotStarted(io::Error),
    ChildEnded(Exit),
    /// A process ended that no parent was left to wait for.
    OrphanEnded(Exit),
    TreeEmpty,
    OutputClosed(io::Result<()>),
}

/// The processes of a tree that are still running.
#[derive(Default)]
pub(super) struct Survivors {
    pub names: Vec<String>,
    pub cpu_time: Duration,
    /// All have declared themselves daemons by starting a session of their own.
    pub detached: bool,
}

pub(super) fn run(
    command: Command,
    timeout: Option<Duration>,
    supervision: &Supervision,
) -> io::Result<(Finished, Option<Daemons>)> {
    os::catch_interrupts();
    let started = Instant::now();
    let finished = |exit, [stdout, stderr]: [Captured; 2], daemons| {
        Ok((Finished { exit, stdout, stderr, elapsed: started.elapsed() }, daemons))
    };
    if interrupted() {
        return finished(Exit::Interrupted, Default::default(), None);
    }
    let (sender, events) = mpsc::channel();
    let mut outputs = Outputs::default();
    let connect = |command: &mut Command| {
        outputs = Outputs::connect(command, supervision.streams, &sender)?;
        Ok(())
    };
    let tree =
        Tree::spawn(command, supervision.streams == Streams::Shared, connect, sender.clone())?;
    drop(sender);
    let mut watch = Watch {
        open_pipes: outputs.pipes,
        outputs,
        tree,
        events,
        child: None,
        failed_orphan: None,
        not_started: None,
        empty: false,
    };
    let exit = match watch.wait(started, timeout, supervision) {
        Waited::AllEnded => watch.status(),
        Waited::Daemons(names) => {
            let daemons = Daemons { names, keep_output: watch.open_pipes > 0 };
            let (status, outputs) = (watch.status(), watch.outputs.take());
            watch.tree.end_with_this_process();
            return finished(status, outputs, Some(daemons));
        }
        Waited::GaveUp(reason) => {
            // Read first: the statuses of the processes that are ended now mean nothing.
            let known = watch.status();
            let failed_by_itself = watch.child.is_some() && !known.success();
            watch.end_tree();
            if failed_by_itself { known } else { reason }
        }
    };
    if let Some(error) = watch.not_started {
        return Err(error);
    }
    // Ctrl-C at a terminal may reach the child first; how it then ended says nothing about it.
    finished(if interrupted() { Exit::Interrupted } else { exit }, watch.outputs.take(), None)
}

enum Waited {
    AllEnded,
    Daemons(String),
    GaveUp(Exit),
}

struct Watch {
    tree: Tree,
    events: Receiver<Event>,
    outputs: Outputs,
    open_pipes: usize,
    child: Option<(Exit, Instant)>,
    failed_orphan: Option<Exit>,
    not_started: Option<io::Error>,
    empty: bool,
}

/// What the processes left behind had done at some moment.
struct Progress {
    at: Instant,
    bytes: u64,
    cpu_time: Duration,
}

/// What the processes left behind seem to be.
enum Leftovers {
    Working,
    Daemons,
    Idle,
}

impl Watch {
    fn wait(&mut self, started: Instant, timeout: Option<Duration>, how: &Supervision) -> Waited {
        let mut last_look: Option<Progress> = None;
        while !self.done() {
            if interrupted() {
                return Waited::GaveUp(Exit::Interrupted);
            }
            if let Some(limit) = timeout.filter(|limit| started.elapsed() >= *limit) {
                // A limit shorter than the linger must not turn a daemon into a time-out.
                return match last_look.as_mut().and_then(|look| self.look_again(look, how)) {
                    Some((Leftovers::Daemons, names)) => Waited::Daemons(names),
                    _ => Waited::GaveUp(Exit::TimedOut(limit)),
                };
            }
            let left = timeout.map(|limit| limit.saturating_sub(started.elapsed()));
            if self.receive(left.unwrap_or(Duration::MAX).min(INTERRUPT_CHECK)) || self.empty {
                continue;
            }
            let Some((_, child_ended)) = self.child else { continue };
            let look = last_look.get_or_insert_with(|| self.progress(&self.tree.survivors()));
            if look.at.elapsed() < how.linger {
                continue;
            }
            let patient = timeout.is_some() || child_ended.elapsed() < LONGEST_HANDOVER;
            match self.look_again(look, how) {
                Some((Leftovers::Daemons, names)) => return Waited::Daemons(names),
                Some((Leftovers::Working, _)) if patient => {}
                Some((_, names)) => return Waited::GaveUp(Exit::Unaccounted(names)),
                // The last one has just ended, and its status is on the way.
                None => {}
            }
        }
        Waited::AllEnded
    }

    /// Judges and names what is left by what it has done since the `last` look.
    fn look_again(&self, last: &mut Progress, how: &Supervision) -> Option<(Leftovers, String)> {
        let survivors = self.tree.survivors();
        let before = std::mem::replace(last, self.progress(&survivors));
        let let_go = self.outputs.pipes > 0 && self.open_pipes == 0;
        // A daemon's timers use some processor time, but not a twentieth of it.
        let kind = if last.cpu_time.saturating_sub(before.cpu_time) > before.at.elapsed() / 20 {
            Leftovers::Working
        } else if let_go || survivors.detached || how.expects_daemons {
            Leftovers::Daemons
        } else if last.bytes > before.bytes {
            Leftovers::Working
        } else {
            Leftovers::Idle
        };
        (!survivors.names.is_empty()).then(|| (kind, survivors.names.join(", ")))
    }

    fn progress(&self, survivors: &Survivors) -> Progress {
        let bytes = self.outputs.bytes_so_far();
        Progress { at: Instant::now(), bytes, cpu_time: survivors.cpu_time }
    }

    fn done(&self) -> bool {
        self.empty && self.open_pipes == 0
    }

    /// Takes in the next event, if one comes in time.
    fn receive(&mut self, patience: Duration) -> bool {
        let Ok(event) = self.events.recv_timeout(patience) else { return false };
        match event {
            #[cfg(unix)]
            Event::NotStarted(error) => self.not_started = Some(error),
            Event::ChildEnded(exit) => self.child = Some((exit, Instant::now())),
            Event::OrphanEnded(exit) => {
                // A script may tell its helper to stop as its last act, and not wait for it.
                let parting = self.child.as_ref().is_none_or(|(_, at)| at.elapsed() < GRACE);
                let dismissed = parting && os::was_told_to_stop(&exit);
                if !exit.success() && !dismissed {
                    self.failed_orphan.get_or_insert(exit);
                }
            }
            Event::TreeEmpty => self.empty = true,
            Event::OutputClosed(drained) => {
                self.open_pipes -= 1;
                if let Some(error) = drained.err().filter(|e| e.kind() != io::ErrorKind::BrokenPipe)
                {
                    say!("warning: some output was lost: {error}");
                }
            }
        }
        true
    }

    fn status(&self) -> Exit {
        match (self.child.clone(), self.failed_orphan.clone()) {
            (None, _) => Exit::Unaccounted("its processes".into()),
            (Some((child, _)), _) if !child.success() => child,
            (Some((child, _)), None) => child,
            (_, Some(unknown @ Exit::Unaccounted(_))) => unknown,
            (_, Some(failure)) => Exit::HandedOver(Box::new(failure)),
        }
    }

    fn end_tree(&mut self) {
        self.tree.ask_to_stop();
        self.settle(GRACE);
        self.tree.kill();
        self.settle(SETTLE);
    }

    fn settle(&mut self, patience: Duration) {
        let deadline = Instant::now() + patience;
        while !self.done() && self.receive(deadline.saturating_duration_since(Instant::now())) {}
    }
}
