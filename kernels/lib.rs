//! `ulpgate-engine`: the bundled engines, behind libvmaf's `vmaf` flags.

mod backend;
mod device;
#[cfg(all(windows, target_env = "gnu"))]
mod fused;
mod gguf;
mod lanes;
mod video;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};
use serde_json::json;

use crate::device::{Device, Library};

/// The exit status for an input that an extractor does not measure, as against going wrong.
const DECLINED: u8 = 3;

/// Video metrics and GGUF operations on a scalar, a vectorised and a SYCL backend.
#[derive(Parser)]
#[command(name = "ulpgate-engine", version, disable_help_flag = true, disable_version_flag = true)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    video: video::Args,
    // `-h` is the height, as in `vmaf`.
    /// Print help
    #[arg(long, action = clap::ArgAction::Help, global = true)]
    help: (),
    /// Print the version
    #[arg(short = 'v', long, action = clap::ArgAction::Version)]
    version: (),
}

#[derive(Subcommand)]
enum Command {
    /// Run operations on the tensors of a GGUF file
    Gguf(gguf::Args),
    /// Print the declared and the registered SYCL kernels as JSON; needs no device
    Kernels,
    /// Print the SYCL devices as JSON
    Devices,
    /// Check a device's division, square root and contraction
    Probe {
        #[arg(long = "sycl_device")]
        sycl_device: Option<usize>,
    },
    /// Note the library built from these sources, for runs that name none
    #[command(hide = true)]
    Remember { library: PathBuf },
    /// Write the sources of the SYCL library
    Sources {
        #[arg(long)]
        out: PathBuf,
    },
}

/// Runs the command line of `ulpgate-engine`.
pub fn main() -> ExitCode {
    match run(Cli::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::from(if error.is::<video::Declined>() { DECLINED } else { 1 })
        }
    }
}

fn run(cli: Cli) -> Result<()> {
    match cli.command {
        None => video::run(&cli.video)?,
        Some(Command::Gguf(args)) => gguf::run(args)?,
        Some(Command::Kernels) => print_kernels()?,
        Some(Command::Devices) => println!("{}", json!(Library::load()?.devices()?)),
        Some(Command::Probe { sycl_device }) => device::probe::run(&Device::open(sycl_device)?)?,
        Some(Command::Sources { out }) => device::sources::write(&out)?,
        Some(Command::Remember { library }) => device::sources::remember(&library)?,
    }
    Ok(())
}

fn print_kernels() -> Result<()> {
    let declared: indexmap::IndexMap<&str, Vec<String>> = video::declared_kernels()
        .chain(gguf::declared_kernels())
        .chain([("probe", device::probe::KERNELS.iter().map(ToString::to_string).collect())])
        .collect();
    println!("{}", json!({"declared": declared, "registered": Library::load()?.kernel_ids()?}));
    Ok(())
}
