//! The manifest's keys for ulpgate's own engines.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::did_you_mean;
use crate::engine::vmaf::dialect::Dialect;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Keys {
    /// One of ulpgate's own engines: scalar, cpu or sycl.
    pub bundled: String,
    /// More arguments for a vmaf or bundled engine.
    pub args: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
#[schemars(rename = "Bundled")]
pub struct BuildKeys {
    /// The path of icpx.
    pub compiler: Option<PathBuf>,
    /// Compiler targets and Intel GPUs to compile for.
    pub sycl_targets: Vec<String>,
    /// More arguments for the compiler.
    pub sycl_flags: Vec<String>,
}

impl Keys {
    pub fn check(&self) -> Result<()> {
        let (name, known) = (&*self.bundled, Dialect::BUNDLED.modes());
        let hint = || did_you_mean(name, known.iter().copied());
        ensure!(known.contains(&name), "no bundled engine `{name}`{}", hint());
        Ok(())
    }
}
