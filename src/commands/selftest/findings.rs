//! What the self-test found, and its verdict.

use std::collections::BTreeMap;
use std::io::{Result, Write};

use tabled::builder::Builder;
use tabled::settings::Style;

use super::Attempt;
use super::faults::Outcome;
use super::variants::{Gated, RUNS, Variant};
use crate::gate::Closed;
use crate::report::Cell;
use crate::report::wording::{details, explanation, one_line};

/// A loose default slips in every tensor of a model.
const MOST_SLIPS_SHOWN: usize = 100;

pub struct Findings {
    /// The gate with nothing planted.
    pub(super) report: Closed,
    pub(super) attempts: Vec<Attempt>,
    pub builds: Vec<(Variant, Gated)>,
}

#[derive(Default)]
struct Count {
    caught: usize,
    slipped: usize,
    not_planted: usize,
    skipped: usize,
    /// Cells that fail with no fault in them, and so prove nothing.
    failing: usize,
}

impl Count {
    fn add(&mut self, outcome: &Outcome) {
        *match outcome {
            Outcome::Caught => &mut self.caught,
            Outcome::Slipped(_) => &mut self.slipped,
            Outcome::NotPlanted(_) => &mut self.not_planted,
        } += 1;
    }
}

impl Findings {
    /// The gate's own verdict, made worse by each fault that got through.
    pub fn conclude(mut self, out: &mut dyn Write) -> Result<Closed> {
        self.write(out)?;
        let (count, is_planted) = (self.count(), self.planted_any());
        if !is_planted || count.slipped + count.failing > 0 {
            self.report.fail("the self-test", "the gate did not catch all that was planted");
        }
        let Count { caught, slipped, not_planted, skipped, failing } = count;
        let verdict = match self.report.passed {
            true => "PASSED",
            false if is_planted => "FAILED",
            false => "FAILED: nothing was planted",
        };
        writeln!(
            out,
            "{verdict}: {caught} caught, {slipped} slipped, {not_planted} not planted, \
             {skipped} skipped, {failing} failing with no fault"
        )?;
        Ok(self.report)
    }

    fn planted_any(&self) -> bool {
        self.attempts.iter().any(|attempt| !matches!(attempt.outcome, Outcome::NotPlanted(_)))
    }

    fn count(&self) -> Count {
        let (skipped, failing) = (self.report.summary().skip, self.report.failures().count());
        let mut count = Count { skipped, failing, ..Count::default() };
        self.attempts.iter().for_each(|attempt| count.add(&attempt.outcome));
        for (_, gated) in &self.builds {
            *match gated {
                Gated::Skipped(_) => &mut count.skipped,
                Gated::Ran(reports) if !reports[0].passed => &mut count.failing,
                Gated::Ran(reports) if reports[1].passed => &mut count.slipped,
                Gated::Ran(_) => &mut count.caught,
            } += 1;
        }
        count
    }

    fn write(&self, out: &mut dyn Write) -> Result<()> {
        writeln!(out, "{}\n", self.table())?;
        let builds = self.builds.iter().flat_map(|(variant, gated)| of_build(*variant, gated));
        let lines = (self.not_planted().into_iter().chain(builds).chain(self.slips()))
            .chain(self.report.failures().flat_map(without_a_fault))
            .chain(self.report.about.warnings.iter().map(|warning| format!("WARNING: {warning}")));
        for line in lines {
            writeln!(out, "{}", one_line(&line))?;
        }
        Ok(())
    }

    fn table(&self) -> String {
        let mut counts = BTreeMap::<_, Count>::new();
        for attempt in &self.attempts {
            counts.entry(attempt.fault).or_default().add(&attempt.outcome);
        }
        let mut table = Builder::new();
        table.push_record(["fault", "caught", "slipped", "not planted"]);
        for (fault, count) in counts {
            let figures = [count.caught, count.slipped, count.not_planted].map(|n| n.to_string());
            table.push_record([fault.name().to_owned()].into_iter().chain(figures));
        }
        let table = table.build().with(Style::psql()).to_string();
        table.lines().map(str::trim_end).collect::<Vec<_>>().join("\n")
    }

    fn not_planted(&self) -> Vec<String> {
        let mut places = BTreeMap::<_, Vec<_>>::new();
        for Attempt { place, fault, outcome } in &self.attempts {
            if let Outcome::NotPlanted(why) = outcome {
                places.entry((fault, why)).or_default().push(place);
            }
        }
        let lines = places.into_iter().map(|((fault, why), places)| {
            let more = (places.len() > 1).then(|| format!(" and {} more", places.len() - 1));
            let (fault, more) = (fault.name(), more.unwrap_or_default());
            format!("NOT PLANTED {fault} in {}{more}: {why}", places[0])
        });
        lines.collect()
    }

    fn slips(&self) -> Vec<String> {
        let mut slips = self.attempts.iter().filter_map(|Attempt { place, fault, outcome }| {
            let Outcome::Slipped(what) = outcome else { return None };
            Some(format!("SLIPPED {} in {place}: {what}", fault.name()))
        });
        let mut lines: Vec<_> = slips.by_ref().take(MOST_SLIPS_SHOWN).collect();
        lines.extend(Some(slips.count()).filter(|&n| n > 0).map(|n| format!("and {n} more")));
        lines
    }
}

fn of_build(variant: Variant, gated: &Gated) -> Vec<String> {
    let [sound, faulty] = match gated {
        Gated::Skipped(why) => return vec![format!("SKIP variant {variant}: {why}")],
        Gated::Ran(reports) => &**reports,
    };
    if !sound.passed {
        return sound.failures().flat_map(without_a_fault).collect();
    }
    let metrics = || sound.cells.iter().flat_map(|cell| &cell.metrics);
    let values: u64 = metrics().map(|metric| metric.compared).sum();
    let how = match metrics().all(|metric| metric.differing == 0) {
        true => "equals cpu bit for bit",
        false => "is within the limits",
    };
    let control = format!("  > the sound build {how} in {values} values, {RUNS} runs of {RUNS}");
    let Some(cell) = faulty.failures().next() else {
        return vec![format!("SLIPPED variant {variant}: it passes the gate"), control];
    };
    let said =
        cell.failure().and_then(|it| it.engine_output.as_ref()?.lines().last().map(String::from));
    let evidence = explanation(cell).into_iter().take(1).chain(said);
    let heading = format!("CAUGHT variant {variant}: {} in {}", cell.status(), cell.id.feature);
    [heading]
        .into_iter()
        .chain(evidence.map(|line| format!("  > {line}")))
        .chain([control])
        .collect()
}

fn without_a_fault(cell: &Cell) -> Vec<String> {
    let heading = format!("{} with no fault planted: {}", cell.status(), cell.id);
    [heading].into_iter().chain(details(cell).iter().map(|line| format!("  > {line}"))).collect()
}
