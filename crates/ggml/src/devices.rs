//! What a llama.cpp can compute on.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Devices {
    /// ggml's own version and commit.
    pub version: String,
    pub devices: Vec<Device>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Device {
    pub name: String,
    pub description: String,
    pub kind: DeviceKind,
    /// The files that the loader took for llama.cpp, ggml and the device's backend, with no links.
    #[serde(default)]
    pub libraries: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DeviceKind {
    Cpu,
    /// Such as BLAS: it takes some nodes from the CPU, in the CPU's memory.
    Accelerator,
    Gpu,
}
