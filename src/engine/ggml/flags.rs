//! The flags of a user's llama.cpp.

use std::path::PathBuf;

use anyhow::Result;
use ulpgate_ggml::DeviceKind;

use crate::config::Manifest;
use crate::config::manifest::CaseEntry;
use crate::engine::{Choices, builds};
use crate::gate::work::suite::is_bundled;

/// The recipes in `fixtures/` that stand in for a model of the user's.
const MODELS: [&str; 8] =
    ["llama", "qwen3", "qwen3moe", "qwen3next", "quants", "mamba", "bert", "t5"];

#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "llama.cpp")]
pub struct GgmlFlags {
    /// Gate this llama.cpp install or build; give it twice to compare two
    ///
    /// The backends of two builds are named DEVICE@BUILD.
    #[arg(long, value_name = "PREFIX", conflicts_with = "vmaf_binary")]
    ggml: Vec<PathBuf>,
    /// Ops that a llama.cpp may compute on another device than the one named
    #[arg(long, value_name = "OP", value_delimiter = ',')]
    allow_fallback: Vec<String>,
}

impl GgmlFlags {
    pub fn is_given(&self) -> bool {
        !self.ggml.is_empty()
    }

    /// Whether the backend of this name is judged on its own, as a llama.cpp is.
    pub fn stands_alone(&self, manifest: &Manifest, backend: &str) -> bool {
        self.is_given() || manifest.backends.get(backend).is_some_and(|it| it.needs_no_other())
    }

    pub fn choose(&self, choices: &mut Choices) {
        choices.allow_fallback = self
            .allow_fallback
            .iter()
            .flat_map(|it| it.split_whitespace())
            .map(Into::into)
            .collect();
    }

    /// Puts the devices in the place of a manifest's backends: those in `choices`, or else the CPU
    /// and every GPU. The bundled suite's cases give way to its tiny models.
    pub fn take_over(&self, manifest: &mut Manifest, choices: &mut Choices) -> Result<()> {
        let Some(prefix) = self.ggml.first() else { return Ok(()) };
        let mut names = choices.backends.clone();
        if names.is_empty() {
            let mut devices = super::devices(prefix, &choices.build)?.devices;
            devices.retain(|device| device.kind != DeviceKind::Accelerator);
            devices.sort_by_key(|device| device.kind != DeviceKind::Cpu);
            names.extend(devices.into_iter().map(|device| device.name));
        }
        let prefixes = self.ggml.iter().map(std::path::absolute).collect::<Result<Vec<_>, _>>()?;
        manifest.backends = builds::backends(&prefixes, &names, super::keys::entry)?;
        if prefixes.len() > 1 && !choices.backends.is_empty() {
            choices.backends = manifest.backends.keys().cloned().collect();
        }
        manifest.cases.iter_mut().for_each(|case| case.backends = None);
        if is_bundled(manifest)? {
            let case = |name: &str| {
                let fixture = Some(format!("fixtures/{name}.model.toml"));
                CaseEntry { name: name.into(), fixture, ..CaseEntry::default() }
            };
            manifest.cases = MODELS.map(case).into();
            manifest.known_failures.clear();
        }
        Ok(())
    }
}
