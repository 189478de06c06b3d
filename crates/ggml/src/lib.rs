//! All that ulpgate knows of a user's llama.cpp.
//!
//! The harness compiles a probe against it ([`build`]) and starts `ulpgate-engine graph`
//! ([`graph`]), which puts a [`Scenario`] through a model, judges each node, and writes
//! [`findings`].

pub mod build;
mod devices;
pub mod findings;
pub mod graph;
pub mod model;
mod prompt;
pub mod scenario;
pub mod sweep;
pub mod wording;

pub use self::devices::{Device, DeviceKind, Devices};
pub use self::prompt::Prompt;
pub use self::scenario::Scenario;
