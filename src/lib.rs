//! A cross-backend parity and regression gate for numeric engines.
//!
//! Most of ulpgate is a command-line program. As a library it offers [`Tests`], which gates a
//! manifest under `cargo test` and nextest, and [`judge()`], which judges two slices.

#![warn(missing_docs)]

mod adapter;
mod assess;
mod baseline;
mod build;
mod config;
mod diagnose;
mod doctor;
mod files;
mod gate;
mod judge;
mod library;
mod output;
mod plan;
mod process;
mod recorded;
mod report;
mod suite;
mod suites;

// The package's two programs and its tests use these; they are no part of the library's interface.
#[doc(hidden)]
pub mod cli;
#[doc(hidden)]
pub mod fixtures;
#[doc(hidden)]
pub mod formats;

#[doc(hidden)]
pub use files::{cache_dir, write_atomically};
pub use judge::{Deviation, Judgement, Limit, UlpWidth, ulp_distance};
pub use library::{Error, Float, Tests, judge};
