//! `ulpgate doctor`.

use std::path::PathBuf;

use anyhow::Result;
use indexmap::{IndexMap, IndexSet};
use serde_json::json;
use ulpgate_ggml::Devices;

use super::build::ProjectFlags;
use super::flags::common;
use crate::doctor::{self, Card, Check, Compiler, Device, Machine};
use crate::engine::ggml;
use crate::files::console::{self, one_line, show};
use crate::gate::{Closed, Plan};

/// List compilers, runtimes and devices, and explain what is wrong with them
#[derive(clap::Args)]
#[command(before_help = "Example: ulpgate doctor --ggml llama.cpp/build")]
#[command(mut_args = common(&["ggml", "provision", "json"]))]
pub struct Args {
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    /// List the devices of this llama.cpp too [default: the manifest's]
    #[arg(long, value_name = "PREFIX")]
    ggml: Option<PathBuf>,
    #[command(flatten)]
    flags: ProjectFlags,
}

pub fn run(args: &Args) -> Result<Closed> {
    Plan::check("this machine", || examine(args))
}

/// Prints what it finds, and says whether all is well.
fn examine(args: &Args) -> Result<bool> {
    let machine = doctor::examine(&args.flags.request()?)?;
    let llamas = llamas(args)?;
    let healthy = machine.problems.is_empty();
    if args.json {
        let mut report = json!({"schema_version": 1, "passed": healthy});
        report["machine"] = serde_json::to_value(&machine)?;
        report["ggml"] = serde_json::to_value(&llamas)?;
        console::print(format!("{report:#}\n"));
    } else {
        for (prefix, Devices { version, devices }) in &llamas {
            let devices = devices.iter().map(|it| format!("{}: {}", it.name, it.description));
            let title = format!("Devices of the llama.cpp at {prefix} (ggml {version})");
            section(&one_line(&title), devices.map(|line| one_line(&line)));
        }
        print(&machine);
    }
    Ok(healthy)
}

/// The devices of each llama.cpp, by its folder.
fn llamas(args: &Args) -> Result<IndexMap<String, Devices>> {
    let mut prefixes = IndexSet::<PathBuf>::from_iter(args.ggml.clone());
    if let Some(manifest) = args.flags.manifest()?.filter(|_| prefixes.is_empty()) {
        let named = manifest.backends.values().filter_map(|entry| entry.ggml.as_ref());
        prefixes.extend(named.map(|prefix| manifest.folder.join(prefix)));
    }
    let request = args.flags.request()?;
    let listed =
        |prefix: &PathBuf| Ok((prefix.display().to_string(), ggml::devices(prefix, &request)?));
    prefixes.iter().map(listed).collect()
}

fn print(machine: &Machine) {
    section("Compilers", machine.compilers.iter().map(compiler));
    let runtimes = machine.runtimes.iter().map(|(what, path)| match path {
        Some(path) => format!("{what:22} {}", path.display()),
        None => format!("{what:22} not found"),
    });
    section("Runtimes", runtimes);
    match &machine.devices {
        Some(devices) => section("SYCL devices", devices.iter().map(device)),
        None => section("SYCL devices", ["unknown: the runtime could not be asked".into()]),
    }
    section("Intel cards", machine.cards.iter().map(card));
    for (label, list) in [("note", &machine.notes), ("problem", &machine.problems)] {
        for advice in list {
            show!("{label} ({}): {}\n  fix: {}\n", advice.kind, advice.what, advice.fix);
        }
    }
    match machine.problems.len() {
        0 => show!("OK: no problem found"),
        1 => show!("FAIL: 1 problem"),
        count => show!("FAIL: {count} problems"),
    }
}

fn section(title: &str, items: impl IntoIterator<Item = String>) {
    let items: Vec<_> = items.into_iter().collect();
    show!("{title}\n  {}\n", if items.is_empty() { "none".into() } else { items.join("\n  ") });
}

fn compiler(compiler: &Compiler) -> String {
    let version = compiler.version.as_deref().unwrap_or("it does not answer --version");
    format!("{} (from {})\n    {version}", compiler.path.display(), compiler.found_by)
}

fn device(device: &Device) -> String {
    let check = |check: &Check| match check.differing {
        0 => format!("{} exact", check.operation),
        count => format!("{} WRONG in {count} of {}", check.operation, check.tried),
    };
    let checks: Vec<_> = device.arithmetic.iter().map(check).collect();
    format!(
        "{}: {} [{}:{}], driver {}\n    fp64 {}, sub-group sizes {:?}, {}\n    {}",
        device.index,
        device.name.trim(),
        device.interface(),
        device.kind,
        device.driver,
        if device.fp64 { "yes" } else { "no" },
        device.sub_group_sizes,
        gibibytes(device.memory_bytes),
        if checks.is_empty() { "arithmetic not checked".into() } else { checks.join(", ") },
    )
}

fn card(card: &Card) -> String {
    let memory = card.memory_bytes.map(|bytes| format!(", {}", gibibytes(bytes)));
    let driver = card.driver.as_deref().unwrap_or("none");
    format!("{} at {}, driver {driver}{}", card.name, card.place, memory.unwrap_or_default())
}

fn gibibytes(bytes: u64) -> String {
    format!("{:.1} GiB", bytes as f64 / f64::from(1 << 30))
}
