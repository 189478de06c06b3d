//! The report as JUnit XML: a test case for each cell.

use std::io::Write;
use std::time::Duration;

use anyhow::Result;
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::wording::{details, explanation, one_line, plain, summary};
use super::{Cell, Report, Status};

pub fn write(out: &mut dyn Write, report: &Report) -> Result<()> {
    let mut suite = TestSuite::new("ulpgate");
    suite.add_test_cases(report.cells.iter().map(test_case));
    // A reader of the XML alone must see a run that compared nothing as failed.
    if !report.passed && report.failures().next().is_none() {
        let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
        status.set_message(summary(report));
        suite.add_test_case(TestCase::new("something was compared", status));
    }
    let mut junit = quick_junit::Report::new("ulpgate");
    junit.set_time(Duration::try_from_secs_f64(report.seconds).unwrap_or_default());
    junit.add_test_suite(suite);
    Ok(junit.serialize(out)?)
}

fn test_case(cell: &Cell) -> TestCase {
    let mut status = match cell.status {
        Status::Ok => TestCaseStatus::success(),
        Status::Skip => TestCaseStatus::skipped(),
        Status::Fail => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Status::Error => TestCaseStatus::non_success(NonSuccessKind::Error),
    };
    status.set_message(one_line(explanation(cell).first().map_or("", String::as_str)));
    status.set_description(plain(&details(cell).join("\n")));
    let mut case = TestCase::new(one_line(&cell.name()), status);
    case.set_classname(one_line(&cell.case));
    case.set_time(Duration::try_from_secs_f64(cell.seconds).unwrap_or_default());
    case
}
