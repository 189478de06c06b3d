//! `run --against`: another revision's engines on today's inputs, under today's limits.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::Path;
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};

use super::worktree::Worktree;
use super::{nondeterministic, subject, unjudged};
use crate::assess::assess;
use crate::config::Manifest;
use crate::engine::{Backend, Choices};
use crate::files::console::say;
use crate::gate::{Gate, UnitRuns, failed};
use crate::plan::{Plan, Suite, Unit};
use crate::report::{Cell, Finding, Report, Status};

pub struct Revision {
    /// As the user spelled it.
    name: String,
    /// Its backends stand in the places of today's, so that one plan serves both.
    suite: Suite,
    warnings: Vec<String>,
    worktree: Worktree,
}

impl Revision {
    /// Checks out and builds the revision `name`. `manifest` is the manifest's file name.
    pub fn build(name: &str, today: &Suite, manifest: &OsStr, choices: Choices) -> Result<Self> {
        let worktree = Worktree::add(&today.manifest.folder, name)?;
        say!("checked out {name} ({:.12})", worktree.commit);
        let written =
            |backend: &Backend| backend.launch.program.metadata().and_then(|m| m.modified()).ok();
        let before: Vec<_> = today.backends.iter().map(written).collect();
        let suite = suite_in(&worktree, name, today, manifest, choices).with_context(|| {
            format!("cannot build {name}, of which only the committed files are checked out")
        })?;
        let mut warnings = Vec::new();
        for ((now, then), before) in today.backends.iter().zip(&suite.backends).zip(before) {
            let program = &now.launch.program;
            ensure!(
                written(now) == before,
                "building {name} overwrote {}; clean that build, \
                 and give each tree a build folder of its own",
                program.display()
            );
            // An interpreter from outside the repository still runs the revision's own script.
            let is_engine = now.engine.vmaf().is_some() || worktree.counterpart(program).is_some();
            if is_engine && then.skipped.is_none() && then.launch.program == *program {
                warnings.push(format!(
                    "{} is the same program at {name} as now: {}",
                    now.name,
                    program.display()
                ));
            }
        }
        Ok(Self { name: name.into(), suite, warnings, worktree })
    }

    /// Runs the gate through `run`. Each unit also runs at this revision while today's outputs
    /// still exist, so that tensors too are judged value by value.
    pub fn compare(
        &self,
        gate: Gate<'_>,
        plan: &Plan,
        run: impl FnOnce(Gate<'_>) -> Result<Report>,
    ) -> Result<Report> {
        let (repeat, workspace, reproduce) = (gate.repeat, gate.workspace.clone(), gate.reproduce);
        let no_units = Plan { units: Vec::new(), settled: Vec::new(), ..plan.clone() };
        let earlier = Mutex::new(HashMap::new());
        let observer = |now: &UnitRuns<'_>| {
            let moves = Mutex::new(Vec::new());
            let compare = |then: &UnitRuns<'_>| {
                let cells =
                    (0..now.case.features.len()).filter_map(|index| self.cell(then, now, index));
                moves.lock().expect("nothing panics here").extend(cells);
                Ok(Vec::new())
            };
            let place = |name: &str| self.suite.backends.iter().position(|then| then.name == name);
            let backends =
                now.runs.iter().filter_map(|(backend, _)| place(&backend.name)).collect();
            let units = vec![Unit { case: now.case.clone(), backends }];
            let (workspace, observers) = (workspace.clone(), vec![&compare as _]);
            let inner = Gate { repeat, cores: 1, workspace, observers, ..Gate::new(&self.suite) };
            let cells = inner.run(&Plan { units, ..no_units.clone() })?.cells;
            let verdicts = cells.iter().map(|cell| (cell.name(), disagrees(cell)));
            earlier.lock().expect("nothing panics here").extend(verdicts);

            let mut moves = moves.into_inner().expect("none panicked");
            for cell in moves.iter_mut().filter(|cell| cell.status.fails()) {
                let command = reproduce.map(|command| {
                    command(now.case, &cell.feature, [&cell.backend_b; 2].map(|name| &**name))
                });
                cell.reproduce =
                    command.map(|command| format!("{command} --against {}", self.worktree.commit));
            }
            Ok(moves)
        };
        let mut gate: Gate<'_> = gate;
        gate.observers.push(&observer);
        let mut report = run(gate)?;
        self.date_failures(&mut report, &earlier.into_inner().expect("none panicked"));
        report.warnings.extend(self.warnings.iter().cloned());
        Ok(report)
    }

    /// The reference then against the reference now.
    fn cell(&self, then: &UnitRuns<'_>, now: &UnitRuns<'_>, index: usize) -> Option<Cell> {
        let (feature, (backend, run)) = (&now.case.features[index], &now.runs[0]);
        let names = [&*format!("{}@{}", backend.name, self.name), &backend.name];
        let cell = unjudged(now, feature, names);
        let outcomes =
            [then.runs[0].1.outcomes[index].as_ref(), Some(run.outcomes[index].as_ref()?)];
        Some(match outcomes {
            [Some(Ok(a)), _] if a.runs_differing > 0 => nondeterministic(cell, names[0]),
            [_, Some(Ok(b))] if b.runs_differing > 0 => nondeterministic(cell, names[1]),
            [Some(Ok(a)), Some(Ok(b))] => {
                let subject = subject(now.case, feature, names, &b.output);
                let judged =
                    assess(&subject, [&a.output, &b.output], &self.suite.tolerances, || Ok(None));
                Cell { case: now.case.label(), ..judged }
            }
            [Some(Err(a)), Some(Err(b))]
                if feature.is_implied && a.was_declined && b.was_declined =>
            {
                cell.ended(Status::Skip, None, "neither revision measures this input")
            }
            [_, Some(Err(failure))] => failed(cell, names[1], failure),
            [Some(Err(failure)), _] => failed(cell, names[0], failure),
            _ => cell.ended(
                Status::Error,
                Some(Finding::NothingCompared),
                format!("{} did not run", names[0]),
            ),
        })
    }

    /// Says of each pair's cell how it has changed. No verdict changes.
    fn date_failures(&self, report: &mut Report, earlier: &HashMap<String, Option<bool>>) {
        let (name, [mut new, mut old, mut mended]) = (&self.name, [0; 3]);
        for cell in &mut report.cells {
            let then = earlier.get(&cell.name()).copied();
            let (count, note) = match (then, disagrees(cell)) {
                (Some(Some(true)), Some(true)) => {
                    (&mut old, format!("it already failed at {name}"))
                }
                (Some(Some(true)), Some(false)) => {
                    (&mut mended, format!("mended: it failed at {name}"))
                }
                (Some(Some(false)), Some(true)) => {
                    (&mut new, format!("new failure: it passed at {name}"))
                }
                (Some(None), Some(true)) => {
                    (&mut new, format!("new failure: it did not run at {name}"))
                }
                _ => continue,
            };
            *count += 1;
            cell.remark(note);
        }
        if new + old + mended > 0 {
            report.warnings.push(format!(
                "failures since {name}: {new} new, {old} already there, {mended} mended"
            ));
        }
    }
}

/// Whether the sides disagree, declared or not; `None` if they did not meet.
fn disagrees(cell: &Cell) -> Option<bool> {
    match cell.status {
        Status::Skip => cell.known_failure.as_ref().map(|_| true),
        status => Some(status.fails() && cell.finding != Some(Finding::UnexpectedPass)),
    }
}

fn suite_in(
    worktree: &Worktree,
    name: &str,
    today: &Suite,
    file: &OsStr,
    mut choices: Choices,
) -> Result<Suite> {
    let folder = worktree
        .counterpart(&today.manifest.folder)
        .context("the manifest is outside the repository")?;
    // The revision knows best how it is built, unless it is older than the manifest.
    let mut entries = match folder.join(file) {
        path if path.exists() => Manifest::load(&path)?.backends,
        _ => today.manifest.backends.clone(),
    };
    std::fs::create_dir_all(&folder)?;
    let reference = &today.backends[0].name;
    ensure!(entries.contains_key(reference), "its manifest has no backend `{reference}`");
    let running = today.backends.iter().filter(|backend| backend.skipped.is_none());
    let backends = running.filter_map(|backend| entries.swap_remove_entry(&backend.name)).collect();
    let mut manifest = today.manifest.clone();
    (manifest.backends, manifest.folder) = (backends, folder);
    // A backend that the user named must run at the revision too, if it is there at all.
    choices.backends.retain(|named| manifest.backends.contains_key(named));
    let checkout = choices.build.checkout.as_deref().and_then(|own| worktree.counterpart(own));
    let is_bundled = manifest.backends.values().any(|entry| entry.bundled.is_some());
    let builds_own_engine = is_bundled && checkout.is_some();
    if builds_own_engine {
        (choices.build.checkout, choices.build.prebuilt) = (checkout, None);
    }
    keep_cargo_apart(&mut manifest, builds_own_engine)?;
    let mut suite = Suite::prepare(manifest, today.tolerances.clone(), &choices)?;
    let in_place_of = |now: &Backend| {
        let then = suite.backends.iter().find(|then| then.name == now.name).cloned();
        then.unwrap_or_else(|| Backend {
            skipped: Some(format!("{name} does not have it")),
            ..now.clone()
        })
    };
    suite.backends = today.backends.iter().map(in_place_of).collect();
    Ok(suite)
}

/// In a shared target folder, cargo would later take the revision's build for the user's own.
fn keep_cargo_apart(manifest: &mut Manifest, builds_own_engine: bool) -> Result<()> {
    let is_shared =
        |name: &&str| std::env::var_os(name).is_some_and(|to| Path::new(&to).is_absolute());
    for name in ["CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR"].into_iter().filter(is_shared) {
        ensure!(!builds_own_engine, "unset {name}, or its engine would replace today's");
        for entry in manifest.backends.values_mut() {
            entry.env.entry(name.into()).or_insert_with(|| "target".into());
        }
    }
    Ok(())
}
