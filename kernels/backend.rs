//! The three backends.

use std::num::NonZeroUsize;

use anyhow::Result;
pub use ulpgate_quant::level::{Instructions, Level};
pub use ulpgate_quant::vectorized;

use crate::device::Device;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum BackendName {
    Scalar,
    Cpu,
    Sycl,
}

impl BackendName {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Scalar => "scalar",
            Self::Cpu => "cpu",
            Self::Sycl => "sycl",
        }
    }
}

#[derive(clap::Args)]
pub struct BackendArgs {
    /// Where to compute; there is no fallback to another [default: cpu]
    #[arg(long)]
    pub backend: Option<BackendName>,
    /// Host threads [default: one a core]
    #[arg(long)]
    threads: Option<usize>,
    /// Vector instructions to leave unused, in libvmaf's bits: 8 is AVX2, 16 is AVX-512; 1 is NEON
    #[arg(short = 'c', long, default_value_t = 0, allow_negative_numbers = true)]
    cpumask: i64,
    /// The SYCL device, by its place in `ulpgate-engine devices` [default: the runtime's choice]
    #[arg(long = "sycl_device")]
    sycl_device: Option<usize>,
}

impl BackendArgs {
    pub fn threads(&self) -> usize {
        // libvmaf takes 0 for "no worker threads".
        let cores = || std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        self.threads.map_or_else(cores, |threads| threads.max(1))
    }

    pub fn open(&self, name: BackendName) -> Result<Backend> {
        Ok(match name {
            BackendName::Scalar => Backend::Scalar,
            BackendName::Cpu => Backend::Cpu(Level::detect(self.cpumask)),
            BackendName::Sycl => Backend::Sycl(Device::open(self.sycl_device)?),
        })
    }
}

pub enum Backend {
    Scalar,
    Cpu(Level),
    Sycl(Device),
}

impl Backend {
    /// What ran, as reports show it and per-device tolerances match it.
    pub fn device_name(&self) -> String {
        let architecture = std::env::consts::ARCH;
        match self {
            Self::Scalar => format!("{architecture} scalar"),
            Self::Cpu(level) => format!("{architecture} {}", level.name()),
            Self::Sycl(device) => device.name().to_owned(),
        }
    }
}
