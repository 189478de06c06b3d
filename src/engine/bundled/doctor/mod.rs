//! Inspects the machine: compilers, runtimes, devices and cards, and what is wrong between them.
//!
//! This module gathers the facts, `linux` and `windows` add those of the system, and `advice` draws
//! the conclusions without any I/O.

mod advice;
#[cfg_attr(not(windows), path = "linux.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;
mod wording;

use std::env;
use std::path::{Path, PathBuf};

pub use advice::Advice;
use anyhow::Result;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::build::toolchain::Toolchain;
use crate::build::{self, Engines, Request};

/// The variables that hide devices from the runtime.
const DEVICE_FILTERS: [&str; 5] = [
    "ONEAPI_DEVICE_SELECTOR",
    "SYCL_DEVICE_ALLOWLIST",
    "ZE_AFFINITY_MASK",
    "OCL_ICD_VENDORS",
    "OCL_ICD_FILENAMES",
];

#[derive(Debug, Default, Serialize)]
pub struct Machine {
    /// The first is the one that builds.
    pub compilers: Vec<Compiler>,
    /// Each library of the runtime, and where it is if it is anywhere.
    pub runtimes: IndexMap<&'static str, Option<PathBuf>>,
    /// `None` if the runtime could not be asked.
    pub devices: Option<Vec<Device>>,
    /// The Intel graphics cards that the operating system knows.
    pub cards: Vec<Card>,
    pub device_filters: IndexMap<&'static str, String>,
    /// What stops SYCL from working here.
    pub problems: Vec<Advice>,
    /// What works, but has caught others out.
    pub notes: Vec<Advice>,
}

#[derive(Debug, Serialize)]
pub struct Compiler {
    pub path: PathBuf,
    pub found_by: &'static str,
    pub version: Option<String>,
}

#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Device {
    pub index: usize,
    pub name: String,
    pub vendor: String,
    pub driver: String,
    pub backend: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub fp64: bool,
    pub memory_bytes: u64,
    pub sub_group_sizes: Vec<usize>,
    /// Empty if the check could not run.
    #[serde(default)]
    pub arithmetic: Vec<Check>,
}

/// How often one operation on the device differs from the host's.
#[derive(Debug, Deserialize, Serialize)]
pub struct Check {
    pub operation: String,
    pub tried: usize,
    pub differing: usize,
}

#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Card {
    pub name: String,
    /// The PCI address, or the registry key's number.
    pub place: String,
    /// The kernel's driver, or on Windows the driver's version.
    pub driver: Option<String>,
    pub memory_bytes: Option<u64>,
}

pub fn examine(request: &Request) -> Result<Machine> {
    let mut machine = Machine::default();
    let engines = build::device_engines(request);
    let toolchains = Toolchain::all(request)?;
    let mut folders = toolchains.first().map_or(Vec::new(), |first| first.runtime.clone());
    machine.compilers = toolchains.into_iter().map(Compiler::of).collect();
    let set = |name| Some((name, env::var_os(name)?.to_string_lossy().into_owned()));
    machine.device_filters = DEVICE_FILTERS.into_iter().filter_map(set).collect();

    match engines {
        Ok(Engines { sycl: Err(why), .. }) => machine.problems.push(advice::no_library(&why)),
        Ok(engines) => machine.ask_runtime(&engines),
        Err(error) => machine.problems.push(advice::failed_build(&error)),
    }

    folders.splice(0..0, request.prebuilt.clone());
    folders.extend(system::library_folders());
    for (what, pattern) in system::RUNTIMES {
        machine.runtimes.insert(what, folders.iter().find_map(|folder| library(folder, pattern)));
    }
    system::examine(&mut machine);
    advice::conclude(&mut machine, which::which("ocloc").is_ok());
    Ok(machine)
}

/// Each release of the runtime may number its files anew. The shortest name is the one that
/// programs load.
fn library(folder: &Path, pattern: &str) -> Option<PathBuf> {
    let pattern = globset::Glob::new(pattern).ok()?.compile_matcher();
    let named = folder.read_dir().ok()?.flatten().filter(|file| pattern.is_match(file.file_name()));
    let found = named.map(|file| file.path()).filter(|path| path.is_file());
    found.max_by_key(|path| std::cmp::Reverse(path.as_os_str().len()))
}

impl Compiler {
    fn of(toolchain: Toolchain) -> Self {
        let version = toolchain.identity().ok().map(|identity| identity.version);
        Self { path: toolchain.compiler, found_by: toolchain.found_by, version }
    }
}

impl Machine {
    fn ask_runtime(&mut self, engines: &Engines) {
        let mut devices: Vec<Device> = match engines.ask(&["devices"]) {
            Ok(devices) => devices,
            Err(error) => return self.problems.push(advice::unusable_runtime(&error)),
        };
        for device in &mut devices {
            match engines.ask(&["probe", "--sycl_device", &device.index.to_string()]) {
                Ok(checks) => device.arithmetic = checks,
                Err(error) => self.problems.push(advice::unusable_device(device, &error)),
            }
        }
        self.devices = Some(devices);
    }
}

impl Device {
    /// The backend as `ONEAPI_DEVICE_SELECTOR` spells it.
    pub fn interface(&self) -> &str {
        self.backend.trim_start_matches("ext_oneapi_")
    }
}
