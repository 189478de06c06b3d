//! The flags of every command that builds the bundled engines.

use std::path::{Path, PathBuf};

use crate::build::{self, Request};

#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Bundled engines")]
pub struct BuildFlags {
    /// Install DPC++ (3.4 GB, Intel's licence) if no SYCL compiler is found
    #[arg(long)]
    pub provision: bool,
    /// The SYCL compiler [default: the manifest's, $ULPGATE_ICPX, the PATH, oneAPI's folders, the cache]
    #[arg(long, value_name = "PATH")]
    pub icpx: Option<PathBuf>,
    /// Compiler targets (spir64, nvptx64-nvidia-cuda) or Intel GPUs (dg2-g10)
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pub sycl_targets: Vec<String>,
    /// One more argument for the SYCL compiler; may be repeated
    #[arg(long, value_name = "FLAG", allow_hyphen_values = true)]
    pub sycl_flag: Vec<String>,
    /// Take the engines that `build --out` wrote instead of building any
    #[arg(long, value_name = "DIR", conflicts_with_all = ["sycl_targets", "sycl_flag"])]
    pub engines: Option<PathBuf>,
}

impl BuildFlags {
    /// A request for the engine and its SYCL library.
    pub fn request(&self) -> Request {
        Request {
            checkout: build::find_checkout(Path::new(".")),
            program: None,
            prebuilt: self.engines.clone(),
            sycl: true,
            provision: self.provision,
            compiler: self.icpx.clone(),
            sycl_targets: self.sycl_targets.clone(),
            sycl_flags: self.sycl_flag.clone(),
            variant: build::Variant::default(),
        }
    }
}
