//! The bundled engine's GGUF operations.

use anyhow::{Result, bail};

use super::Job;
use super::vmaf::Vmaf;
use crate::output::{Exact, Output};
use crate::plan::Case;
use crate::process::Launch;

/// Turns a case's operations (or, with none, the default ones) into a feature for each operation
/// and tensor type, and a large model into parts. All the features of a part run as one process.
pub fn expand(_case: Case) -> Result<Vec<Case>> {
    bail!("GGUF cases are not built yet")
}

/// `job.backend.launch` is the engine's program; `Vmaf::backend_arguments` selects the backend.
pub fn launch(_job: &Job<'_>, _engine: &Vmaf) -> Result<Launch> {
    bail!("GGUF cases are not built yet")
}

/// One output for each of the job's features, after checking which backend ran.
pub fn read(_job: &Job<'_>, _engine: &Vmaf) -> Result<Vec<Output>> {
    bail!("GGUF cases are not built yet")
}

/// Runs the f64 reference for the job's one feature, into the job's folder.
pub fn exact(_job: &Job<'_>) -> Result<Option<Exact>> {
    bail!("GGUF cases are not built yet")
}
