//! A cross-backend parity and regression gate for numeric engines.
//!
//! Most of ulpgate is a command-line program. As a library it offers [`Tests`], which gates a
//! manifest under `cargo test` and nextest, and [`judge()`] and [`judge_rows`], which judge two
//! slices.

#![warn(missing_docs)]
// These macros panic on a closed stream; `files::console` prints instead.
#![deny(clippy::print_stdout, clippy::print_stderr)]

mod assess;
mod baseline;
mod build;
mod case;
mod cli;
mod compare;
mod config;
mod diagnose;
mod doctor;
mod engine;
#[allow(missing_docs)]
mod files;
#[allow(missing_docs)]
mod fixtures;
mod gate;
mod library;
mod merge;
mod plan;
mod process;
mod record;
mod report;
mod test_runner;

pub use library::{Error, Float, Tests, judge, judge_rows};
pub use ulpgate_judge::{Deviation, Judgement, Limit, UlpWidth, ulp_distance};

/// What this package's own programs and tests share. It changes without notice.
#[doc(hidden)]
pub mod internal {
    pub use crate::cli::main;
    pub use crate::files::{cache_dir, digest, write_atomically};
    pub use crate::library::tensors::{Verdict, judge_tensors};

    pub mod fixtures {
        pub use crate::fixtures::*;
    }

    pub use ulpgate_formats as formats;
}
