//! A folder of built engines that one machine writes and another, with no compiler, runs.

use std::env::consts::{ARCH, EXE_SUFFIX, OS};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use ulpgate_formats::text;

use super::plan::Style;
use super::toolchain::Toolchain;
use super::{Engines, Request, Sycl, Variant, program};
use crate::files;
use crate::files::digest;

const DESCRIPTION: &str = "ulpgate-engines.json";
const SCHEMA_VERSION: u64 = 1;

#[derive(Deserialize, Serialize)]
struct Description {
    schema_version: u64,
    ulpgate: String,
    platform: String,
    /// BLAKE3 by file name, so that a cut download or a mix of two builds is noticed.
    files: IndexMap<String, String>,
    sycl: Option<SyclBuild>,
}

#[derive(Deserialize, Serialize)]
struct SyclBuild {
    identity: String,
    targets: Vec<String>,
    flags: Vec<String>,
    sanitize: bool,
    needs: String,
}

/// What has to be on the machine that runs the library.
pub const NEEDS: &str = "the SYCL runtime of this compiler or a later one (conda-forge: \
    intel-sycl-rt) on the library path, and a driver for the device (for CPUs: intel-opencl-rt)";

fn platform() -> String {
    format!("{ARCH}-{OS}")
}

/// Copies the harness and the engines into `folder`, and returns the engines as they are there.
pub fn write(folder: &Path, engines: &Engines, request: &Request) -> Result<Engines> {
    let harness = std::env::current_exe()?;
    let mut originals = vec![
        (format!("ulpgate{EXE_SUFFIX}"), harness.as_path()),
        (program::NAME.into(), &engines.program),
    ];
    let sycl = engines.sycl.as_ref().ok();
    originals.extend(sycl.map(|sycl| (Style::HOST.library().into(), sycl.library.as_path())));
    let mut digests = IndexMap::new();
    for (name, original) in originals {
        let copy = folder.join(&name);
        files::write_bytes(&copy, fs::read(original)?)?;
        fs::set_permissions(&copy, fs::metadata(original)?.permissions())?;
        digests.insert(name, digest::of_file(&copy)?.to_string());
    }
    let description = Description {
        schema_version: SCHEMA_VERSION,
        ulpgate: env!("CARGO_PKG_VERSION").into(),
        platform: platform(),
        files: digests,
        sycl: sycl.map(|sycl| SyclBuild {
            identity: sycl.identity.clone(),
            targets: request.sycl_targets.clone(),
            flags: request.sycl_flags.clone(),
            sanitize: request.variant.sanitize,
            needs: NEEDS.into(),
        }),
    };
    let json = serde_json::to_string_pretty(&description)? + "\n";
    files::write_bytes(&folder.join(DESCRIPTION), json)?;
    open(folder, &Request { variant: Variant::default(), ..request.clone() })
}

pub fn open(folder: &Path, request: &Request) -> Result<Engines> {
    ensure!(
        request.variant == Variant::default(),
        "the engines in {} are already built; a changed build needs a compiler",
        folder.display()
    );
    let folder = std::path::absolute(folder)?;
    let description = read(&folder.join(DESCRIPTION))
        .with_context(|| format!("cannot use the engines in {}", folder.display()))?;
    let intact = |name: &str| -> Result<PathBuf> {
        let path = folder.join(name);
        ensure!(
            description.files.get(name) == Some(&digest::of_file(&path)?.to_string()),
            "{} is not the file that {DESCRIPTION} describes; copy the whole folder again",
            path.display()
        );
        Ok(path)
    };
    let program = intact(program::NAME)?;
    ensure!(
        which::which(&program).is_ok(),
        "{} may not be run; zip archives lose that permission, and `chmod +x` restores it",
        program.display()
    );
    let sycl = match &description.sycl {
        Some(built) if request.sycl => {
            // A compiler is not needed, but if there is one, its runtime serves.
            let runtime = Toolchain::obtain(request)?.into_iter().flat_map(|found| found.runtime);
            let library_path = [folder.clone()].into_iter().chain(runtime).collect();
            Ok(Sycl::new(intact(Style::HOST.library())?, library_path, built.identity.clone())?)
        }
        Some(_) => Err("the SYCL library was not asked for".into()),
        None => Err(format!("the engines in {} were built with --no-sycl", folder.display())),
    };
    Ok(Engines { program, sycl })
}

fn read(path: &Path) -> Result<Description> {
    ensure!(path.exists(), "it has no {DESCRIPTION}; `ulpgate build --out` writes such a folder");
    let invalid = || format!("{DESCRIPTION} is not valid");
    let json: serde_json::Value =
        serde_json::from_str(&text::read_configuration(path)?).with_context(invalid)?;
    let version = &json["schema_version"];
    ensure!(
        *version == SCHEMA_VERSION,
        "{DESCRIPTION} has schema_version {version}, and this ulpgate reads {SCHEMA_VERSION}"
    );
    let description: Description = serde_json::from_value(json).with_context(invalid)?;
    ensure!(
        description.platform == platform(),
        "they are for {}, and this is {}",
        description.platform,
        platform()
    );
    Ok(description)
}
