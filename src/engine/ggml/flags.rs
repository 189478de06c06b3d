//! The flags of a user's llama.cpp.

use std::path::PathBuf;

use anyhow::Result;
use ulpgate_ggml::DeviceKind;
use ulpgate_ggml::model::Architecture;

use crate::config::Manifest;
use crate::config::manifest::CaseEntry;
use crate::engine::Choices;
use crate::gate::work::suite::is_bundled;

#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "llama.cpp")]
pub struct GgmlFlags {
    /// Gate the devices of the llama.cpp that is installed or built here
    #[arg(long, value_name = "PREFIX", conflicts_with = "vmaf_binary")]
    ggml: Option<PathBuf>,
    /// Ops that a llama.cpp may compute on another device than the one named
    #[arg(long, value_name = "OP", value_delimiter = ',')]
    allow_fallback: Vec<String>,
}

impl GgmlFlags {
    pub fn is_given(&self) -> bool {
        self.ggml.is_some()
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
    pub fn take_over(&self, manifest: &mut Manifest, choices: &Choices) -> Result<()> {
        let Some(prefix) = &self.ggml else { return Ok(()) };
        let mut names = choices.backends.clone();
        if names.is_empty() {
            let mut devices = super::devices(prefix, &choices.build)?.devices;
            devices.retain(|device| device.kind != DeviceKind::Accelerator);
            devices.sort_by_key(|device| device.kind != DeviceKind::Cpu);
            names.extend(devices.into_iter().map(|device| device.name));
        }
        let entry = super::keys::entry(std::path::absolute(prefix)?);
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
