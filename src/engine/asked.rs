//! Makes sure that all of a case reaches an engine. Otherwise both sides run something else.

use anyhow::{Result, bail};

use super::backend::{Backend, Untold};
use crate::case::Case;

/// Fails if a backend takes no such case, or if none that runs is told of some part of it.
pub fn check_case(case: &Case, backends: &[&Backend]) -> Result<()> {
    backends.iter().try_for_each(|backend| backend.engine.check(case, &backend.name))?;
    let running: Vec<_> = backends.iter().filter(|backend| backend.skipped.is_none()).collect();
    // With too few backends nothing is compared, and the ledger says so.
    if running.len() < backends.len().min(2) {
        return Ok(());
    }
    let all: Vec<_> = running.iter().map(|backend| backend.engine.untold(case, backend)).collect();
    if let Some(name) = common(&all, |untold| &untold.inputs) {
        bail!("no command that runs takes its {{{name}}}, so that file would never be read");
    }
    if let Some(name) = common(&all, |untold| &untold.variables) {
        bail!("no command that runs takes its {{{name}}}, so one run would count for each value");
    }
    if let Some(name) = common(&all, |untold| &untold.features) {
        bail!(
            "no command that runs is told of `{name}`, and no output shows that it was computed; \
             put {{feature}} in the commands"
        );
    }
    Ok(())
}

fn common<T: PartialEq>(all: &[Untold], part: fn(&Untold) -> &Vec<T>) -> Option<&T> {
    part(all.first()?).iter().find(|one| all.iter().all(|untold| part(untold).contains(one)))
}
