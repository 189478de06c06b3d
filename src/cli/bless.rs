//! `ulpgate bless`.

use std::fmt::Write;

use anyhow::{Result, ensure};

use super::engines::EngineFlags;
use super::run::CellFlags;
use super::status::{AGREED, FAILED};
use crate::baseline::{self, Blessing, Change};
use crate::files::console::show;
use crate::plan::suite;
use crate::report::wording::one_line;

/// Record the reference's results as the baselines that `run` judges against
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    cells: CellFlags,
    #[command(flatten)]
    engines: EngineFlags,
}

pub fn run(Args { cells, engines }: Args) -> Result<i32> {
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
    let has_own_backends = !engines.backend_names().is_empty() || engines.vmaf_binary.is_some();
    if !has_own_backends {
        baseline::spare_candidates(&mut manifest);
    }
    let suite = engines.suite(manifest)?;
    let plan = cells.plan(&suite, &engines)?;
    let mut blessings = baseline::bless(engines.gate(&suite), &plan)?;
    let is_any = |change| blessings.iter().any(|blessing| blessing.change == change);
    let is_sound = !is_any(Change::Refused)
        && [Change::New, Change::Moved, Change::Unchanged].into_iter().any(is_any);
    let is_whole =
        [&cells.filters, &cells.case, &engines.feature_names()].iter().all(|list| list.is_empty());
    if is_sound && is_whole && !has_own_backends {
        blessings.extend(baseline::remove_unplanned(&suite, &plan)?);
    }
    show!("{}", account(&blessings, is_sound)?.trim_end());
    Ok(if is_sound { AGREED } else { FAILED })
}

fn account(blessings: &[Blessing], is_sound: bool) -> Result<String> {
    use Change::*;
    let word = |change: Change| format!("{change:?}").to_lowercase();
    let mut text = String::new();
    for Blessing { name, change, details } in blessings.iter().filter(|b| b.change != Unchanged) {
        writeln!(text, "{:8}{}", word(*change), one_line(name))?;
        details.iter().try_for_each(|line| writeln!(text, "  > {}", one_line(line)))?;
    }
    let counts = [New, Moved, Unchanged, Removed, Skipped, Refused].map(|change| {
        format!("{} {}", blessings.iter().filter(|b| b.change == change).count(), word(change))
    });
    writeln!(text, "{}: {}", if is_sound { "BLESSED" } else { "FAILED" }, counts.join(", "))?;
    Ok(text)
}
