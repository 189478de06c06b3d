//! What a change did to the gate and to its results, since the revision of `--against`.

use serde::{Deserialize, Serialize};

use super::wording::explanation;
use super::{Cell, Finding, Overview, Report};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Changes {
    /// The revision, as the user spelled it.
    pub base: String,
    /// Whether the run was told that a reviewer accepted the weakenings.
    pub are_accepted: bool,
    /// The cells that fail under the base's gate, and not under today's.
    pub excused: Vec<Change>,
    /// All in which today's gate asks less, whether or not a cell needs it.
    pub weakenings: Vec<Change>,
    /// Errors that grew much, and still pass.
    pub growth: Vec<Change>,
    pub mended: Vec<Change>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Change {
    pub what: String,
    pub then: String,
    pub now: String,
}

impl Change {
    pub fn new(what: impl ToString, then: impl ToString, now: impl ToString) -> Self {
        Self { what: what.to_string(), then: then.to_string(), now: now.to_string() }
    }
}

impl Changes {
    /// Takes in those of another part or leg of the same run.
    pub fn join(&mut self, other: Self) {
        (self.base, self.are_accepted) = (other.base, other.are_accepted);
        let own = [&mut self.excused, &mut self.weakenings, &mut self.growth, &mut self.mended];
        for (own, more) in
            own.into_iter().zip([other.excused, other.weakenings, other.growth, other.mended])
        {
            let all: indexmap::IndexSet<_> = own.drain(..).chain(more).collect();
            own.extend(all);
        }
    }
}

/// The failures that the base did not have, besides those of a weakening.
pub fn new_failures(report: &Report) -> Option<Overview> {
    report.about.changes.as_ref()?;
    let is_new = |cell: &&Cell| {
        cell.failure().is_some_and(|it| !it.was_at_base && it.finding != Finding::Weakened)
    };
    let row = |cell: &Cell| {
        let lines = explanation(cell);
        // Its note leads, and says less than the values do.
        let line = lines.get(usize::from(!cell.note.is_empty())).or(lines.first());
        vec![cell.id.to_string(), cell.status().to_string(), line.cloned().unwrap_or_default()]
    };
    let rows = super::findings::worst_first(report).into_iter().filter(is_new).map(row);
    Overview::of("New failures", ["cell", "verdict", "why"].map(Into::into).into(), rows)
}

/// Weakenings, growth and mended cells.
pub fn others(report: &Report) -> Vec<Overview> {
    let Some(changes) = &report.about.changes else { return Vec::new() };
    let weakenings = match (changes.excused.is_empty(), changes.are_accepted) {
        (true, _) => "Weakenings that no cell needs",
        (false, true) => "Weakenings that a reviewer accepted",
        (false, false) => "Weakenings that need a reviewer's acceptance",
    };
    let all = [
        (weakenings, [&changes.excused[..], &changes.weakenings].concat()),
        ("Errors that grew, and still pass", changes.growth.clone()),
        ("Mended", changes.mended.clone()),
    ];
    let of_list = |(title, list): (&str, Vec<Change>)| {
        let header = vec!["what".into(), format!("at {}", changes.base), "now".into()];
        Overview::of(title, header, list.into_iter().map(|it| vec![it.what, it.then, it.now]))
    };
    all.into_iter().filter_map(of_list).collect()
}
