//! The manifest's keys for a `vmaf` program.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Keys {
    /// The path of a libvmaf `vmaf` program.
    pub vmaf: PathBuf,
    /// Where that vmaf computes (scalar, cpu, sycl, cuda, hip or metal), or that llama.cpp's device,
    /// such as Vulkan0. By default the backend's name.
    pub mode: Option<String>,
    /// More arguments for a vmaf or bundled engine.
    pub args: Vec<String>,
    /// Whether `--vmaf-binary` names it, in the place of the fork's gate script.
    #[serde(skip)]
    pub is_of_a_flag: bool,
}

impl Keys {
    pub fn mode<'a>(&'a self, backend: &'a str) -> &'a str {
        self.mode.as_deref().unwrap_or(backend)
    }

    /// The gate script names a device even when the user does not.
    pub fn usual_device(&self, mode: &str) -> Option<u32> {
        (self.is_of_a_flag && !matches!(mode, "scalar" | "cpu")).then_some((mode == "cuda").into())
    }
}
