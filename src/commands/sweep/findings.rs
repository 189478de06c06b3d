//! From the tally to a report's cells: one for each fault, and one for each row with none.

use std::cmp::Reverse;

use anyhow::Result;
use indexmap::IndexSet;

use super::contrast::Explanation;
use super::faults::Fault;
use super::tally::{Failed, Key, Row, Tally, is_about_values};
use super::{Sweep, Tried, contrast};
use crate::commands::shrink::folder;
use crate::commands::shrink::suspect::{STEADY_RUNS, Suspect, fault_of, in_words};
use crate::report::wording::{counted, some_of};
use crate::report::{Cell, CellId, Finding, Skip};

/// How many of a fault's inputs run again, in search of one that fails steadily.
const MOST_RETRIES: usize = 5;

pub fn gather(
    sweep: &Sweep<'_>,
    faults: &[Fault<'_>],
    tally: &Tally,
    tried: &[Tried],
) -> Result<(Vec<Cell>, Vec<String>)> {
    let (mut cells, mut to_shrink) = (Vec::new(), Vec::new());
    for fault in faults {
        cells.push(Telling { sweep, tried, fault }.cell(&mut to_shrink)?);
    }
    let is_clean = faults.is_empty() && tally.rows.values().all(|row| row.known.is_empty());
    for (key, row) in &tally.rows {
        cells.extend(row.last_known.as_ref().map(|last| {
            let (count, case) = (row.known.len(), &sweep.sources[key.source].case.name);
            let cell = named(last.clone(), key, format!("{count} x {case}, known to fail"));
            Cell { note: format!("{}; on {count} of {} inputs", last.note, row.ran()), ..cell }
        }));
        if row.groups.is_empty() {
            cells.extend(without_findings(sweep, key, row, is_clean));
        }
    }
    Ok((cells, to_shrink))
}

fn named(cell: Cell, key: &Key, case: String) -> Cell {
    let Key { feature, backends: sides, .. } = key.clone();
    // Only a failure is of one way to run a model.
    let within = cell.id.within.clone().filter(|_| cell.fails());
    Cell { id: CellId { case, within, feature, sides }, note: String::new(), ..cell }
}

/// "No finding" is said only if the whole sweep is clean, so that it cannot be read as the verdict.
fn without_findings(sweep: &Sweep<'_>, key: &Key, row: &Row, is_clean: bool) -> Option<Cell> {
    let case = &sweep.sources[key.source].case;
    // Nobody named it, and the engine may lack it. The bundled one says so, which is a SKIP.
    let engine = sweep.gate.suite.backends[0].engine.traits();
    let is_implied = case.features.is_empty() && engine.has_features;
    let (agreed, refused) = (row.agreed.len(), row.uncompared.len());
    let last = row.last_uncompared.as_ref();
    if let Some(last) =
        last.filter(|it| it.fails() && !is_implied && (1..refused).contains(&agreed))
    {
        let note = format!(
            "it was compared on only {agreed} of {} inputs, so the sweep says little; draw inputs \
             that it takes, as with --min-side or --pixfmt; on the last of the others, {}",
            agreed + refused,
            last.note
        );
        return Some(
            named(last.clone(), key, case.name.clone()).error(Finding::NothingCompared, note),
        );
    }
    if let Some(nearest) = &row.nearest {
        let cell = named(nearest.clone(), key, format!("{} x {}", row.agreed.len(), case.name));
        let all = counted(row.ran(), "input");
        let mut note = match is_clean {
            true => format!("no finding in {} from seed {}", counted(agreed, "input"), sweep.seed),
            false => format!("it agreed on {agreed} of {all} from seed {}", sweep.seed),
        };
        if refused > 0 {
            note += &format!(", and it was not compared in {refused} more");
        }
        if !row.stopped.is_empty() {
            note += &format!(", and on {} it stopped with most features", row.stopped.len());
        }
        if !row.known.is_empty() {
            note += ", besides its known failure";
        }
        return Some(if cell.fails() { cell.agreed() } else { cell }.noting(note));
    }
    let last = last.filter(|_| row.known.is_empty() && row.stopped.is_empty())?;
    let cell = named(last.clone(), key, case.name.clone());
    let is_implied =
        is_implied && !(engine.is_bundled && last.finding() == Some(Finding::BothRefused));
    let is_absent = matches!(last.skip(), Some(Skip::OptionalBackend | Skip::OtherPlatform));
    let note = format!("never compared; on the last input, {}", last.note);
    Some(match last.skip() {
        Some(skip) if is_implied || is_absent => cell.skipped(skip, &last.note),
        None if is_implied => cell.skipped(Skip::Unmeasurable, note),
        _ => cell.error(Finding::NothingCompared, note),
    })
}

/// Makes a fault's cell, and keeps its example.
struct Telling<'a> {
    sweep: &'a Sweep<'a>,
    tried: &'a [Tried],
    fault: &'a Fault<'a>,
}

impl Telling<'_> {
    fn cell(&self, to_shrink: &mut Vec<String>) -> Result<Cell> {
        let Self { sweep, tried, fault } = *self;
        let (finding, facts) = (fault.finding, |input: usize| &*tried[input].facts);
        let failing: Vec<_> =
            fault.failures.iter().map(|(_, failed)| facts(failed.input)).collect();
        let spared = fault.spared.iter().filter(|&&input| fault.on(input).is_none());
        let passing: Vec<_> = spared.map(|&input| facts(input)).collect();
        let (count, all) = (failing.len(), failing.len() + passing.len());
        let Explanation { rule, in_full: shared } = contrast::explain(&failing, &passing);

        let ((key, example), doubt) = self.example()?;
        let (seed, number) = (sweep.seed, example.input);
        let title = format!("seed {seed} input {}", number + 1);
        let mut cell = named(example.cell.clone(), key, title);
        cell.remark(format!("{} in {count} of {all} inputs: {shared}", in_words(finding)));
        let (Key { feature, backends, .. }, sizes) = (key, contrast::sizes(&failing));
        let sizes =
            (!sizes.is_empty()).then(|| format!("Where it fails, {}.", sizes.join(", and ")));
        let how = format!("Finding: {}, on {backends}.", in_words(finding));
        let pattern = [Some(format!("{feature} fails {rule}")), sizes, Some(how)];
        cell.detail(|failure| failure.pattern = pattern.into_iter().flatten().collect());
        let unknown = fault.uncompared.iter().filter(|&&input| fault.on(input).is_none()).count();
        if unknown > 0 {
            cell.remark(format!("nothing is known of {unknown} more, which were not compared"));
        }
        self.reach(key).into_iter().flatten().for_each(|reach| cell.remark(reach));
        cell.remark(format!("this one is {}", tried[number].summary));
        if (finding != Finding::Drift || cell.id.within.is_some()) && !example.cell.note.is_empty()
        {
            cell.remark(&example.cell.note);
        }
        doubt.into_iter().for_each(|doubt| cell.remark(doubt));
        if let Some(suspect) = &example.suspect {
            let name = format!("{}-{}", key.feature, in_words(finding));
            let kept = folder::new_folder(sweep.out, &name)?;
            let case = suspect.on(sweep.write(number, &kept)?)?;
            let suite = sweep.gate.suite;
            folder::document(&kept, &mut cell, suspect, &case, suite, sweep.commands)?;
            // A wrong node has been shrunk already.
            let shrink = (sweep.commands)("shrink", &case, suspect.backends(suite));
            to_shrink.extend(shrink.filter(|_| case.features[0].checks.is_empty()));
        }
        Ok(cell)
    }

    /// The cases that show it, and what else fails with it, if that is more than `own`.
    fn reach(&self, own: &Key) -> [Option<String>; 2] {
        let case = |key: &&Key| &self.sweep.sources[key.source].case.name;
        let cases = Vec::from_iter(self.fault.keys.iter().map(case));
        let echo = |key: &&Key| match key.backends == own.backends {
            true => key.feature.clone(),
            false => format!("{} on {}", key.feature, key.backends),
        };
        let echoes: IndexSet<_> = self.fault.echoes.iter().map(echo).collect();
        let echoes = Vec::from_iter(echoes);
        [
            (cases.len() > 1).then(|| format!("in the cases {}", some_of(&cases))),
            (!echoes.is_empty()).then(|| format!("it also shows in {}", some_of(&echoes))),
        ]
    }

    /// The input that shows the fault best, and any reason to doubt that it will again.
    fn example(&self) -> Result<((&Key, &Failed), Option<String>)> {
        // Tiny inputs have faults of their own, and `shrink` can always make a large one smaller.
        let mut ranked = self.fault.failures.clone();
        ranked.sort_by_key(|(_, failed)| Reverse(self.tried[failed.input].bytes));
        // Of the larger half, the one furthest past its limit makes the clearest report.
        let share = |failed: &Failed| failed.cell.worst_metric().map_or(0.0, |worst| worst.share.0);
        let larger = ranked.len().div_ceil(2);
        ranked[..larger].sort_by(|a, b| share(b.1).total_cmp(&share(a.1)));
        // Each run of a hang takes the whole time limit.
        if self.fault.finding == Finding::TimeOut {
            return Ok((ranked[0], None));
        }
        let mut first_doubt = None;
        for &(key, failed) in ranked.iter().take(MOST_RETRIES) {
            let doubt =
                failed.suspect.as_ref().map(|it| self.doubt(failed.input, it)).transpose()?;
            match doubt.flatten() {
                None => return Ok(((key, failed), None)),
                doubt => first_doubt = first_doubt.or(doubt),
            }
        }
        Ok((ranked[0], first_doubt))
    }

    fn doubt(&self, input: usize, suspect: &Suspect) -> Result<Option<String>> {
        let gate = self.sweep.gate;
        let scratch = gate.workspace.folder("sweep")?;
        let case = suspect.on(self.sweep.write(input, scratch.path())?)?;
        let runs =
            if is_about_values(self.fault.finding) { gate.repeat.max(STEADY_RUNS) } else { 1 };
        Ok(match suspect.retry(gate, &case, runs)?.as_ref().and_then(fault_of) {
            Some(again) if again == self.fault.finding => None,
            Some(other) => Some(format!("run again alone, it showed {} instead", in_words(other))),
            None => Some("run again alone, it did not fail".into()),
        })
    }
}
