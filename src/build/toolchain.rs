//! Finds DPC++ and the folders of its runtime.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};

use super::plan::Style;
use super::{Request, provision, succeed};
use crate::files::digest;
use crate::process::Launch;

/// Variables that change what the compiler does with the same arguments.
const COMPILER_SETTINGS: [&str; 6] =
    ["CPATH", "CPLUS_INCLUDE_PATH", "INCLUDE", "ICPXCFG", "ICXCFG", "CCC_OVERRIDE_OPTIONS"];

/// The target of the GCC that conda installs with DPC++.
const CONDA_TARGET: &str = "x86_64-conda-linux-gnu";

#[derive(Clone, Debug)]
pub struct Toolchain {
    pub compiler: PathBuf,
    /// Which of the places searched had it.
    pub found_by: &'static str,
    /// The folder of the libraries that the linker needs.
    pub libraries: PathBuf,
    /// The folders of the libraries that a SYCL program needs when it runs.
    pub runtime: Vec<PathBuf>,
    /// What the compiler needs on this machine, at every step.
    pub flags: Vec<String>,
}

pub struct Identity {
    pub version: String,
    /// Changes with the compiler and its settings, but not with where it is installed.
    pub digest: String,
}

pub fn how_to_get_one() -> String {
    format!(
        "no SYCL compiler ({}) was found; --provision installs Intel DPC++ ({}), and --icpx or \
         ULPGATE_ICPX names one that is installed",
        Style::HOST.compiler(),
        provision::TERMS
    )
}

impl Toolchain {
    /// [`Self::find`], then an installation if that was allowed.
    pub fn obtain(request: &Request) -> Result<Option<Self>> {
        match Self::find(request)? {
            None if request.provision => Self::at(&provision::install()?, "--provision").map(Some),
            found => Ok(found),
        }
    }

    pub fn find(request: &Request) -> Result<Option<Self>> {
        Ok(Self::all(request)?.into_iter().next())
    }

    /// Every compiler on this machine, in order of preference. One that was named has to exist.
    pub fn all(request: &Request) -> Result<Vec<Self>> {
        let name = Style::HOST.compiler();
        let variable = env::var_os("ULPGATE_ICPX").filter(|value| !value.is_empty());
        let mut places = Vec::new();
        if let Some(named) = request.compiler.clone().or(variable.map(PathBuf::from)) {
            let missing = || format!("the SYCL compiler {} is no program", named.display());
            let found = which::which(&named).ok().with_context(missing)?;
            // Windows has both drivers side by side, and the plan is in icx-cl's spelling.
            let driver = found.with_file_name("icx-cl.exe");
            places.push((if driver.is_file() { driver } else { found }, "setting"));
        }
        places.extend(which::which_all(name).into_iter().flatten().map(|found| (found, "PATH")));
        let in_oneapi = |root: PathBuf| which::which(root.join("compiler/latest/bin").join(name));
        places.extend(oneapi_roots().flat_map(in_oneapi).map(|found| (found, "oneAPI folder")));
        places.extend(provision::installed()?.map(|found| (found, "--provision")));

        let mut all: Vec<Self> = Vec::new();
        for (compiler, found_by) in places {
            let toolchain = Self::at(&compiler, found_by)?;
            if all.iter().all(|known| known.compiler != toolchain.compiler) {
                all.push(toolchain);
            }
        }
        Ok(all)
    }

    fn at(compiler: &Path, found_by: &'static str) -> Result<Self> {
        let real = dunce::canonicalize(compiler)?;
        let prefix = real.ancestors().nth(2).unwrap_or(Path::new(""));
        let mut runtime = runtime_folders(Style::HOST, prefix);
        runtime.retain(|folder| folder.is_dir());
        // Started under the name that it was found by, since that chooses the driver's mode.
        let compiler = std::path::absolute(compiler)?;
        Ok(Self {
            compiler,
            found_by,
            libraries: prefix.join("lib"),
            runtime,
            flags: own_gcc(prefix),
        })
    }

    /// A standard oneAPI installation, for showing a plan where there is no compiler.
    pub fn stand_in(style: Style) -> Self {
        let prefix = Path::new("ONEAPI_ROOT/compiler/latest");
        Self {
            compiler: style.compiler().into(),
            found_by: "nothing",
            libraries: prefix.join("lib"),
            runtime: runtime_folders(style, prefix),
            flags: Vec::new(),
        }
    }

    pub fn identity(&self) -> Result<Identity> {
        let answer = succeed(&Launch::new(&self.compiler).arg("--version"))?;
        let version = answer.stdout.text.lines().next().unwrap_or_default().trim().to_owned();
        let mut parts = vec![
            version.clone().into_bytes(),
            fs::read(&self.compiler)?,
            fs::read(self.compiler.with_extension("cfg")).unwrap_or_default(),
        ];
        let setting = |name| env::var_os(name).unwrap_or_default().into_encoded_bytes();
        parts.extend(COMPILER_SETTINGS.map(setting));
        Ok(Identity { version, digest: digest::of_parts(parts) })
    }
}

/// icpx borrows g++'s C++ library and linker. A machine without g++ has to use conda's.
fn own_gcc(prefix: &Path) -> Vec<String> {
    let sysroot = prefix.join(CONDA_TARGET).join("sysroot");
    if !sysroot.is_dir() || which::which("g++").is_ok() {
        return Vec::new();
    }
    vec![
        format!("--target={CONDA_TARGET}"),
        format!("--gcc-toolchain={}", prefix.display()),
        format!("--sysroot={}", sysroot.display()),
    ]
}

/// `ONEAPI_ROOT` if it is set, otherwise the folders that Intel's installer proposes.
fn oneapi_roots() -> impl Iterator<Item = PathBuf> {
    let roots = match env::var_os("ONEAPI_ROOT") {
        Some(root) => [Some(root.into()), None],
        None if cfg!(windows) => {
            [env::var_os("ProgramFiles(x86)").map(|at| Path::new(&at).join("Intel/oneAPI")), None]
        }
        None => {
            [Some("/opt/intel/oneapi".into()), std::env::home_dir().map(|h| h.join("intel/oneapi"))]
        }
    };
    roots.into_iter().flatten()
}

/// oneAPI keeps parts of the runtime beside the compiler, as `ROOT/PART/VERSION`.
fn runtime_folders(style: Style, prefix: &Path) -> Vec<PathBuf> {
    let leaf = if style == Style::Msvc { "bin" } else { "lib" };
    let mut folders = vec![prefix.join(leaf)];
    if let Some(root) = prefix.parent().filter(|up| up.ends_with("compiler")).and_then(Path::parent)
    {
        folders.extend(["umf", "tcm", "tbb"].map(|part| root.join(part).join("latest").join(leaf)));
    }
    folders
}
