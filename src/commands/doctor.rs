//! `ulpgate doctor`.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use super::build::ProjectFlags;
use super::flags::common;
use crate::engine::{bundled, ggml};
use crate::files::console::{self, show};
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
    let request = args.flags.request()?;
    let machine = bundled::doctor::examine(&request)?;
    let manifest = args.flags.manifest()?.filter(|_| args.ggml.is_none());
    let prefixes =
        args.ggml.clone().into_iter().chain(manifest.iter().flat_map(ggml::keys::prefixes));
    let llamas = ggml::doctor::examine(prefixes, &request)?;
    let healthy = machine.problems.is_empty();
    if args.json {
        let mut report = json!({"schema_version": 1, "passed": healthy});
        report["machine"] = serde_json::to_value(&machine)?;
        report["ggml"] = serde_json::to_value(&llamas)?;
        console::print(format!("{report:#}\n"));
    } else {
        for (title, items) in llamas.sections().into_iter().chain(machine.sections()) {
            show!(
                "{title}\n  {}\n",
                if items.is_empty() { "none".into() } else { items.join("\n  ") }
            );
        }
        conclude(&machine);
    }
    Ok(healthy)
}

fn conclude(machine: &bundled::doctor::Machine) {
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
