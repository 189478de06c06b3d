//! `ulpgate kernels`.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;
use tabled::builder::Builder;
use tabled::settings::Style;

use super::build::ProjectFlags;
use super::flags::common;
use crate::build::registration::{self, Demands, Findings, names};
use crate::files::console::{self, show};
use crate::files::ensure_apart;
use crate::gate::{Closed, Plan};

/// Check that SYCL kernels are registered; needs no device
#[derive(clap::Args)]
#[command(before_help = "Example: ulpgate kernels --library build/libengine.so --no-fp64")]
#[command(mut_args = common(&["library", "expect", "expect_file", "save_list", "no_fp64", "json"]))]
pub struct Args {
    /// Read this library, program or object instead of the bundled engine
    #[arg(long, value_name = "FILE", conflicts_with_all = ["BuildFlags", "manifest"])]
    library: Option<PathBuf>,
    /// Kernels that must be there, such as `blur` or `demo::scale<3>`
    #[arg(long, value_name = "NAME", num_args = 1.., value_parser = kernel_names)]
    expect: Vec<Vec<String>>,
    /// A list of kernels that must be there, one a line
    #[arg(long, value_name = "FILE")]
    expect_file: Option<PathBuf>,
    /// If the check passes, write the kernels as a list for --expect-file
    #[arg(long, value_name = "FILE")]
    save_list: Option<PathBuf>,
    /// Fail if a kernel needs fp64
    #[arg(long)]
    no_fp64: bool,
    /// The static library is linked whole (--whole-archive, /WHOLEARCHIVE)
    #[arg(long, requires = "library")]
    whole_archive: bool,
    /// The final link requires this symbol of the static library (-u, /include)
    #[arg(long, value_name = "SYMBOL", requires = "library")]
    anchor: Vec<String>,
    /// Leave out the bundled engine's device link, to see the check fail
    #[arg(long, conflicts_with_all = ["library", "engines"])]
    skip_device_link: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    flags: ProjectFlags,
}

/// An unset variable in a CI script must not turn into a check of nothing.
fn kernel_names(list: &str) -> Result<Vec<String>, &'static str> {
    Some(names::split(list)).filter(|names| !names.is_empty()).ok_or("it names no kernel")
}

pub fn run(args: Args) -> Result<Closed> {
    let manifest = args.flags.manifest_file()?;
    let reads = || args.library.iter().chain(&manifest);
    args.save_list.iter().try_for_each(|list| ensure_apart(list, "--save-list", reads()))?;
    Plan::check("the kernels", || check(args))
}

/// Prints what it finds, and says whether all is well.
fn check(args: Args) -> Result<bool> {
    let mut expected = args.expect.concat();
    if let Some(list) = &args.expect_file {
        expected.extend(names::read_list(list)?);
    }
    let demands = Demands {
        expected,
        no_fp64: args.no_fp64,
        whole_archive: args.whole_archive,
        anchors: args.anchor,
    };
    let findings = match &args.library {
        Some(library) => registration::check_library(library, &demands)?,
        None => {
            let mut request = args.flags.request()?;
            request.variant.skip_device_link = args.skip_device_link;
            registration::check_bundled(&crate::build::engines(&request)?, &demands)?
        }
    };
    let passed = findings.faults.is_empty();
    if let Some(list) = args.save_list.filter(|_| passed) {
        names::write_list(&list, findings.kernels.iter().map(|kernel| kernel.name.as_str()))?;
    }
    if args.json {
        let mut report = json!({"schema_version": 1, "passed": passed});
        report["findings"] = serde_json::to_value(&findings)?;
        console::print(format!("{report:#}\n"));
    } else {
        print(&findings);
    }
    Ok(passed)
}

fn print(findings: &Findings) {
    let declared = findings.kernels.iter().any(|kernel| !kernel.used_by.is_empty());
    // The name comes last, because an unnamed kernel's can fill lines.
    let mut table = Builder::new();
    table.push_record(["Declared by", "Targets", "fp64", "Kernel"]);
    for kernel in &findings.kernels {
        let targets: Vec<_> = kernel.targets.iter().map(String::as_str).collect();
        let fp64 = if kernel.needs_fp64 { "needed" } else { "no" };
        table.push_record([&kernel.used_by.join(", "), &targets.join(", "), fp64, &kernel.name]);
    }
    if !declared {
        table.remove_column(0);
    }
    if !findings.kernels.is_empty() {
        let table = table.build().with(Style::blank()).to_string();
        table.lines().for_each(|line| show!("{}", line.trim_end()));
        show!("");
    }
    for note in &findings.notes {
        show!("note: {note}\n");
    }
    for fault in &findings.faults {
        show!("{}: {}", fault.kind, fault.why);
        fault.kernels.iter().for_each(|name| show!("    {name}"));
        show!("  cure: {}\n", fault.cure);
    }
    let verdict = if findings.faults.is_empty() { "OK" } else { "FAIL" };
    let (registered, expected) = (findings.kernels.len(), findings.expected);
    show!("{verdict}: {registered} registered, {expected} expected, in {}", findings.library);
}
