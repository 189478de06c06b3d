//! One part's report, and whether it belongs with the others.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io::BufReader;
use std::path::Path;

use anyhow::{Context, Result};
use ulpgate_formats::{scores, text};

use crate::report::{Partition, Report, json};

pub struct Part {
    pub file: String,
    pub partition: Partition,
    pub report: Report,
}

impl Part {
    /// The inner error says why a sound report is no part of anything.
    pub fn read(path: &Path) -> Result<Result<Self, String>> {
        let (input, file) = (BufReader::new(text::open(path, scores::LOG_LIMIT)?), path.display());
        let mut report = json::read(input)
            .with_context(|| format!("{file} is not a report that this ulpgate reads"))?;
        let Some(mut partition) = report.about.partition.take() else {
            return Ok(Err(match &report.about.unfinished {
                Some(why) => format!("its run did not finish: {why}"),
                None => {
                    "it is not from this release's `run`, so nothing says what else belongs".into()
                }
            }));
        };
        if partition.settings.is_empty() {
            migrate(&report, &mut partition);
        }
        Ok(Ok(Self { file: file.to_string(), partition, report }))
    }

    /// The devices that its backends reported.
    pub fn devices(&self) -> BTreeSet<&str> {
        self.report.about.backends.iter().filter_map(|it| it.device.as_deref()).collect()
    }

    /// Why it is not of the same suite and code as `other`, if so.
    pub fn check_against(&self, other: &Self) -> Result<(), String> {
        let (own, theirs, file) = (&self.partition, &other.partition, &other.file);
        let differs = |(name, here): &(&String, &String)| {
            theirs.suite.get(*name).is_some_and(|there| there != *here)
        };
        let is_unknown =
            own.plan != theirs.plan && (own.suite.is_empty() || theirs.suite.is_empty());
        let what = own.suite.iter().find(differs).map(|(name, _)| &**name);
        if let Some(what) = what.or(is_unknown.then_some("its cells, inputs or limits")) {
            return Err(format!("it is from another plan: {what} are not those of {file}"));
        }
        let their_facts: HashMap<_, _> = other.facts().collect();
        for (name, here) in self.facts() {
            if let Some(there) = their_facts.get(&name).filter(|there| **there != here) {
                return Err(format!("{name} is {here} here and {there} in {file}"));
            }
        }
        // Two builds of one revision may differ in their bytes. With no revision, nothing says so.
        let is_dated = [own, theirs].iter().all(|it| it.settings.contains_key(Partition::REVISION));
        match self.other_programs_than(other).next().filter(|_| !is_dated) {
            Some(backend) => Err(format!(
                "its {backend} is another program than that of {file}, \
                 and no git revision shows that they are built from the same"
            )),
            None => Ok(()),
        }
    }

    fn facts(&self) -> impl Iterator<Item = (String, &String)> {
        let versions = self.report.about.backends.iter().filter_map(|backend| {
            Some((format!("the version of {}", backend.name), backend.version.as_ref()?))
        });
        self.partition.settings.iter().map(|(name, value)| (name.clone(), value)).chain(versions)
    }

    /// The backends whose programs differ, though the platform is the same.
    pub fn other_programs_than<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a String> {
        let differs = move |(backend, own): &(&String, &String)| {
            self.report.about.platform == other.report.about.platform
                && other.partition.programs.get(*backend).is_some_and(|theirs| theirs != *own)
        };
        self.partition.programs.iter().filter(differs).map(|(backend, _)| backend)
    }
}

/// The first release did not list the cells of baselines and revisions.
fn migrate(report: &Report, partition: &mut Partition) {
    let listed: HashSet<_> = partition.cells.iter().cloned().collect();
    let names = report.cells.iter().map(|cell| cell.id.to_string());
    partition.cells.extend(names.filter(|name| !listed.contains(name)));
}
