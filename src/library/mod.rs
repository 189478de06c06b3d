//! The interface for Rust programs.
