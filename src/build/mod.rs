//! Builds the bundled engines: the program with cargo, its SYCL library with DPC++.

pub mod git;
mod library;
pub mod plan;
pub mod prebuilt;
mod program;
mod provision;
pub mod registration;
mod sources;
mod store;
pub mod toolchain;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use plan::{Plan, Style};
pub use program::{find_checkout, is_checkout};
use sources::Sources;
pub use store::{Store, device_code_folder};
use toolchain::Toolchain;

use crate::files::console::{self, detail};
use crate::process::{Finished, Launch};

/// A broken driver can hang whoever asks it anything.
pub const ANSWER_TIMEOUT: Duration = Duration::from_secs(120);

/// Which engines are wanted, and how they are built.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// ulpgate's own source tree. Without one, the engine beside the harness is taken.
    pub checkout: Option<PathBuf>,
    /// An engine that is already built, taken instead of the checkout's or the installed one.
    pub program: Option<PathBuf>,
    /// A folder from `build --out`, taken instead of building anything.
    pub prebuilt: Option<PathBuf>,
    /// Whether the SYCL library is wanted.
    pub sycl: bool,
    /// Whether DPC++ may be installed when there is none.
    pub provision: bool,
    /// The compiler to use. Without one, `ULPGATE_ICPX` is read and then the usual places searched.
    pub compiler: Option<PathBuf>,
    pub sycl_targets: Vec<String>,
    pub sycl_flags: Vec<String>,
    pub variant: Variant,
}

/// Departures from the ordinary build: planted faults, and the sanitizer.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Variant {
    /// A patched copy of `kernels/`.
    pub sources: Option<PathBuf>,
    pub skip_device_link: bool,
    pub fast_math: bool,
    pub sanitize: bool,
}

#[derive(Clone, Debug)]
pub struct Engines {
    pub program: PathBuf,
    /// The library, or why it is not there and how to get it.
    pub sycl: Result<Sycl, String>,
}

/// The SYCL library, and what the engine needs around it to load it.
#[derive(Clone, Debug)]
pub struct Sycl {
    pub library: PathBuf,
    pub env: Vec<(OsString, OsString)>,
    pub library_path: Vec<PathBuf>,
    /// The compiler's version and a digest of all that went into the library.
    pub identity: String,
}

impl Engines {
    /// The engine's program, set up to find its SYCL library.
    pub fn launch(&self) -> Launch {
        let mut launch = Launch::new(&self.program);
        if let Ok(sycl) = &self.sycl {
            for (name, value) in &sycl.env {
                launch = launch.env(name, value);
            }
            launch.library_path.clone_from(&sycl.library_path);
        }
        launch
    }

    /// Runs one of the engine's own commands and reads the JSON that it prints.
    pub fn ask<T: serde::de::DeserializeOwned>(&self, arguments: &[&str]) -> Result<T> {
        let launch = self.launch().args(arguments).timeout(ANSWER_TIMEOUT);
        serde_json::from_str(&succeed(&launch)?.stdout.text)
            .with_context(|| format!("cannot understand what `{}` printed", launch.command_line()))
    }
}

impl Sycl {
    fn new(library: PathBuf, library_path: Vec<PathBuf>, identity: String) -> Result<Self> {
        let mut env = vec![("ULPGATE_SYCL_LIBRARY".into(), library.clone().into())];
        // Without the runtime's own cache, compiling for the device takes most of a short run.
        if std::env::var_os("SYCL_CACHE_PERSISTENT").is_none() {
            env.push(("SYCL_CACHE_PERSISTENT".into(), "1".into()));
            env.push(("SYCL_CACHE_DIR".into(), store::device_code_folder()?.into()));
        }
        Ok(Self { library, env, library_path, identity })
    }
}

/// Brings the engines up to date. A missing toolchain is no error here, but a failed build is.
pub fn engines(request: &Request) -> Result<Engines> {
    engines_from("", request)
}

/// Engines that can list and probe devices but score nothing, which are much quicker to build.
pub fn device_engines(request: &Request) -> Result<Engines> {
    engines_from("device", request)
}

fn engines_from(source_folder: &str, request: &Request) -> Result<Engines> {
    if let Some(folder) = &request.prebuilt {
        return prebuilt::open(folder, request);
    }
    let built = || program::up_to_date(request.checkout.as_deref());
    let program = request.program.clone().map_or_else(built, Ok)?;
    let sycl = if !request.sycl {
        Err("the SYCL library was not asked for".into())
    } else if let Some(toolchain) = Toolchain::obtain(request)? {
        let sources = Sources::of(&program, request)?.only(source_folder);
        let build = || library::build(&toolchain, &sources, request);
        let sycl = console::with_heartbeat("building the SYCL kernels", build)?;
        let is_usual = request.sycl_targets.is_empty() && request.sycl_flags.is_empty();
        if is_usual && source_folder.is_empty() && request.variant == Variant::default() {
            // Other programs, such as the fork's gate script, start the engine with no variables.
            succeed(&Launch::new(&program).arg("remember").arg(&sycl.library))?;
        }
        Ok(sycl)
    } else {
        Err(toolchain::how_to_get_one())
    };
    Ok(Engines { program, sycl })
}

/// Writes the C++ sources that `request` builds into `to`, laid out like `kernels/`.
pub fn export_sources(engines: &Engines, request: &Request, to: &Path) -> Result<()> {
    Sources::of(&engines.program, request)?.write(to)
}

/// The commands that would build the SYCL library. Needs no toolchain and builds nothing.
pub fn dry_run(request: &Request, style: Style) -> Result<Plan> {
    let sources = match &request.checkout {
        Some(checkout) => Sources::in_checkout(checkout)?,
        None => Sources::of(&program::up_to_date(None)?, request)?,
    };
    let found = if style == Style::HOST { Toolchain::find(request)? } else { None };
    let toolchain = found.unwrap_or_else(|| Toolchain::stand_in(style));
    Plan::new(style, &toolchain, sources.units(), request)
}

/// Runs a child that has to succeed. If it does not, the error holds all that it printed.
pub fn succeed(launch: &Launch) -> Result<Finished> {
    let finished = launch.run()?;
    ensure!(
        finished.exit.success(),
        "`{}` failed ({}):\n{}",
        // A build step's folder is gone by now, and its command works from a checkout too.
        Launch { cwd: None, ..launch.clone() }.command_line(),
        finished.exit,
        printed(&finished)
    );
    Ok(finished)
}

/// [`succeed`] for a step that may take minutes, which shows meanwhile that it is alive.
pub fn succeed_slowly(doing: &str, launch: &Launch) -> Result<Finished> {
    let finished = console::with_heartbeat(doing, || succeed(launch))?;
    printed(&finished).lines().for_each(|line| detail!("  | {line}"));
    Ok(finished)
}

/// Both streams, because `link.exe` and conda complain on standard output.
pub fn printed(finished: &Finished) -> String {
    format!("{}{}", finished.stdout.text, finished.stderr.text).trim_end().into()
}
