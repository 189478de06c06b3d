//! One recording against another.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;
use ulpgate_formats::output::Output;
use ulpgate_formats::picture::{Checksums, Pictures};
use ulpgate_formats::scores::{self, ScoreLog};
use ulpgate_formats::tensor;

use super::{Comparison, Request};
use crate::config::tolerances::Subject;
use crate::config::{Tolerances, selects};
use crate::files::digest;
use crate::gate::record::provenance::{Entry, Index, Kept, Provenance, Stored, folder_of};
use crate::gate::{self, Closed, Proof};
use crate::report::{BackendInfo, Cell, CellId, Sides, Skip};

pub(super) enum Recording {
    /// All that `run --record` wrote, by backend.
    Whole(Vec<Side>),
    Backend(Box<Side>),
}

/// What one backend left.
pub(super) struct Side {
    folder: PathBuf,
    /// The folder as the user would type it, since both sides may be of one backend.
    name: String,
    provenance: Provenance,
}

impl Recording {
    /// `None` if `folder` is something else.
    pub(super) fn open(folder: &Path) -> Result<Option<Self>> {
        let Some(index) = Index::read(folder)? else {
            return Ok(Side::open(folder)?.map(|side| Self::Backend(side.into())));
        };
        let side = |backend: &String| {
            let lacking = || format!("{} is incomplete: it has lost `{backend}`", folder.display());
            Side::open(&folder_of(folder, backend))?.with_context(lacking)
        };
        Ok(Some(Self::Whole(index.backends.iter().map(side).collect::<Result<_>>()?)))
    }
}

impl Side {
    fn open(folder: &Path) -> Result<Option<Self>> {
        let name = folder.components().as_path().display().to_string();
        Ok(Provenance::read(folder)?.map(|provenance| Self {
            folder: folder.into(),
            name,
            provenance,
        }))
    }

    fn backend(&self) -> &str {
        &self.provenance.backend.name
    }

    fn describe(&self) -> BackendInfo {
        let Provenance { ulpgate_version, platform, environment, backend, .. } = &self.provenance;
        let mut facts =
            vec![format!("{} on {platform}, by ulpgate {ulpgate_version}", backend.name)];
        facts.extend(backend.build.clone());
        facts.extend(environment.iter().map(|(name, value)| format!("{name}={value}")));
        BackendInfo { name: self.name.clone(), build: Some(facts.join("; ")), ..backend.clone() }
    }

    fn load(&self, entry: &Entry) -> Result<Output> {
        let intact = |extension: &str, blake3: &String| {
            let path = entry.file_in(&self.folder, extension);
            ensure!(
                digest::of_file(&path)?.to_string() == *blake3,
                "{} has changed since it was recorded",
                path.display()
            );
            Ok(path)
        };
        let output = match &entry.outcome {
            Kept::Scores { blake3, decimals } => {
                let log = scores::read(&intact(Entry::SCORES, blake3)?)?;
                Output::of_log(ScoreLog { decimals: *decimals, ..log })
            }
            Kept::Tensors { blake3 } => {
                Output::of_tensors(tensor::open(&intact(Entry::TENSORS, blake3)?)?)
            }
            Kept::Pictures { blake3, extension, layout } => {
                Output::of_pictures(Pictures::open(&intact(extension, blake3)?, Some(layout))?)
            }
            Kept::Checksums { blake3 } => {
                Output::of_checksums(Checksums::read(&intact(Entry::CHECKSUMS, blake3)?)?)
            }
            Kept::Failed(what) => bail!("when it was recorded, {} {what}", self.name),
            Kept::Skipped(why) => bail!("only {} skipped it: {why}", self.name),
        };
        Ok(Output { device: entry.device.clone(), ..output })
    }
}

/// What is planned for one result, or for a whole backend whose results cannot be paired.
enum Planned<'a> {
    Result { sides: [&'a Side; 2], pair: [Option<&'a Entry>; 2], tolerances: Rc<Tolerances> },
    Unpaired(String),
}

impl Request<'_> {
    pub(super) fn two_recordings(self, recordings: [Recording; 2]) -> Result<Closed> {
        let mut backends = IndexMap::<_, Vec<&Side>>::new();
        match &recordings {
            [Recording::Backend(a), Recording::Backend(b)] => _ = backends.insert("", vec![a, b]),
            [Recording::Whole(a), Recording::Whole(b)] => {
                a.iter().chain(b).for_each(|it| backends.entry(it.backend()).or_default().push(it));
            }
            _ => bail!("one is a whole recording and one a backend's folder; name two of a kind"),
        }
        let planned = backends.values().flat_map(|sides| self.plan(sides)).collect();
        let mut report = self.run(planned, false, |comparison, planned| {
            match planned {
                Planned::Result { sides, pair, tolerances } => {
                    comparison.result(sides, pair, &tolerances)
                }
                Planned::Unpaired(why) => comparison.error(comparison.entry.clone(), why),
            }
            Ok(())
        })?;
        let paired = backends.values().filter(|sides| sides.len() == 2).flatten();
        report.about_mut().backends.extend(paired.map(|side| side.describe()));
        Ok(report)
    }

    fn plan<'a>(self, sides: &[&'a Side]) -> Vec<(gate::Entry, Planned<'a>)> {
        let unpaired = |what: &str, sides: Sides, why: String| {
            let entry = gate::Entry::new(CellId::new("", what, sides), Proof::STATUS);
            vec![(entry.allowing([Skip::Ignored]), Planned::Unpaired(why))]
        };
        let &[a, b] = sides else {
            let why = "the other recording has no such backend; name two backends' folders instead";
            return unpaired(sides[0].backend(), Sides::One(sides[0].name.clone()), why.into());
        };
        let (sides, names) = ([a, b], Sides::pair([&a.name, &b.name]));
        if let Some(side) = sides.iter().find(|side| !side.provenance.complete) {
            let why = format!("{} is incomplete: its run did not do all that was asked", side.name);
            return unpaired("recording", names, why);
        }
        let mut pairs = IndexMap::<_, [Option<&Entry>; 2]>::new();
        for (at, side) in sides.iter().enumerate() {
            for entry in &side.provenance.results {
                pairs.entry((&entry.label, &entry.feature)).or_default()[at] = Some(entry);
            }
        }
        let tolerances = Rc::new(for_folders(self.tolerances, sides));
        let planned = |pair: [Option<&'a Entry>; 2]| {
            let Entry { label, case, feature, family, inputs, .. } = pair[0].or(pair[1])?;
            let inputs = inputs.values().cloned().collect();
            let proof = Proof::of_outputs(Some([&a.folder, &b.folder]), inputs);
            let entry = gate::Entry::new(CellId::new(label, feature, names.clone()), proof);
            let entry = entry.of_family(case, family).allowing([Skip::Recorded, Skip::Ignored]);
            Some((entry, Planned::Result { sides, pair, tolerances: tolerances.clone() }))
        };
        pairs.into_values().filter_map(planned).collect()
    }
}

impl Comparison<'_> {
    fn result(&mut self, sides: [&Side; 2], pair: [Option<&Entry>; 2], tolerances: &Tolerances) {
        let Some(Entry { case, feature, family, geometry, .. }) = pair[0].or(pair[1]) else {
            return;
        };
        let (id, names) = (self.entry.clone(), [&**feature, family]);
        let outcomes = pair.map(|entry| entry.map(|entry| &entry.outcome));
        if let [Some(Kept::Skipped(why)), Some(Kept::Skipped(_))] = outcomes {
            if self.wants(&names) {
                self.add(Cell::new(id).skipped(Skip::Recorded, why));
            }
            return;
        }
        match load(sides, pair) {
            Ok(mut outputs) => {
                let (backends, devices) = (sides.map(|side| &*side.name), [None; 2]);
                let subject =
                    Subject { case, feature, family, backends, devices, geometry: *geometry };
                if self.narrow(&subject, &mut outputs, tolerances) {
                    self.add(Cell { id, ..self.judge(subject, &outputs, tolerances) });
                }
            }
            Err(cause) if self.wants(&names) || self.may_name_a_metric(sides) => {
                self.error(id, format!("{cause:#}"));
            }
            Err(_) => {}
        }
    }

    /// A result that cannot be read does not say which metrics it would have held.
    fn may_name_a_metric(&self, sides: [&Side; 2]) -> bool {
        let entries = || sides.into_iter().flat_map(|side| &side.provenance.results);
        let names_a_feature =
            |word: &String| entries().any(|e| *word == e.feature || *word == e.family);
        !self.features.iter().all(names_a_feature)
    }
}

fn load(sides: [&Side; 2], pair: [Option<&Entry>; 2]) -> Result<[Output; 2]> {
    let [Some(a), Some(b)] = pair else {
        bail!("it was not recorded in {}", sides[usize::from(pair[0].is_some())].name)
    };
    let mut roles = a.inputs.keys().chain(b.inputs.keys());
    if let Some(role) = roles.find(|&role| a.inputs.get(role) != b.inputs.get(role)) {
        let [first, second] = [a, b].map(|entry| entry.inputs.get(role).map_or("none", |v| v));
        bail!("the recordings are of other inputs: {role} {first:.40} against {second:.40}");
    }
    Ok([sides[0].load(a)?, sides[1].load(b)?])
}

/// Rules select backends by name, and the sides here go by their folders.
fn for_folders(tolerances: &Tolerances, sides: [&Side; 2]) -> Tolerances {
    let mut renamed = Tolerances::with_default(tolerances.rules()[0].clone());
    renamed.may_lack.clone_from(&tolerances.may_lack);
    let backends = sides.map(Side::backend);
    renamed.pairing.extend(tolerances.pairing.iter().filter_map(|rule| rule.between(backends)));
    for mut rule in tolerances.rules()[1..].iter().cloned() {
        if let Some(selector) = &mut rule.selectors.backend {
            let Some(side) = sides.iter().find(|side| selects(selector, side.backend())) else {
                continue;
            };
            selector.clone_from(&side.name);
        }
        renamed.push(rule);
    }
    renamed
}
