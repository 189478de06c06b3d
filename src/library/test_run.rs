//! One report of all that a run of tests compared.

use std::path::PathBuf;

use super::Error;
use crate::commands::flags::write_by_ending;
use crate::gate::{Entry, Plan, Proof, Scope};
use crate::report::{Cell, CellId, Finding, Grouping, json, table};

/// Joins [`Verdict::report`](super::tensors::Verdict::report)s, each under its test's name, and
/// returns the table. `failure` says why the run failed, if it did. Each of `files` gets the view
/// that its ending names.
pub fn report_tests(
    comparisons: &[(String, String)],
    failure: Option<&str>,
    files: &[PathBuf],
) -> Result<String, Error> {
    let join = || -> anyhow::Result<_> {
        let entries = comparisons.iter().map(|it| Entry::new(CellId::named(&it.0), Proof::GIVEN));
        let report = Plan::new(Scope::Piece, entries).run(|ledger| {
            for (test, document) in comparisons {
                let own = json::read(document.as_bytes())?;
                for mut cell in own.cells {
                    (cell.id.feature, cell.family) = (test.clone(), test.clone());
                    ledger.fold_into(&CellId::named(test), cell);
                }
                let all = &mut ledger.about;
                all.seconds += own.about.seconds;
                all.limits = all.limits.take().or(own.about.limits);
            }
            if let Some(why) = failure.filter(|_| !ledger.cells().any(Cell::fails)) {
                ledger.fold(Cell::new(CellId::named("the run")).error(Finding::Unstated, why));
            }
            Ok(())
        })?;
        files.iter().try_for_each(|file| write_by_ending(file, &report))?;
        let mut text = Vec::new();
        table::write(&mut text, &report, Grouping::Feature)?;
        Ok(String::from_utf8(text)?)
    };
    join().map_err(|error| Error(format!("{error:#}")))
}
