//! Records the reference's results as baselines.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use ulpgate_formats::output::{Arithmetic, Output};
use ulpgate_judge::Limit;

use super::snapshot::Snapshot;
use super::store::{Baseline, Store};
use super::{BASELINE, id_of, own_part, unjudged};
use crate::case::{Case, Digests, Feature};
use crate::config::manifest::CaseEntry;
use crate::config::tolerances::Rule;
use crate::config::{Manifest, Tolerances};
use crate::files::write_bytes;
use crate::gate::assess::{subject, verdict};
use crate::gate::work::{Selection, Suite, Unit, Work, entry};
use crate::gate::{Closed, Entry, Executor, Gate, Observer, UnitRuns};
use crate::process;
use crate::report::evidence::Between;
use crate::report::wording::details;
use crate::report::{Cell, CellId, Status};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    New,
    Moved,
    Unchanged,
    Removed,
    Skipped,
    /// The result is not fit to be a baseline, so nothing was written.
    Refused,
}

impl Change {
    pub const ALL: [(Self, &str); 6] = [
        (Self::New, "new"),
        (Self::Moved, "moved"),
        (Self::Unchanged, "unchanged"),
        (Self::Removed, "removed"),
        (Self::Skipped, "skipped"),
        (Self::Refused, "refused"),
    ];
}

/// What became of one baseline.
pub struct Blessing {
    pub name: String,
    pub change: Change,
    pub details: Vec<String>,
}

type Told = (Change, Vec<String>);

impl Blessing {
    fn new(case: &str, feature: &str, (change, details): Told) -> Self {
        let name = if case.is_empty() { feature.into() } else { format!("{case} / {feature}") };
        Self { name, change, details }
    }
}

/// Leaves unbuilt the backends that are no case's reference. They stay in the manifest, because
/// they help to decide which features there are and which share a process.
pub fn spare_candidates(manifest: &mut Manifest) {
    let reference_of = |case: &CaseEntry| {
        let runs = |name: &&String| case.backends.as_ref().is_none_or(|only| only.contains(name));
        manifest.backends.keys().find(runs).cloned()
    };
    let references: HashSet<_> = manifest.cases.iter().filter_map(reference_of).collect();
    for (name, entry) in manifest.backends.iter_mut().skip(1) {
        if entry.needs_no_other() {
            // A llama.cpp's arithmetic is stored too, where this machine has its device.
            entry.optional |= !references.contains(name);
        } else if !references.contains(name) {
            entry.platforms = Some(Vec::new());
        }
    }
}

/// Runs each unit's reference, at least twice, and stores the results that are sound. Nothing is
/// written until all has run, so a run that is stopped changes nothing.
pub fn bless(gate: Gate<'_>, work: &Work) -> Result<(Closed, Vec<Blessing>)> {
    let (suite, store) = (gate.suite, Store::of(&gate.suite.manifest));
    let (inputs, drafts, candidates) =
        (Digests::default(), Mutex::default(), candidates(&gate, work)?);
    let scribe = Scribe { suite, store, inputs, candidates, drafts };
    // What a run lacks as a whole is for `run` to say, which has the other backends too.
    let selection = work.selection.clone().map(|it| Selection { is_narrowed: true, ..it });
    let mut of_references = Work { selection, has_baselines: false, ..work.clone() };
    for unit in &mut of_references.units {
        unit.backends.truncate(1);
        unit.case.features.iter_mut().for_each(|feature| feature.twin = None);
    }
    let gate = Gate { repeat: gate.repeat.max(2), observers: vec![&scribe], ..gate };
    let mut report = gate.run(&of_references)?;
    ensure!(!process::interrupted(), "interrupted");
    let mut drafts = scribe.drafts.lock().expect("none panicked");
    let unsound: HashSet<_> = report
        .failures()
        .filter_map(|cell| Some((&cell.id.case, cell.id.within.as_ref()?)))
        .collect();
    let blessing = |cell: &Cell| {
        let told = match (cell.status(), drafts.remove(&cell.id)) {
            (Status::Ok, _) if unsound.contains(&(&cell.id.case, &cell.id.feature)) => {
                (Change::Refused, vec!["a check within it failed".into()])
            }
            (Status::Ok, Some(Draft { told: told @ (Change::Unchanged, _), .. })) => told,
            (Status::Ok, Some(Draft { path, text, told })) => match write_bytes(&path, text + "\n")
            {
                Ok(()) => told,
                Err(error) => (Change::Refused, vec![format!("{error:#}")]),
            },
            (Status::Skip, _) => (Change::Skipped, details(cell)),
            _ => (Change::Refused, details(cell)),
        };
        Blessing::new(&cell.id.case, &cell.id.feature, told)
    };
    let is_told = |cell: &&Cell| {
        let is_joint = cell.failure().is_some_and(|failure| !failure.together.is_empty());
        !is_joint && (cell.id.within.is_none() || cell.fails())
    };
    let blessings: Vec<_> = report.cells.iter().filter(is_told).map(blessing).collect();
    for refused in blessings.iter().filter(|it| it.change == Change::Refused) {
        report.fail(&refused.name, "it was not blessed");
    }
    Ok((report, blessings))
}

/// By case and feature, and then by backend.
type Arithmetics = HashMap<(String, String), BTreeMap<String, Arithmetic>>;

/// Of the backends that tell it and are no reference. Whether they are sound is for `run` to say.
fn candidates(gate: &Gate<'_>, work: &Work) -> Result<Arithmetics> {
    let mut all = Arithmetics::new();
    for Unit { case, backends } in &work.units {
        let others = backends[1..].iter().map(|&index| &gate.suite.backends[index]);
        for backend in others.filter(|it| it.engine.traits().runs_models) {
            let (workspace, threads) = (&gate.workspace, backend.threads);
            let run =
                Executor { backend, case, workspace, threads, repeat: 1, cache: None }.run()?;
            for (feature, outcome) in case.features.iter().zip(&run.outcomes) {
                let of_feature = all.entry((case.label(), feature.name.clone())).or_default();
                of_feature.extend(
                    outcome.output().map(|it| (backend.name.clone(), it.arithmetic.clone())),
                );
            }
        }
    }
    Ok(all)
}

/// Removes the baselines of cases and features that are gone. `work` must be unfiltered.
pub fn remove_unplanned(suite: &Suite, work: &Work) -> Result<Vec<Blessing>> {
    let store = Store::of(&suite.manifest);
    let (mut folders, mut planned) = (HashSet::new(), HashSet::new());
    for case in work.units.iter().map(|unit| &unit.case) {
        folders.insert(store.folder_of(&case.name));
        planned.extend(case.features.iter().map(|feature| store.path(case, feature)));
    }
    let dropped = store.find(|path| {
        path.parent().is_some_and(|folder| folders.contains(folder)) && !planned.contains(path)
    });
    let mut removed = Vec::new();
    for (path, baseline) in store.orphans(suite)?.into_iter().chain(dropped) {
        std::fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?;
        // This fails, as it should, while the folder holds anything else.
        _ = std::fs::remove_dir(store.folder_of(&baseline.case));
        removed.push(Blessing::new(
            &baseline.case,
            &baseline.feature,
            (Change::Removed, Vec::new()),
        ));
    }
    Ok(removed)
}

/// A baseline that is yet to be written.
struct Draft {
    path: PathBuf,
    text: String,
    told: Told,
}

struct Scribe<'a> {
    suite: &'a Suite,
    store: Store,
    inputs: Digests,
    candidates: Arithmetics,
    drafts: Mutex<HashMap<CellId, Draft>>,
}

impl Observer for Scribe<'_> {
    fn entries(&self, work: &Work) -> Vec<Entry> {
        let mut entries = Vec::new();
        for Unit { case, backends } in &work.units {
            let backend = &self.suite.backends[backends[0]];
            entries.extend(case.features.iter().map(|feature| {
                let id = id_of(case, feature, [BASELINE, &backend.name]);
                entry(id, Between::Baseline, case, feature, &[backend])
            }));
        }
        entries
    }

    fn see(&self, UnitRuns { case, runs }: &UnitRuns<'_>, cells: &mut Vec<Cell>) -> Result<()> {
        let (name, run) = (&*runs[0].0.name, &runs[0].1);
        let cell = |(feature, outcome)| {
            let (blank, side) =
                (unjudged(case, feature, [BASELINE, name]), run.gravest(feature, outcome));
            verdict(blank, feature, [(name, side)], |[now]| self.draft(case, feature, name, now))
        };
        case.features
            .iter()
            .zip(&run.outcomes)
            .map(cell)
            .try_for_each(|it| it.map(|it| cells.push(it)))
    }
}

impl Scribe<'_> {
    /// Returns the results judged against themselves: NaN, or nothing at all, would fail every run
    /// that it was the baseline of.
    fn draft(&self, case: &Case, feature: &Feature, backend: &str, now: &Output) -> Result<Cell> {
        let subject = subject(case, feature, [BASELINE, backend], [None, Some(now)]);
        let results = Snapshot::of(&own_part(now, feature))?;
        let against_itself = results.judge(&results, &subject, &self.suite.tolerances, true);
        let mut new =
            Baseline::new(case, feature, backend, self.inputs.of_feature(case, feature)?, results);
        let old = self.store.read(case, feature);
        // That of a device which this machine lacks stays.
        new.arithmetic.extend(old.iter().flatten().flat_map(|old| old.arithmetic.clone()));
        new.arithmetic.extend(
            self.candidates.get(&(case.label(), feature.name.clone())).cloned().unwrap_or_default(),
        );
        let text = new.text()?;
        let told = match old {
            Ok(None) => (Change::New, Vec::new()),
            Err(error) => (Change::New, vec![format!("it replaces a damaged one: {error:#}")]),
            Ok(Some(old)) if old.text()? == text => (Change::Unchanged, Vec::new()),
            Ok(Some(old)) => {
                let mut moved = old.results.judge(&new.results, &subject, &any_change(), true);
                if old.input != new.input {
                    moved.remark("the input has changed");
                }
                if old.arithmetic != new.arithmetic {
                    moved.remark("another backend's arithmetic is new, or has changed");
                }
                if old.backend != new.backend {
                    moved.remark(format!("it was from {}, and is now from {backend}", old.backend));
                }
                (Change::Moved, details(&moved))
            }
        };
        let id = id_of(case, feature, subject.backends);
        let draft = Draft { path: self.store.path(case, feature), text, told };
        self.drafts.lock().expect("nothing panics here").insert(id, draft);
        Ok(against_itself)
    }
}

/// Limits that show a move however small.
fn any_change() -> Tolerances {
    let limit = Limit { allow_nan: true, ..Limit::exact() };
    Tolerances::with_default(Rule { source: "bless".into(), limit, ..Rule::default() })
}
