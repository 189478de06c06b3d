//! Builds the programs for the wheel, since maturin packs a module or programs but not both.

use std::error::Error;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    let folders = ["src", "crates", "kernels", "fixtures", "templates"];
    let files = ["Cargo.toml", "Cargo.lock", "ulpgate.toml", "tolerances.toml"];
    for source in folders.iter().chain(&files) {
        println!("cargo::rerun-if-changed=../{source}");
    }
    if env::var_os("CARGO_FEATURE_WHEEL").is_none() {
        return Ok(());
    }
    let (out, target) = (PathBuf::from(env::var("OUT_DIR")?), env::var("TARGET")?);
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo.args(["build", "--locked", "--package", "ulpgate", "--bins"]);
    if target != env::var("HOST")? {
        cargo.args(["--target", &target]);
    }
    cargo.args((env::var("PROFILE")? == "release").then_some("--release"));
    // The cargo that runs this script has its own target folder locked.
    let named = env::var_os("ULPGATE_PROGRAMS_TARGET_DIR").map(PathBuf::from);
    if named.is_some() {
        // Cargo sets it for this script, and a dependency that watches it would be built again.
        cargo.env_remove("RUSTC");
    }
    cargo.arg("--target-dir").arg(named.unwrap_or_else(|| out.join("target")));
    let built = cargo.arg("--message-format=json-render-diagnostics").stderr(Stdio::inherit());
    let built = built.output()?;
    if !built.status.success() {
        return Err("cargo could not build ulpgate's programs".into());
    }
    let scripts = out.join(concat!("ulpgate-", env!("CARGO_PKG_VERSION"), ".data/scripts"));
    fs::create_dir_all(&scripts)?;
    for message in serde_json::Deserializer::from_slice(&built.stdout).into_iter() {
        let message: serde_json::Value = message?;
        if let Some(program) = message["executable"].as_str().map(PathBuf::from) {
            fs::copy(&program, scripts.join(program.file_name().ok_or("no name")?))?;
        }
    }
    Ok(())
}
