//! The report as JUnit XML: a test case for each cell, or for each tensor of a dump.

use std::io::Write;
use std::time::Duration;

use anyhow::Result;
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::wording::{
    details, explanation, failure_of, first_divergence, one_line, plain, summary,
};
use super::{Cell, Metric, Report, Status};

/// What stands near the start of every such report.
pub const OPENING: &str = "<testsuites name=\"ulpgate\"";

pub fn write(out: &mut dyn Write, report: &Report) -> Result<()> {
    let mut suite = TestSuite::new("ulpgate");
    suite.add_test_cases(report.cells.iter().flat_map(test_cases));
    // A reader of the XML alone must see a run that compared nothing as failed.
    if !report.passed && report.failures().next().is_none() {
        let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
        status.set_message(summary(report));
        suite.add_test_case(TestCase::new("something was compared", status));
    }
    let mut junit = quick_junit::Report::new("ulpgate");
    junit.set_time(Duration::try_from_secs_f64(report.about.seconds).unwrap_or_default());
    junit.add_test_suite(suite);
    Ok(junit.serialize(out)?)
}

fn test_cases(cell: &Cell) -> Vec<TestCase> {
    let mut own =
        test_case(cell, &cell.id.to_string(), cell.status(), explanation(cell), details(cell));
    let time = Duration::try_from_secs_f64(cell.running.seconds).unwrap_or_default();
    own.set_time(time);
    // The tensors of a known failure are not failures of the run.
    if !cell.is_a_dump() || cell.status() == Status::Skip {
        return vec![own];
    }
    let of_tensor = |name: &str, status, lines: Vec<String>, more: Vec<String>| {
        let name = format!("{} / {name}", cell.id);
        test_case(cell, &name, status, lines.clone(), [lines, more].concat())
    };
    let reproduce = cell.failure().and_then(|failure| failure.reproduce.as_ref());
    let reproduce = reproduce.map(|command| format!("reproduce: {command}"));
    let context: Vec<_> = first_divergence(cell).into_iter().chain(reproduce).collect();
    let of_metric = |metric: &Metric| match metric.status {
        _ if metric.compared == 0 => {
            of_tensor(&metric.name, Status::Skip, vec!["it holds no values".into()], Vec::new())
        }
        Status::Ok => of_tensor(&metric.name, Status::Ok, Vec::new(), Vec::new()),
        status => of_tensor(&metric.name, status, failure_of(metric, cell), context.clone()),
    };
    let mut cases: Vec<_> = cell.metrics.iter().map(of_metric).collect();
    // The cell's note has the advice, which is long enough to give once.
    let mut advice = Some(details(cell));
    cases.extend(cell.unjudged.errors.iter().map(|(name, why)| {
        of_tensor(name, Status::Error, vec![why.clone()], advice.take().unwrap_or_default())
    }));
    let share = time.div_f64(cases.len() as f64);
    cases.iter_mut().for_each(|case| case.time = Some(share));
    // A race, say, is no tensor's verdict.
    let of_values = cell.metrics.iter().map(|metric| metric.status).max();
    let of_tensors = if cell.unjudged.errors.is_empty() { of_values } else { Some(Status::Error) };
    let has_own_fault = cell.unjudged.errors.is_empty() && !cell.stops().is_empty();
    cases.extend((has_own_fault || of_tensors != Some(cell.status())).then_some(own));
    cases
}

fn test_case(
    cell: &Cell,
    name: &str,
    verdict: Status,
    explanation: Vec<String>,
    details: Vec<String>,
) -> TestCase {
    let mut status = match verdict {
        Status::Ok => TestCaseStatus::success(),
        Status::Skip => TestCaseStatus::skipped(),
        Status::Fail => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Status::Error => TestCaseStatus::non_success(NonSuccessKind::Error),
    };
    status.set_message(one_line(explanation.first().map_or("", String::as_str)));
    status.set_description(plain(&details.join("\n")));
    let mut case = TestCase::new(one_line(name), status);
    case.set_classname(one_line(&cell.id.case));
    case
}
