//! The process that stands between ulpgate and each child on Unix, as a job object does on Windows.
//!
//! As a subreaper it inherits every orphan of its child, so it learns their statuses and can end
//! them even if they left the process group. It ends them too when ulpgate dies, however it dies.
//!
//! The keeper may be a fork of a threaded program, and never calls `exec`. Everything here must be
//! async-signal-safe: system calls only, with no allocation, lock or panic.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, RawFd};
use std::ptr::{null, null_mut};

use libc::c_int;
use rustix::fs::{Mode, OFlags};
use rustix::process::{self, Pid, Signal, WaitOptions};
use rustix::stdio::{dup2_stdin, stdin};

/// What the keeper sends for each process that ends: 1 for the child or 0 for an orphan, and its
/// wait status. It closes the line when none is left.
pub type Report = [c_int; 2];
/// In place of either, with an error number, from a child that could not run its program.
pub const NOT_STARTED: c_int = 2;

/// The keeper's end of the line to ulpgate. A byte on it asks the tree to stop; its end kills it.
const LINE: RawFd = 0;

/// Forks. Returns in the process that is to become the child; the other stays as its keeper.
///
/// # Safety
/// Call only between `fork` and `exec`.
pub unsafe fn split(line: RawFd, own_group: bool) -> io::Result<()> {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each signal set is written before it is read, and this process has a single thread.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::sigprocmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        libc::signal(libc::SIGCHLD, wake as extern "C" fn(c_int) as libc::sighandler_t);
        #[cfg(target_os = "linux")]
        process::set_child_subreaper(Some(process::getpid()))?;
        let child = libc::fork();
        if child < 0 {
            return Err(io::Error::last_os_error());
        }
        // The child leads a group if asked. The keeper always does, to outlive a kill of ours.
        if own_group || child > 0 {
            process::setpgid(None, None).ok();
        }
        if child == 0 {
            libc::sigprocmask(libc::SIG_SETMASK, before.as_ptr(), null_mut());
            return Ok(());
        }
        dup2_stdin(BorrowedFd::borrow_raw(line)).ok();
        close_all_but_the_line();
        libc::sigdelset(all.as_mut_ptr(), libc::SIGCHLD);
        keep(Pid::from_raw(child), all.assume_init_ref());
        libc::_exit(0)
    }
}

/// Only a signal that has a handler interrupts `pselect`.
extern "C" fn wake(_: c_int) {}

/// Pipes and locks of ulpgate's must not stay open for as long as this child runs.
unsafe fn close_all_but_the_line() {
    // SAFETY: the keeper never returns to the code that owns these descriptors.
    unsafe {
        #[cfg(target_os = "linux")]
        if libc::syscall(libc::SYS_close_range, LINE + 1, c_int::MAX, 0) == 0 {
            return;
        }
        // `close_range` came with Linux 5.9.
        for descriptor in LINE + 1..libc::sysconf(libc::_SC_OPEN_MAX).min(1 << 16) as c_int {
            libc::close(descriptor);
        }
    }
}

/// Reports each process as it ends, until none is left.
fn keep(child: Option<Pid>, all_but_sigchld: &libc::sigset_t) {
    // Once reaped, the child's number may go to a stranger.
    let mut living_child = child;
    let mut killing = false;
    loop {
        if killing {
            // The children of those killed become ours, and are killed in the next round.
            signal_children(living_child, Signal::KILL);
        }
        match process::wait(if killing { WaitOptions::empty() } else { WaitOptions::NOHANG }) {
            Err(_) => return,
            Ok(None) => match next_order(all_but_sigchld) {
                Some(Order::Stop) => signal_children(living_child, Signal::TERM),
                Some(Order::Kill) => killing = true,
                None => {}
            },
            Ok(Some((ended, status))) => {
                let is_child = living_child.take_if(|child| *child == ended).is_some();
                let report: Report = [is_child.into(), status.as_raw()];
                rustix::io::write(stdin(), bytemuck::bytes_of(&report)).ok();
            }
        }
    }
}

enum Order {
    Stop,
    Kill,
}

/// Sleeps until ulpgate sends an order or a process ends.
fn next_order(all_but_sigchld: &libc::sigset_t) -> Option<Order> {
    // SAFETY: all zeros is an empty `fd_set`, and each pointer is valid or may be null.
    let ready = unsafe {
        let mut readable = std::mem::zeroed();
        libc::FD_SET(LINE, &mut readable);
        libc::pselect(LINE + 1, &mut readable, null_mut(), null_mut(), null(), all_but_sigchld)
    };
    (ready > 0).then(|| match rustix::io::read(stdin(), &mut [0_u8]) {
        Ok(1) => Order::Stop,
        _ => Order::Kill,
    })
}

/// Signals the child, its process group if it leads one, and every orphan.
fn signal_children(child: Option<Pid>, signal: Signal) {
    if let Some(child) = child {
        let to_its_group = process::kill_process_group(child, signal);
        to_its_group.or_else(|_| process::kill_process(child, signal)).ok();
    }
    let mut list = [0_u8; 4096];
    let file = rustix::fs::open(c"/proc/thread-self/children", OFlags::RDONLY, Mode::empty());
    let length = file.and_then(|file| rustix::io::read(file, &mut list)).unwrap_or(0);
    // A space follows each number, so one that the buffer cut short is left for the next round.
    let mut number = 0;
    for &byte in list.iter().take(length) {
        if byte.is_ascii_digit() {
            number = number * 10 + c_int::from(byte - b'0');
        } else if let Some(orphan) = Pid::from_raw(std::mem::take(&mut number))
            && Some(orphan) != child
        {
            process::kill_process(orphan, signal).ok();
        }
    }
}
