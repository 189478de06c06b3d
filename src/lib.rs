//! A cross-backend parity and regression gate for numeric engines.

mod build;
mod doctor;
mod files;
mod process;
mod suites;

// The package's two programs and its tests use these; they are no part of the library's interface.
#[doc(hidden)]
pub mod cli;
#[doc(hidden)]
pub mod fixtures;
#[doc(hidden)]
pub mod formats;

#[doc(hidden)]
pub use files::write_atomically;
