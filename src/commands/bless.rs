//! `ulpgate bless`.

use std::fmt::Write;

use anyhow::{Result, ensure};

use super::flags::{CellFlags, FileFlag, GateFlags, common};
use crate::files::console::show;
use crate::gate::Closed;
use crate::gate::baseline::{self, Blessing, Change};
use crate::gate::work::suite;
use crate::report::wording::one_line;

/// Record the reference's results as the baselines that `run` judges against
#[derive(clap::Args)]
#[command(before_help = "Example: ulpgate bless --case softmax")]
#[command(mut_args = common(&["case", "features", "manifest", "extended"]))]
pub struct Args {
    #[command(flatten)]
    cells: CellFlags,
    #[command(flatten)]
    gate: GateFlags,
    #[command(flatten)]
    limits: FileFlag,
}

pub fn run(Args { cells, gate, limits }: Args) -> Result<Closed> {
    let engines = &gate.engines;
    let ci = std::env::var_os("CI").unwrap_or_default().to_ascii_lowercase();
    ensure!(
        ["", "0", "false"].iter().any(|off| ci == *off),
        "baselines never change under CI, and the variable CI is set; \
         bless on your own machine and commit the result"
    );
    let mut manifest = engines.nearest_manifest()?;
    ensure!(
        !suite::is_unpacked(&manifest)?,
        "baselines need a project to live in; `ulpgate init` starts one"
    );
    let has_own_backends =
        !engines.backend_names(&manifest).is_empty() || engines.names_an_engine();
    if !has_own_backends {
        baseline::spare_candidates(&mut manifest);
    }
    let suite = engines.suite(manifest, |it| limits.load(|| engines.usual_tolerances(it)))?;
    let work = cells.work(&suite, engines)?;
    let (report, mut blessings) = baseline::bless(gate.of(&suite), &work)?;
    let is_whole =
        [&cells.filters, &cells.case, &engines.feature_names()].iter().all(|list| list.is_empty());
    if report.passed && is_whole && !has_own_backends {
        blessings.extend(baseline::remove_unplanned(&suite, &work)?);
    }
    show!("{}", account(&blessings, report.passed)?.trim_end());
    Ok(report)
}

fn account(blessings: &[Blessing], is_sound: bool) -> Result<String> {
    let word = |change| Change::ALL.iter().find(|it| it.0 == change).map_or("", |it| it.1);
    let mut text = String::new();
    for Blessing { name, change, details } in
        blessings.iter().filter(|b| b.change != Change::Unchanged)
    {
        writeln!(text, "{:8}{}", word(*change), one_line(name))?;
        details.iter().try_for_each(|line| writeln!(text, "  > {}", one_line(line)))?;
    }
    let counts = Change::ALL.map(|(change, word)| {
        format!("{} {word}", blessings.iter().filter(|b| b.change == change).count())
    });
    writeln!(text, "{}: {}", if is_sound { "BLESSED" } else { "FAILED" }, counts.join(", "))?;
    Ok(text)
}
