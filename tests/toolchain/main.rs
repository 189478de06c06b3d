//! `build`, `kernels` and `doctor`, driven as a user drives them.

#[path = "../common/mod.rs"]
mod common;

mod bundled;
mod doctor;
mod libraries;
mod plan;
mod rebuilds;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use common::{Ran, run, ulpgate};

/// The compiler that the harness finds on this machine.
static ICPX: LazyLock<PathBuf> = LazyLock::new(|| {
    let plan = json(run(harness().args(["build", "--dry-run", "--json"])).exits(0));
    let compiler = PathBuf::from(plan["plan"]["compile"][0]["program"].as_str().unwrap());
    assert!(compiler.is_absolute(), "this test needs DPC++; run `ulpgate build --provision`");
    compiler
});

/// The installed harness, in a folder that is no checkout.
fn harness() -> Command {
    ulpgate(&std::env::temp_dir())
}

/// The harness on a machine with no compiler: nothing on the PATH, and an empty cache in `folder`.
fn without_toolchain(folder: &Path) -> Command {
    let mut command = ulpgate(folder);
    command.env_remove("ULPGATE_ICPX").env("ULPGATE_CACHE_DIR", folder.join("cache"));
    command.env("PATH", folder.join("bin")).env("ONEAPI_ROOT", folder.join("oneapi"));
    command
}

fn json(ran: &Ran) -> serde_json::Value {
    serde_json::from_str(&ran.stdout).unwrap_or_else(|error| panic!("{error}: {ran:?}"))
}

/// The `field` of each item of a JSON list.
fn each<'a>(list: &'a serde_json::Value, field: &str) -> Vec<&'a str> {
    list.as_array().unwrap().iter().map(|item| item[field].as_str().unwrap()).collect()
}

fn write(path: &Path, content: impl AsRef<[u8]>) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, content).unwrap();
}

/// A temporary folder whose name has what trips build tools.
fn awkward_folder() -> tempfile::TempDir {
    tempfile::Builder::new().prefix("a café, ").tempdir().unwrap()
}
