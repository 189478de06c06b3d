//! What became of each backend, case, feature, filter, model and file that the user named.

use indexmap::IndexMap;

use super::Progress;
use crate::report::{Asked, AskedKind, Cell, CellId, Finding, Skip, Standing};

#[derive(Default)]
pub struct Name {
    /// The places of the entries that it is about.
    pub entries: Vec<usize>,
    /// Whether another part of a partitioned run has such an entry.
    pub is_elsewhere: bool,
    pub answer: Option<Standing>,
    /// Why it is unused or undone, where no entry shows that.
    pub why: String,
}

#[derive(Default)]
pub struct Names(IndexMap<(AskedKind, String), Name>);

/// What became of a name, and why.
pub struct Account {
    pub asked: Asked,
    pub why: String,
}

impl Account {
    pub fn new(kind: AskedKind, name: &str, standing: Standing, why: &str) -> Self {
        Self { asked: Asked { kind, name: name.into(), standing }, why: why.into() }
    }

    pub fn failure(&self) -> Option<Cell> {
        let Asked { kind, name, standing } = &self.asked;
        (*standing == Standing::Undone).then(|| {
            let id = CellId::named(&format!("{} {name}", kind.in_words()));
            Cell::new(id).error(Finding::NothingCompared, &self.why)
        })
    }
}

impl Names {
    pub fn insert(&mut self, kind: AskedKind, text: &str, name: Name) {
        self.0.insert((kind, text.into()), name);
    }

    pub fn answer(&mut self, kind: AskedKind, text: &str, standing: Standing) {
        if let Some(name) = self.0.get_mut(&(kind, text.into())) {
            name.answer = Some(name.answer.map_or(standing, |known| known.min(standing)));
        }
    }

    pub fn accounts(&self, progress: &[Progress]) -> Vec<Account> {
        let account = |((kind, text), name): (&(AskedKind, String), &Name)| {
            let (standing, why) = name.standing(*kind, progress);
            Account::new(*kind, text, standing, &why)
        };
        self.0.iter().map(account).collect()
    }
}

impl Name {
    fn standing(&self, kind: AskedKind, progress: &[Progress]) -> (Standing, String) {
        // An entry that is still owed fails the run by itself.
        let skip_of = |&place: &usize| match &progress[place] {
            Progress::Skipped(skip, note) => Some((*skip, note)),
            Progress::Judged | Progress::Owed => None,
        };
        let Some(skips) = self.entries.iter().map(skip_of).collect::<Option<Vec<_>>>() else {
            return (Standing::Judged, String::new());
        };
        // A manifest's optional backend and a folder's README are there without being asked for.
        let is_meant = |&(skip, _): &(Skip, _)| match kind {
            AskedKind::Backend => matches!(skip, Skip::OptionalBackend | Skip::OtherPlatform),
            kind => kind == AskedKind::File,
        };
        match (self.answer, skips.iter().find(|skip| !is_meant(skip))) {
            (Some(answer), _) => (answer, self.why.clone()),
            (None, None) if !skips.is_empty() => (Standing::Skipped, String::new()),
            _ if self.is_elsewhere => (Standing::Elsewhere, String::new()),
            (None, Some((_, note))) => {
                (Standing::Undone, format!("none of its cells was judged: {note}"))
            }
            _ if self.why.is_empty() => {
                (Standing::Undone, "it matches nothing that was planned".into())
            }
            _ => (Standing::Undone, self.why.clone()),
        }
    }
}
