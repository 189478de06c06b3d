//! Feature by device, for a suite that ran on several.

use indexmap::{IndexMap, IndexSet};

use super::rows::verdict;
use super::wording::figure;
use super::{Cell, Number, Overview, Report};

pub fn table(report: &Report) -> Option<Overview> {
    let (mut legs, mut features) = (IndexSet::new(), IndexMap::<_, Vec<&Cell>>::new());
    for cell in report.cells.iter().filter(|cell| !cell.id.case.is_empty()) {
        legs.insert(cell.running.leg.as_ref()?);
        features.entry(&cell.family).or_default().push(cell);
    }
    let square = |cells: &[&Cell], leg: &String| {
        let own =
            Vec::from_iter(cells.iter().copied().filter(|it| it.running.leg.as_ref() == Some(leg)));
        let errors = own.iter().flat_map(|cell| &cell.metrics).map(|metric| metric.max_abs.0);
        match errors.reduce(f64::max) {
            _ if own.is_empty() => "not run".into(),
            Some(largest) => format!("{} {}", verdict(&own), figure(Number(largest))),
            None => verdict(&own),
        }
    };
    let row = |(feature, cells): (&&String, &Vec<&Cell>)| {
        [feature.to_string()].into_iter().chain(legs.iter().map(|leg| square(cells, leg))).collect()
    };
    let header = ["feature".into()].into_iter().chain(legs.iter().map(|leg| leg.to_string()));
    Overview::of(
        "The largest difference on each device",
        header.collect(),
        features.iter().map(row),
    )
}
