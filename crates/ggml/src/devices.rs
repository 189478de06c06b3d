//! What a llama.cpp can compute on.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Devices {
    /// ggml's own version and commit.
    pub version: String,
    pub devices: Vec<Device>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Device {
    pub name: String,
    pub description: String,
    /// Such as `CUDA`.
    pub backend: String,
    pub kind: DeviceKind,
    /// The files that the loader took for llama.cpp, ggml and the device's backend, with no links.
    pub libraries: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum DeviceKind {
    #[default]
    Cpu,
    /// Such as BLAS: it takes some nodes from the CPU, in the CPU's memory.
    Accelerator,
    Gpu,
}
