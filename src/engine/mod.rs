//! How to prepare and call each kind of engine, and how to read what it gives.
//!
//! A kind is a folder that implements [`backend::Engine`], and a line in `KINDS`.

mod backend;
mod bundled;
mod command;
pub mod ggml;
mod inspection;
pub mod libvmaf;
mod prepare;
mod setup;
pub mod tensors;
mod vmaf;

pub use self::backend::{Absence, Backend, Inspection, Job, WrongBackend};
pub use self::setup::Choices;
use self::setup::Kind;
pub use self::vmaf::probes::libvmaf_of;
pub use self::prepare::prepare;

/// Each is offered a manifest's backend in turn, until one takes it.
const KINDS: &[Kind] = &[command::prepare, ggml::prepare, bundled::prepare, vmaf::prepare];
