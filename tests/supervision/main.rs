//! `ulpgate exec` and `ulpgate test`, driven with children that misbehave to order.

#[path = "../common/mod.rs"]
mod common;
mod differential;
mod exec;
mod header;
mod suites;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use tempfile::TempDir;

/// A scratch folder whose name would break careless quoting.
struct Scratch(TempDir);

impl Scratch {
    fn new() -> Self {
        Self(tempfile::Builder::new().prefix("ulpgate é ").tempdir().unwrap())
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn file(&self, name: &str) -> PathBuf {
        self.path().join(name)
    }

    fn ulpgate(&self, words: &str) -> Command {
        let mut command = common::ulpgate(self.path());
        command.env("ULPGATE_CACHE_DIR", self.file("cache")).args(words.split_whitespace());
        command
    }

    #[track_caller]
    fn await_file(&self, name: &str) {
        eventually(|| self.file(name).exists());
    }

    /// Whether the fake child that did `live NAME` has ended.
    fn has_ended(&self, name: &str) -> bool {
        File::open(self.file(&format!("{name}.lock"))).unwrap().try_lock().is_ok()
    }
}

fn fake_child() -> PathBuf {
    common::support_program("fake-child")
}

#[track_caller]
fn eventually(condition: impl Fn() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(30), "it never happened");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Sends `signal` to ulpgate alone, and returns its status.
#[cfg(unix)]
fn interrupt(mut ulpgate: std::process::Child, signal: i32) -> Option<i32> {
    // SAFETY: the call takes no pointer, and the process is our own unreaped child.
    unsafe { libc::kill(ulpgate.id().cast_signed(), signal) };
    ulpgate.wait().unwrap().code()
}
