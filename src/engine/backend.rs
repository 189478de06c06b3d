//! A backend that is ready to run, and the building and probing that make it so.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;
use regex::{Regex, RegexBuilder};
use serde::Deserialize;

use crate::build::{self, Engines, Request};
use crate::config::Manifest;
use crate::config::manifest::{BackendEntry, OneOrMany};
use crate::engine::Engine;
use crate::engine::command::Command;
use crate::engine::vmaf::{Dialect, Vmaf};
use crate::files::console::say;
use crate::process::Launch;

const DEFAULT_TIMEOUT: f64 = 600.0;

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
    pub build: Request,
}

#[derive(Clone, Debug)]
pub struct Backend {
    pub name: String,
    pub engine: Engine,
    /// The program with its environment, folder and time limit, but no argument yet.
    pub launch: Launch,
    /// The cores that a job takes, if the user said.
    pub threads: Option<usize>,
    /// A device to hold, across processes, while a job runs.
    pub lock: Option<String>,
    /// Whether its jobs wait on a device of their own, and so leave the cores to others.
    pub is_offloaded: bool,
    /// What it must print to prove which device ran.
    pub device: Option<Regex>,
    /// Every file besides its program that its results depend on, if that is known.
    pub depends_on: Option<Vec<PathBuf>>,
    /// What it was built from, as far as that is known.
    pub build: String,
    /// Why this machine does not have it.
    pub skipped: Option<String>,
}

/// Prepares backends, doing once what they have in common.
pub struct Workshop<'a> {
    manifest: &'a Manifest,
    choices: &'a Choices,
    wants_sycl: bool,
    engines: Option<Engines>,
    dialects: IndexMap<PathBuf, Dialect>,
    steps_run: HashSet<String>,
}

impl<'a> Workshop<'a> {
    pub fn new(
        manifest: &'a Manifest,
        choices: &'a Choices,
        entries: &IndexMap<String, BackendEntry>,
    ) -> Self {
        let wants_sycl = entries.values().any(|entry| entry.bundled.as_deref() == Some("sycl"));
        let (dialects, steps_run) = Default::default();
        Self { manifest, choices, wants_sycl, engines: None, dialects, steps_run }
    }

    pub fn prepare(&mut self, name: &str, entry: &BackendEntry) -> Result<Backend> {
        let pattern = |text| RegexBuilder::new(text).multi_line(true).crlf(true).build();
        let mut backend = Backend {
            name: name.into(),
            engine: self.engine(name, entry)?,
            launch: self.surroundings(entry)?,
            threads: entry.threads,
            lock: entry.lock.clone(),
            is_offloaded: entry.lock.is_some(),
            device: entry.device.as_deref().map(pattern).transpose()?,
            depends_on: None,
            build: String::new(),
            skipped: None,
        };
        let here = std::env::consts::OS;
        let is_here = |platform: &_| format!("{platform:?}").eq_ignore_ascii_case(here);
        if entry.platforms.as_ref().is_some_and(|platforms| !platforms.iter().any(is_here)) {
            backend.skipped = Some(format!("its `platforms` leave out {here}"));
        } else if let Some(missing) = self.install(&mut backend, entry)? {
            // Whoever asks for the toolchain to be installed means SYCL to run.
            let is_provisioned = self.choices.build.provision && entry.bundled.is_some();
            ensure!(entry.optional && !is_provisioned, "it is not available: {missing}");
            backend.skipped = Some(missing);
        } else {
            backend.depends_on = self.dependencies(&backend, entry)?;
        }
        Ok(backend)
    }

    /// A device's driver is never known. The bundled engine's host code is all in its program.
    fn dependencies(
        &self,
        backend: &Backend,
        entry: &BackendEntry,
    ) -> Result<Option<Vec<PathBuf>>> {
        if backend.engine.vmaf().is_some_and(Vmaf::is_on_device) {
            return Ok(None);
        }
        let Some(patterns) = &entry.depends_on else {
            return Ok(entry.bundled.as_ref().map(|_| Vec::new()));
        };
        let matches = patterns
            .iter()
            .map(|pattern| crate::case::entries::matches(&self.manifest.folder, pattern));
        Ok(Some(matches.collect::<Result<Vec<_>>>().context("`depends_on`")?.concat()))
    }

    fn engine(&self, name: &str, entry: &BackendEntry) -> Result<Engine> {
        if let Some((words, output)) = entry.command.as_ref().zip(entry.output) {
            let patterns = entry.capture.as_ref().map(OneOrMany::as_slice);
            return Command::new(&words[1..], output, patterns).map(Engine::Command);
        }
        let mode = entry.bundled.as_deref().or(entry.mode.as_deref()).unwrap_or(name).to_owned();
        let mut args = entry.args.clone();
        if let Some(mask) = self.choices.cpumask.filter(|_| mode == "cpu") {
            args.extend(["--cpumask".into(), mask.to_string()]);
        }
        let dialect = if entry.bundled.is_some() { Dialect::BUNDLED } else { Dialect::default() };
        Ok(Engine::Vmaf(Vmaf {
            dialect,
            device: self.choices.devices.get(&mode).copied(),
            mode,
            args,
        }))
    }

    fn surroundings(&self, entry: &BackendEntry) -> Result<Launch> {
        let folder = &self.manifest.folder;
        let seconds = self.choices.timeout.or(entry.timeout).unwrap_or(DEFAULT_TIMEOUT);
        let timeout = Duration::try_from_secs_f64(seconds).ok().filter(|limit| !limit.is_zero());
        let cwd = entry.cwd.as_ref().map_or_else(|| folder.clone(), |cwd| folder.join(cwd));
        Ok(Launch {
            env: entry.env.iter().map(|(name, value)| (name.into(), value.into())).collect(),
            library_path: entry.library_path.iter().map(|path| folder.join(path)).collect(),
            // A user's `vmaf` named on the command line has no manifest, and stays where it is.
            cwd: Some(cwd).filter(|cwd| !cwd.as_os_str().is_empty()),
            timeout: Some(timeout.context("a time limit must be a number of seconds above 0")?),
            ..Launch::new("")
        })
    }

    /// Builds and finds the backend's program. Returns what this machine lacks for it, if anything.
    fn install(&mut self, backend: &mut Backend, entry: &BackendEntry) -> Result<Option<String>> {
        for step in entry.build.iter().flat_map(OneOrMany::as_slice) {
            let Some(program) = self.find(step[0].as_ref(), entry) else {
                return Ok(Some(format!("its build needs `{}`, which was not found", step[0])));
            };
            // A build takes as long as it takes, and runs where its paths are relative to.
            let cwd = Some(self.manifest.folder.clone());
            let step =
                Launch { program, cwd, timeout: None, ..backend.launch.clone() }.args(&step[1..]);
            if self.steps_run.insert(step.command_line()) {
                say!("building {}", backend.name);
                build::succeed(&step)?;
            }
        }
        let missing = match entry.vmaf.clone().or(entry.command.as_ref().map(|c| (&c[0]).into())) {
            Some(program) => self.install_own(backend, &program, entry)?,
            None => self.install_bundled(backend)?,
        };
        if let Engine::Vmaf(Vmaf { mode, dialect, .. }) = &backend.engine
            && missing.is_none()
            && !dialect.modes().contains(&&**mode)
        {
            bail!("{} has no `{mode}`, only {}", backend.build, dialect.modes().join(", "));
        }
        Ok(missing)
    }

    fn install_own(
        &mut self,
        backend: &mut Backend,
        program: &Path,
        entry: &BackendEntry,
    ) -> Result<Option<String>> {
        let Some(program) = self.find(program, entry) else {
            return Ok(Some(format!("no program at {}", program.display())));
        };
        (backend.build, backend.launch.program) = (program.display().to_string(), program.clone());
        if let Engine::Vmaf(vmaf) = &mut backend.engine {
            if !self.dialects.contains_key(&program) {
                self.dialects.insert(program.clone(), Dialect::of(&backend.launch)?);
            }
            vmaf.dialect = self.dialects[&program].clone();
            backend.is_offloaded |= vmaf.is_on_device();
        }
        // Compiling kernels for the device is most of a short SYCL run, whoever wrote them.
        let is_set = |name| entry.env.contains_key(name) || std::env::var_os(name).is_some();
        if !is_set("SYCL_CACHE_PERSISTENT") && !is_set("SYCL_CACHE_DIR") {
            backend.launch.env.push(("SYCL_CACHE_PERSISTENT".into(), "1".into()));
            backend.launch.env.push(("SYCL_CACHE_DIR".into(), build::device_code_folder()?.into()));
        }
        Ok(None)
    }

    fn install_bundled(&mut self, backend: &mut Backend) -> Result<Option<String>> {
        let engines = match &mut self.engines {
            Some(engines) => engines,
            none => none.insert(build::engines(&Request {
                sycl: self.wants_sycl,
                ..self.choices.build.clone()
            })?),
        };
        backend.launch.program.clone_from(&engines.program);
        backend.build = engines.program.display().to_string();
        let Engine::Vmaf(vmaf) = &backend.engine else { return Ok(None) };
        if !vmaf.is_on_device() {
            return Ok(None);
        }
        let sycl = match &engines.sycl {
            Ok(sycl) => sycl,
            Err(why) => return Ok(Some(why.clone())),
        };
        backend.build += &format!(", kernels by {}", sycl.identity);
        backend.launch.env.splice(..0, sycl.env.iter().cloned());
        backend.launch.library_path.extend(sycl.library_path.iter().cloned());

        #[derive(Deserialize)]
        struct Device {
            #[serde(rename = "type")]
            kind: String,
        }
        let listing = build::succeed(&backend.launch.clone().arg("devices"))?;
        let devices: Vec<Device> = serde_json::from_str(&listing.stdout.text)?;
        let offered = vmaf
            .device
            .map_or(&devices[..], |n| devices.get(n as usize..=n as usize).unwrap_or(&[]));
        backend.is_offloaded |= offered.iter().any(|device| device.kind != "cpu");
        Ok(offered.is_empty().then(|| {
            let which = vmaf.device.map(|index| format!(" {index}")).unwrap_or_default();
            format!("the SYCL runtime has no device{which}; `ulpgate doctor` says what it sees")
        }))
    }

    /// A bare name is looked up on the `PATH`, and any other path starts at the manifest.
    fn find(&self, program: &Path, entry: &BackendEntry) -> Option<PathBuf> {
        let path = entry.env.get("PATH").map(Into::into).or_else(|| std::env::var_os("PATH"));
        which::which_in(program, path, &self.manifest.folder).ok()
    }
}
