//! The engine's program: built by cargo in a checkout, otherwise installed beside the harness.

use std::env;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::files::console;
use crate::process::Launch;

pub const NAME: &str = if cfg!(windows) { "ulpgate-engine.exe" } else { "ulpgate-engine" };

/// ulpgate's own source tree, if `folder` is one or cargo started this program from one.
pub fn find_checkout(folder: &Path) -> Option<PathBuf> {
    let started_from = env::var_os("CARGO_MANIFEST_DIR").map(PathBuf::from);
    let found = [folder.into()].into_iter().chain(started_from).find(|root| is_checkout(root))?;
    dunce::canonicalize(found).ok()
}

pub fn is_checkout(root: &Path) -> bool {
    let package = || {
        let manifest: toml::Table =
            std::fs::read_to_string(root.join("Cargo.toml")).ok()?.parse().ok()?;
        Some(manifest.get("package")?.get("name")?.as_str()?.to_owned())
    };
    root.join("kernels").is_dir() && package().as_deref() == Some(env!("CARGO_PKG_NAME"))
}

pub fn up_to_date(checkout: Option<&Path>) -> Result<PathBuf> {
    checkout.map_or_else(installed, build)
}

fn installed() -> Result<PathBuf> {
    let harness = dunce::canonicalize(env::current_exe()?)?;
    let program = harness.with_file_name(NAME);
    ensure!(
        program.is_file(),
        "{} is missing; `cargo install` and `cargo build` put it beside the harness",
        program.display()
    );
    Ok(program)
}

/// `cargo run` builds only the harness, which would otherwise gate yesterday's engine.
fn build(checkout: &Path) -> Result<PathBuf> {
    let cargo = Launch::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
        .args(["build", "--bin", "ulpgate-engine", "--message-format=json-render-diagnostics"])
        .args(["--profile", if cfg!(debug_assertions) { "dev" } else { "release" }])
        .cwd(checkout)
        .timeout(Duration::from_secs(3600));
    let finished = console::with_heartbeat("building ulpgate-engine", || cargo.run());
    let finished = finished.context("cannot build the engine of this checkout")?;
    ensure!(
        finished.exit.success(),
        "`{}` failed ({}):\n{}",
        cargo.command_line(),
        finished.exit,
        finished.stderr.text.trim_end()
    );
    let executable = |line: &str| {
        let message: serde_json::Value = serde_json::from_str(line).ok()?;
        message["executable"].as_str().map(PathBuf::from)
    };
    finished.stdout.text.lines().rev().find_map(executable).context("cargo named no engine")
}
