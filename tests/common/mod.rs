//! What the tests that drive the real programs share.

// Each test program uses its own part of this.
#![allow(dead_code)]

pub mod manual;

use std::path::{Path, PathBuf};
use std::process::Command;

pub const ULPGATE: &str = env!("CARGO_BIN_EXE_ulpgate");
pub const ENGINE: &str = env!("CARGO_BIN_EXE_ulpgate-engine");

/// The harness as an installed program: it finds the engine beside itself and no CI around it.
pub fn ulpgate(folder: &Path) -> Command {
    without_ci(ULPGATE, folder)
}

fn without_ci(program: &str, folder: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(folder);
    for name in ["CARGO_MANIFEST_DIR", "CI", "COLUMNS", "GITHUB_ACTIONS", "GITHUB_STEP_SUMMARY"] {
        command.env_remove(name);
    }
    command
}

/// A program from `tests/support/`.
pub fn support_program(name: &str) -> PathBuf {
    let file = format!("{name}{}", std::env::consts::EXE_SUFFIX);
    let path = Path::new(ULPGATE).with_file_name("examples").join(file);
    assert!(path.exists(), "{} is missing; run `cargo build --examples`", path.display());
    path
}

/// The outside clips, values, models and tensors.
pub fn reference_data() -> PathBuf {
    std::env::var_os("ULPGATE_REFERENCE_DIR")
        .map(|dir| std::path::absolute(dir).unwrap())
        .expect("this test needs the outside reference data; set ULPGATE_REFERENCE_DIR")
}

/// A finished program.
#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub fn run(command: &mut Command) -> Ran {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    Ran {
        code: output.status.code(),
        stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
        stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(&self, code: i32) -> &Self {
        assert_eq!(self.code, Some(code), "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(&self, words: &str) -> &Self {
        assert!(self.mentions(words), "no {words:?} in:\n{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn never_says(&self, words: &str) -> &Self {
        assert!(!self.mentions(words), "{words:?} in:\n{}\n{}", self.stdout, self.stderr);
        self
    }

    fn mentions(&self, words: &str) -> bool {
        // Long lines of prose are wrapped, and go on after an indent.
        let unwrapped = self.stdout.replace("\n  ", " ");
        [&self.stdout, &unwrapped, &self.stderr].iter().any(|text| text.contains(words))
    }
}

pub fn read_json(path: &Path) -> serde_json::Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}
