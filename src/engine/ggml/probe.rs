//! Builds the probe against a user's llama.cpp, once for each set of headers.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use ulpgate_ggml::build::{Build, NAMES_A_LIBRARY, PROGRAM, SOURCES};
use ulpgate_ggml::{Device, Devices};

use crate::build::{self, ANSWER_TIMEOUT, Request, Store, printed, succeed};
use crate::files::console::say;
use crate::process::Launch;

/// A probe, and the engine that drives it.
#[derive(Clone, Debug)]
pub struct Probe {
    engine: PathBuf,
    program: PathBuf,
    build: Build,
}

impl Probe {
    pub fn build(prefix: &Path, request: &Request) -> Result<Self> {
        let build = Build::against(prefix)?;
        // The probe's sources are this release's, so the engine of another could not drive it.
        let request = Request { sycl: false, prebuilt: None, ..request.clone() };
        let engine = build::engines(&request)?.program;
        let program = Store::open()?.get_or_make(&build.digest()?, PROGRAM, |work| {
            say!("building the probe for {}", prefix.display());
            SOURCES.iter().try_for_each(|(name, text)| std::fs::write(work.join(name), text))?;
            let finished = Launch::new(&build.compiler).args(&build.arguments).cwd(work).run()?;
            ensure!(finished.exit.success(), build.failure(&printed(&finished)));
            Ok(())
        })?;
        Ok(Self { engine, program, build })
    }

    /// Makes `launch` the engine, able to find this llama.cpp before any other.
    pub fn attach(&self, launch: &mut Launch) {
        launch.program.clone_from(&self.engine);
        launch.library_path.insert(0, self.build.runtime().into());
    }

    /// The engine's arguments, short of what it is to do.
    pub fn arguments(&self) -> Vec<OsString> {
        self.build.engine_arguments(&self.program)
    }

    /// Fails if the loader took another build's library, and `launch` did not ask for one.
    pub fn check_loaded(&self, device: &Device, launch: &Launch) -> Result<()> {
        let is_asked =
            launch.env.iter().any(|(name, _)| NAMES_A_LIBRARY.iter().any(|it| name == it));
        if is_asked { Ok(()) } else { self.build.check_loaded(&device.libraries) }
    }

    /// `launch` has been through [`Self::attach`].
    pub fn devices(&self, launch: &Launch) -> Result<Devices> {
        let launch = launch.clone().args(self.arguments()).arg("devices").timeout(ANSWER_TIMEOUT);
        Ok(serde_json::from_str(succeed(&launch)?.stdout.verbatim())?)
    }
}

/// The devices of the llama.cpp at `prefix`, in this process's environment.
pub fn devices(prefix: &Path, request: &Request) -> Result<Devices> {
    let (probe, mut launch) = (Probe::build(prefix, request)?, Launch::new(""));
    probe.attach(&mut launch);
    probe.devices(&launch)
}
