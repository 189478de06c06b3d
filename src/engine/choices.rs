//! The flags for engines, each of which must reach one.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use indexmap::IndexMap;

use crate::build::Request;
use crate::config::Manifest;

/// What the user chose besides the manifest.
#[derive(Clone, Debug, Default)]
pub struct Choices {
    /// The backends that must run, the reference first; with none, those of the manifest.
    pub backends: Vec<String>,
    /// The seconds that a job may take.
    pub timeout: Option<f64>,
    /// The device for a `vmaf` mode such as `sycl`.
    pub devices: IndexMap<String, u32>,
    /// The vector instructions that `cpu` must leave unused.
    pub cpumask: Option<u64>,
    /// The ops that a llama.cpp may compute on another device than the one named.
    pub allow_fallback: Vec<String>,
    /// Whether rules rename metrics, whose names then do not show which feature gave them.
    pub renames_metrics: bool,
    pub build: Request,
    /// Whether the backends are others than those that the flags were given for, such as an
    /// earlier revision's. They then need not heed them all, nor differ from each other.
    pub are_reused: bool,
}

/// A choice that only some engines heed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Flag {
    Cpumask,
    /// Of this mode.
    Device(String),
    AllowFallback,
    Engines,
    /// Any of those that say how the SYCL kernels are built.
    SyclBuild,
}

impl Choices {
    /// A pass would claim code that never ran, if a flag reached no engine.
    pub(super) fn check_heeded(&self, heeded: &HashSet<Flag>, manifest: &Manifest) -> Result<()> {
        let check = |is_given: bool, flag: Flag, name: &str, is_for: &str| {
            let is_sound = !is_given || heeded.contains(&flag);
            ensure!(is_sound, "{name} is for {is_for}, and no chosen backend would be told of it");
            Ok(())
        };
        let on_cpu = "a `vmaf` or bundled engine in the mode `cpu`";
        check(self.cpumask.is_some(), Flag::Cpumask, "--cpumask", on_cpu)?;
        for mode in self.devices.keys() {
            let is_for = format!("an engine in the mode `{mode}` that can choose its device");
            check(true, Flag::Device(mode.clone()), &format!("--{mode}-device"), &is_for)?;
        }
        let falls_back = !self.allow_fallback.is_empty();
        check(falls_back, Flag::AllowFallback, "--allow-fallback", "a llama.cpp")?;
        let (build, stated) = (&self.build, &manifest.bundled);
        check(build.prebuilt.is_some(), Flag::Engines, "--engines", "the bundled engines")?;
        // What the manifest's `[bundled]` gave is no flag.
        let compiler = stated.compiler.as_ref().map(|path| manifest.folder.join(path));
        let has_targets = !build.sycl_targets.is_empty();
        for (is_given, name) in [
            (build.provision, "--provision"),
            (build.compiler.is_some() && build.compiler != compiler, "--icpx"),
            (has_targets && build.sycl_targets != stated.sycl_targets, "--sycl-targets"),
            (build.sycl_flags.len() > stated.sycl_flags.len(), "--sycl-flag"),
        ] {
            check(is_given, Flag::SyclBuild, name, "the bundled `sycl` engine")?;
        }
        Ok(())
    }
}
