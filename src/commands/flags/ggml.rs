//! The flags of a user's llama.cpp.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use ulpgate_ggml::DeviceKind;
use ulpgate_ggml::model::Architecture;

use super::words;
use crate::config::Manifest;
use crate::config::manifest::{BackendEntry, CaseEntry};
use crate::engine::{Choices, ggml};
use crate::plan::suite::is_bundled;

#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "llama.cpp")]
pub struct GgmlFlags {
    /// Gate the devices of the llama.cpp that is installed or built here
    #[arg(long, value_name = "PREFIX", conflicts_with = "vmaf_binary")]
    ggml: Option<PathBuf>,
    /// Ops that a llama.cpp may compute on another device than the one named
    #[arg(long, value_name = "OP")]
    allow_fallback: Vec<String>,
}

impl GgmlFlags {
    pub fn is_given(&self) -> bool {
        self.ggml.is_some()
    }

    /// Whether the backend of this name will be a llama.cpp.
    pub fn is_of(&self, manifest: &Manifest, backend: &str) -> bool {
        self.is_given() || manifest.backends.get(backend).is_some_and(|it| it.ggml.is_some())
    }

    pub fn choose(&self, choices: &mut Choices) {
        choices.allow_fallback = words(&self.allow_fallback);
    }

    /// Puts the devices in the place of a manifest's backends: those in `choices`, or else the CPU
    /// and every GPU. The bundled suite's cases give way to its tiny models.
    pub fn take_over(&self, manifest: &mut Manifest, choices: &Choices) -> Result<()> {
        let has_any = manifest.backends.keys().any(|name| self.is_of(manifest, name));
        ensure!(has_any || self.allow_fallback.is_empty(), "--allow-fallback is for a llama.cpp");
        let Some(prefix) = &self.ggml else { return Ok(()) };
        let mut names = choices.backends.clone();
        if names.is_empty() {
            let mut devices = ggml::devices(prefix, &choices.build)?.devices;
            devices.retain(|device| device.kind != DeviceKind::Accelerator);
            devices.sort_by_key(|device| device.kind != DeviceKind::Cpu);
            names.extend(devices.into_iter().map(|device| device.name));
        }
        let entry =
            BackendEntry { ggml: Some(std::path::absolute(prefix)?), ..BackendEntry::default() };
        manifest.backends = names.into_iter().map(|name| (name, entry.clone())).collect();
        manifest.cases.iter_mut().for_each(|case| case.backends = None);
        if is_bundled(manifest)? {
            let case = |name: String| {
                let fixture = Some(format!("fixtures/{name}.model.toml"));
                CaseEntry { name, fixture, ..CaseEntry::default() }
            };
            manifest.cases = Architecture::ALL.map(Architecture::name).map(case).into();
            manifest.known_failures.clear();
        }
        Ok(())
    }
}
