//! The flags of a user's `vmaf`. The bundled engine takes its devices and `--cpumask` too.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::Keys;
use crate::build;
use crate::config::Manifest;
use crate::config::manifest::BackendEntry;
use crate::engine::{Choices, Kind, builds};
use crate::files::console::say;
use crate::process::Launch;

#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "libvmaf")]
pub struct VmafFlags {
    /// Gate this `vmaf` program; give it twice to compare two builds
    ///
    /// It takes the place of the manifest's backends. Those of two builds are named MODE@BUILD.
    #[arg(long, value_name = "PATH")]
    vmaf_binary: Vec<PathBuf>,
    /// A command that builds that program, run first in the current folder and never by a shell
    #[arg(long, value_name = "COMMAND", requires = "vmaf_binary", value_parser = command)]
    build_with: Vec<Launch>,
    /// Vector instructions that `cpu` leaves unused: 48 stops at AVX2, 56 below it
    #[arg(long, value_name = "BITS")]
    cpumask: Option<u64>,
    /// The SYCL device's index
    #[arg(long, value_name = "N")]
    sycl_device: Option<u32>,
    /// The fork's --gpumask for `cuda`
    #[arg(long, value_name = "N")]
    cuda_device: Option<u32>,
    /// The HIP device's index
    #[arg(long, value_name = "N")]
    hip_device: Option<u32>,
    /// The Metal device's index
    #[arg(long, value_name = "N")]
    metal_device: Option<u32>,
    /// The Vulkan device's index
    #[arg(long, value_name = "N")]
    vulkan_device: Option<u32>,
}

fn command(text: &str) -> Result<Launch> {
    // On Windows a backslash is part of a path, and escapes nothing.
    let text = if cfg!(windows) { text.replace('\\', r"\\") } else { text.into() };
    let words = shlex::split(&text).context("a quotation mark is not closed")?;
    ensure!(
        !words.iter().any(|word| ["&&", "||", ";", "|"].contains(&&**word)),
        "no shell runs it; give the flag once for each command"
    );
    let (program, arguments) = words.split_first().context("it names no program")?;
    Ok(Launch::new(program).args(arguments))
}

fn find(program: &Path) -> Result<PathBuf> {
    let found = which::which(program).or_else(|_| which::which(Path::new(".").join(program)));
    let found = found.ok().with_context(|| format!("no program at {}", program.display()))?;
    Ok(std::path::absolute(found)?)
}

impl VmafFlags {
    /// How many programs it names.
    pub fn builds(&self) -> usize {
        self.vmaf_binary.len()
    }

    pub fn choose(&self, choices: &mut Choices) {
        let devices = [
            ("sycl", self.sycl_device),
            ("cuda", self.cuda_device),
            ("hip", self.hip_device),
            ("metal", self.metal_device),
            ("vulkan", self.vulkan_device),
        ];
        choices.devices =
            devices.into_iter().filter_map(|(mode, n)| Some((mode.into(), n?))).collect();
        choices.cpumask = self.cpumask;
    }

    /// Builds the programs, and puts their modes in the place of a manifest's backends.
    pub fn take_over(&self, manifest: &mut Manifest, choices: &mut Choices) -> Result<()> {
        if self.vmaf_binary.is_empty() {
            return Ok(());
        }
        for step in &self.build_with {
            say!("building: {}", step.command_line());
            build::succeed_slowly("building", step)?;
        }
        let programs = self.vmaf_binary.iter().map(|it| find(it)).collect::<Result<Vec<_>>>()?;
        let usual = ["scalar", "cpu"].map(String::from);
        let usual = &usual[usize::from(self.builds() > 1)..];
        let names = if choices.backends.is_empty() { usual } else { &choices.backends };
        manifest.backends = builds::backends(&programs, names, |program, mode| {
            let (vmaf, mode) = (program.into(), Some(mode.into()));
            BackendEntry::of(Kind::Vmaf(Keys { vmaf, mode, args: Vec::new(), is_of_a_flag: true }))
        })?;
        if self.builds() > 1 && !choices.backends.is_empty() {
            choices.backends = manifest.backends.keys().cloned().collect();
        }
        manifest.cases.iter_mut().for_each(|case| case.backends = None);
        Ok(())
    }
}
