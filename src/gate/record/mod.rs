//! Keeps a run's outputs with their provenance, for `compare`.

mod log;
pub mod provenance;
mod recorder;
mod staging;

pub use self::recorder::Recorder;
