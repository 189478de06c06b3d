//! Installs DPC++ from conda-forge into the user's cache.

use std::env::consts::{ARCH, EXE_SUFFIX, OS};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::plan::Style;
use super::succeed_slowly;
use crate::files;
use crate::files::console::say;
use crate::process::Launch;

const VERSION: &str = "2025.3.2";

/// What a user should know before agreeing.
pub const TERMS: &str = "3.4 GB, under Intel's End User License Agreement for Developer Tools";

/// Written last. A conda environment cannot be built elsewhere and renamed into place.
const COMPLETE: &str = "ulpgate-complete";

fn prefix() -> Result<PathBuf> {
    Ok(files::cache_dir()?.join("toolchain").join(format!("dpcpp-{VERSION}")))
}

fn compiler_in(prefix: &Path) -> PathBuf {
    let folder = if cfg!(windows) { prefix.join("Library") } else { prefix.into() };
    folder.join("bin").join(format!("{}{EXE_SUFFIX}", Style::HOST.compiler()))
}

/// The compiler of an installation that ran to its end.
pub fn installed() -> Result<Option<PathBuf>> {
    let prefix = prefix()?;
    Ok(Some(compiler_in(&prefix)).filter(|found| found.is_file() && prefix.join(COMPLETE).exists()))
}

pub fn install() -> Result<PathBuf> {
    let platform = match (OS, ARCH) {
        ("linux", "x86_64") => "linux-64",
        ("windows", "x86_64") => "win-64",
        _ => bail!("Intel DPC++ is not made for {OS} on {ARCH}"),
    };
    let installer = ["micromamba", "mamba", "conda"]
        .into_iter()
        .find_map(|name| which::which(name).ok())
        .context("--provision needs micromamba, mamba or conda on the PATH")?;
    let prefix = prefix()?;
    ensure!(
        cfg!(windows) || !prefix.to_string_lossy().contains(' '),
        "Intel's CPU runtime cannot start from {}, which has a space; set ULPGATE_CACHE_DIR to a \
         folder with none",
        prefix.display()
    );
    let unwritable = || format!("cannot install into {}", prefix.display());
    let _alone = files::lock(&prefix.with_file_name("lock")).with_context(unwritable)?;
    if let Some(by_another_process) = installed()? {
        return Ok(by_another_process);
    }
    if prefix.exists() {
        fs::remove_dir_all(&prefix).with_context(unwritable)?;
    }
    say!("Installing Intel DPC++ {VERSION} ({TERMS}) into {}", prefix.display());
    succeed_slowly(
        "installing DPC++",
        &Launch::new(&installer)
            .args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge"])
            .arg("--prefix")
            .arg(&prefix)
            .arg(format!("dpcpp_{platform}={VERSION}"))
            .timeout(Duration::from_secs(2 * 3600)),
    )?;
    let compiler = compiler_in(&prefix);
    ensure!(compiler.is_file(), "{} did not install {}", installer.display(), compiler.display());
    files::write_bytes(&prefix.join(COMPLETE), VERSION)?;
    Ok(compiler)
}
