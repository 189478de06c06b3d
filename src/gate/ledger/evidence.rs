//! The one place where agreement becomes an OK: for each cell, and then for the run as a whole.

use std::collections::BTreeMap;
use std::path::Path;

use indexmap::{IndexMap, IndexSet};
use ulpgate_judge::Decoys;

use super::broken;
use crate::case::Case;
use crate::engine::Backend;
use crate::files::is_same_file;
use crate::report::evidence::{Between, Origin};
use crate::report::wording::{counted, figure, some_of};
use crate::report::{Cell, CellId, Evidence, Finding, Metric, Number, Sides, Verdict};

/// What f32 sums of values near 1 leave where they should cancel.
const NOISE: f64 = 1e-6;

/// What a cell must show to count as OK.
#[derive(Clone, Debug)]
pub struct Proof(Needs);

#[derive(Clone, Debug)]
enum Needs {
    Nothing,
    AnotherLedger,
    Values(Sources),
    /// Both sides are this file, so nothing would do.
    OtherFile(String),
}

/// The facts that are known before anything runs.
#[derive(Clone, Debug)]
struct Sources {
    sides: Between,
    unproven: Vec<String>,
    inputs: Vec<String>,
    /// How many each metric must have, if that is known.
    frames: Option<u64>,
    /// Whether it may be one tensor of a dump, whose others are cells of their own.
    is_among_files: bool,
}

impl Proof {
    /// A test or a check passes as a whole, with no values.
    pub const STATUS: Self = Self(Needs::Nothing);
    /// Another ledger has examined the cell, and its skip too.
    pub const GIVEN: Self = Self(Needs::AnotherLedger);

    /// Backends exist only once they are known to differ, and a case is planned only once they have
    /// taken all that it asks.
    pub fn of_backends(sides: Between, case: &Case, backends: &[&Backend]) -> Self {
        let is_framed = backends.iter().all(|backend| backend.engine.traits().scores_every_frame);
        let unproven = backends.iter().filter(|it| it.needs_proof_of_device());
        let unproven = unproven.filter(|_| sides == Between::Backends);
        Self(Needs::Values(Sources {
            sides,
            unproven: unproven.map(|backend| backend.name.clone()).collect(),
            inputs: case.input.files().iter().map(|file| file.display().to_string()).collect(),
            frames: case.input.video().filter(|_| is_framed).map(|video| video.frames as u64),
            is_among_files: false,
        }))
    }

    /// For two outputs of `inputs`, in files or folders unless they are in memory.
    pub fn of_outputs(paths: Option<[&Path; 2]>, inputs: Vec<String>) -> Self {
        Self(match paths {
            Some([a, b]) if is_same_file(a, b) => Needs::OtherFile(a.display().to_string()),
            _ => {
                let (sides, unproven) = (Between::Outputs, Vec::new());
                Needs::Values(Sources {
                    sides,
                    unproven,
                    inputs,
                    frames: None,
                    is_among_files: false,
                })
            }
        })
    }

    /// For one of the files of two folders.
    pub fn among_files(mut self) -> Self {
        if let Needs::Values(sources) = &mut self.0 {
            sources.is_among_files = true;
        }
        self
    }

    pub(super) fn is_given(&self) -> bool {
        matches!(self.0, Needs::AnotherLedger)
    }

    /// A cell whose sides agree, with its evidence or else as an ERROR.
    pub(super) fn confirm(&self, cell: Cell) -> Cell {
        let is_empty = cell.metrics.iter().all(|metric| metric.compared == 0);
        let sources = match &self.0 {
            Needs::Nothing => return cell.agreed(),
            _ if is_empty && cell.unjudged.unpaired.is_empty() => {
                return cell.error(Finding::NothingCompared, "nothing was compared");
            }
            Needs::AnotherLedger => return cell,
            Needs::OtherFile(path) => {
                let why = format!("both sides are {path}, and a file always agrees with itself");
                return cell.error(Finding::NoEvidence, why);
            }
            Needs::Values(sources) => sources,
        };
        if let Some(why) = unjudged_in(&cell, sources) {
            return broken(cell, &why);
        }
        let is_blind = |metric: &&Metric| metric.evidence.is_some_and(|it| it.is_blind());
        let blind: Vec<_> = cell.metrics.iter().filter(is_blind).collect();
        let rejects = |metric: &&Metric| metric.evidence.is_some_and(|it| it.is_evidence());
        let reject_decoys = cell.metrics.iter().filter(rejects).count();
        // A real dump holds some tensors that are only rounding noise.
        let is_noise = |metric: &&Metric| matches!(metric.evidence, Some(Decoys::Blind { least, greatest, .. }) if greatest.max(-least) < NOISE);
        // Token ids that are right say nothing of the limit on the values beside them.
        let is_better =
            |metric: &Metric| !metric.is_integer || blind.iter().all(|it| it.is_integer);
        let is_excused = cell.metrics.iter().filter(rejects).any(is_better)
            || (sources.is_among_files && blind.iter().all(is_noise));
        if let Some(first) = blind.first().filter(|_| !is_excused) {
            let why = first.blindness().unwrap_or_default();
            let more = (blind.len() > 1).then(|| format!("; so for {} more", blind.len() - 1));
            let why = format!("{}: {why}{}", first.name, more.unwrap_or_default());
            return cell.error(Finding::NoEvidence, why);
        }
        let evidence = Evidence {
            sides: sources.sides,
            unproven: sources.unproven.clone(),
            inputs: sources.inputs.clone(),
            reference: match sources.sides {
                _ if cell.running.is_cached => Origin::Cached,
                Between::Outputs | Between::Baseline => Origin::Given,
                Between::Backends | Between::Methods | Between::Revisions => Origin::Ran,
            },
            series: cell.metrics.len(),
            reject_decoys,
            blind: blind.iter().map(|metric| metric.name.clone()).collect(),
        };
        Cell { verdict: Verdict::Ok(Some(evidence.into())), ..cell }
    }
}

/// What came, or should have come, and was not judged.
fn unjudged_in(cell: &Cell, sources: &Sources) -> Option<String> {
    let (unpaired, [a, b]) = (&cell.unjudged.unpaired, cell.id.sides.names());
    // A change may add a result, which today's backends are then held to.
    let may_add = matches!(sources.sides, Between::Baseline | Between::Revisions);
    if !unpaired.is_empty() && (!may_add || cell.metrics.is_empty()) {
        return Some(format!(
            "{b} gives {} that {a} lacks; if that is meant, leave {} out with --ignore-metric {}",
            counted(unpaired.len(), "result"),
            if unpaired.len() == 1 { "it" } else { "them" },
            unpaired[..unpaired.len().min(20)].join(",")
        ));
    }
    let owed = sources.frames?;
    if cell.frames() != owed {
        return Some(format!("{} frames were judged of the {owed} asked for", cell.frames()));
    }
    // A temporal metric may lack a frame or two at an end.
    let sparse = cell.metrics.iter().find(|metric| metric.absent > (owed / 2).max(2))?;
    Some(format!("both sides lack {} in {} of {owed} frames", sparse.name, sparse.absent))
}

/// The ERROR of a whole run that proves nothing.
pub fn lacking(why: &str) -> Cell {
    let advice = "check that the engine reads its input; if this is meant, give its rule \
                  `allow_constant = true`, or pass --allow-constant";
    Cell::new(CellId::named("the run")).error(Finding::NoEvidence, format!("{why}; {advice}"))
}

/// What all the cells so far show together.
#[derive(Default)]
pub struct WholeRun {
    rejects_a_decoy: bool,
    /// Whether some series is not allowed to be constant.
    must_vary: bool,
    varies: bool,
    /// Until something varies: each case's inputs, and the bits of each series' one value.
    constants: IndexMap<String, (Vec<String>, BTreeMap<String, u64>)>,
    has_runs_of_values: bool,
    /// The pairs whose bits have differed somewhere.
    differing: IndexSet<Sides>,
    unproven: IndexMap<Sides, Vec<String>>,
}

impl WholeRun {
    pub fn add(&mut self, cell: &Cell) {
        let sides = &cell.id.sides;
        if cell.metrics.iter().any(|metric| metric.differing > 0) {
            self.differing.insert(sides.clone());
        }
        let Verdict::Ok(Some(evidence)) = &cell.verdict else { return };
        if !evidence.unproven.is_empty() {
            self.unproven.insert(sides.clone(), evidence.unproven.clone());
        }
        // Such as a status that is "ok" in every frame.
        let says_nothing =
            |it: &Metric| it.evidence == Some(Decoys::NoDecoy) && it.constant.is_none();
        for metric in cell.metrics.iter().filter(|metric| metric.compared > 0) {
            self.must_vary |=
                !metric.limit.allow_constant || metric.evidence.is_some_and(|it| it.is_blind());
            if says_nothing(metric) {
                continue;
            }
            // A node is held to the error bound of its op, which has no need of decoys.
            self.rejects_a_decoy |= metric.evidence.is_none_or(|it| it.is_evidence());
            self.has_runs_of_values |= metric.frames.unwrap_or(metric.compared) > 1;
            match metric.constant.filter(|_| !self.varies) {
                Some(Number(value)) => {
                    let blank = || (evidence.inputs.clone(), BTreeMap::new());
                    let case = self.constants.entry(cell.id.case.clone()).or_insert_with(blank);
                    let known = case.1.entry(metric.name.clone()).or_insert(value.to_bits());
                    self.varies |= *known != value.to_bits();
                }
                None => self.varies = true,
            }
        }
    }

    /// Why the run proves nothing, if so.
    pub fn lack(&self) -> Option<String> {
        let mut all = self.constants.values().flat_map(|(_, series)| series.values());
        let first = all.next().copied();
        let only = first.filter(|&first| !self.varies && all.all(|&bits| bits == first));
        let only = only.map(|bits| figure(Number(f64::from_bits(bits))));
        if !self.must_vary {
            return None;
        } else if !self.rejects_a_decoy {
            return Some(match only {
                Some(value) => format!("the reference is {value} throughout"),
                None => {
                    "the reference holds no value that tells a right result from a wrong one".into()
                }
            });
        }
        let (_, (_, series)) = self.constants.first().filter(|_| !self.varies)?;
        let others = || self.constants.values().skip(1);
        // One total may well be the same for each value of a matrix, such as a count of threads.
        let mut inputs = self.constants.values().map(|case| &case.0).filter(|it| !it.is_empty());
        let has_other_inputs =
            inputs.next().is_some_and(|first| inputs.any(|other| other != first));
        let are_different =
            has_other_inputs || (self.has_runs_of_values && others().next().is_some());
        let are_alike = only.is_some() || others().all(|other| other.1 == *series);
        (are_different && are_alike).then(|| {
            let what = only.map_or("the same constants".into(), |value| format!("only {value}"));
            format!("the reference gives {what} for {} different cases", self.constants.len())
        })
    }

    /// A backend that says nothing of its device has fallen back, for all we know, unless it gives
    /// bits of its own somewhere.
    pub fn demand_devices(&self, cells: &mut [Cell]) {
        for (sides, unproven) in self.unproven.iter().filter(|it| !self.differing.contains(it.0)) {
            let why = format!(
                "{} claims a device, gives the very bits of the other side, and shows nothing of \
                 where it ran, so it may have fallen back; make it print its device and give the \
                 backend `device = 'REGEX'`, or else `device = false`",
                some_of(unproven)
            );
            let is_in_doubt = |cell: &&mut Cell| {
                matches!(cell.verdict, Verdict::Ok(Some(_))) && cell.id.sides == *sides
            };
            for cell in cells.iter_mut().filter(is_in_doubt) {
                *cell = cell.clone().error(Finding::NoEvidence, &why);
            }
        }
    }
}
