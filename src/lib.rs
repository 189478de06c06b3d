//! A cross-backend parity and regression gate for numeric engines.
//!
//! Most of ulpgate is a command-line program. As a library it offers [`Tests`], which gates a
//! manifest under `cargo test` and nextest, and [`judge()`] and [`judge_rows`], which judge two
//! slices.

#![warn(missing_docs)]
// These macros panic on a closed stream; `files::console` prints instead.
#![deny(clippy::print_stdout, clippy::print_stderr)]

mod build;
mod case;
mod commands;
mod config;
mod engine;
mod files;
mod gate;
mod library;
mod process;
mod report;

pub use commands::command_line;
pub use library::tensors::{Verdict, judge_tensors};
pub use library::{Error, Float, Tests, judge, judge_rows};
pub use ulpgate_judge::{Deviation, Judgement, Limit, UlpWidth, ulp_distance};
#[doc(hidden)]
pub use {gate::work::suite::project_tolerances, library::test_run::report_tests};
