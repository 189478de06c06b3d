//! `ulpgate selftest`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::ValueEnum;

use crate::commands::Ending;
use crate::commands::flags::{GateFlags, JudgeFlags, ScopeFlags, common};
use crate::commands::selftest::{self, Builder, Variant};
use crate::files::console::show;

/// Plant faults, and report any that the gate lets through
#[derive(clap::Args)]
#[command(before_help = "Example: ulpgate selftest --case softmax")]
#[command(mut_args = common(&["case", "backends", "features", "manifest", "tolerances", "no_variants"]))]
pub struct Args {
    /// Build only this faulty variant of the bundled SYCL kernels, which then must run; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    variant: Vec<Variant>,
    /// Build no faulty variant
    #[arg(long, conflicts_with_all = ["variant", "write_variants"])]
    no_variants: bool,
    /// Only build the variants, into folders for `run --engines` on another machine
    #[arg(long, value_name = "DIR", conflicts_with_all = [
"engines", "CellFlags", "reference", "gguf", "backends", "features", "model", "repeat", "VmafFlags", "GgmlFlags", "ScriptFlags", "tolerances"
])]
    write_variants: Option<PathBuf>,
    #[command(flatten)]
    scope: ScopeFlags,
    #[command(flatten)]
    gate: GateFlags,
    #[command(flatten)]
    judge: JudgeFlags,
}

pub fn run(args: Args) -> Result<Ending> {
    let engines = &args.gate.engines;
    let are_named = !args.variant.is_empty();
    let variants = if are_named { &args.variant } else { Variant::value_variants() };
    if let Some(folder) = &args.write_variants {
        let builder = Builder::new(engines.choices(&engines.nearest_manifest()?))?;
        variants.iter().try_for_each(|&variant| builder.write(variant, folder))?;
        return Ok(Ending::Done);
    }
    let (suite, work) = args.scope.prepare(engines, |it| args.judge.tolerances(engines, it))?;
    let is_bundled = suite.manifest.backends.values().any(|entry| entry.our_kernels().is_some());
    ensure!(is_bundled || !are_named, "--variant is for the bundled engine");
    let gate = args.gate.of(&suite);
    let mut findings = selftest::plant(&gate, &work)?;
    if is_bundled && !args.no_variants {
        let builder = Builder::new(engines.choices(&suite.manifest))?;
        for &variant in variants {
            findings.builds.push((variant, builder.gate(variant, &gate, are_named)?));
        }
    }
    let mut text = Vec::new();
    let report = findings.conclude(&mut text)?;
    show!("{}", String::from_utf8_lossy(&text).trim_end());
    Ok(report.into())
}
