//! Runs tests side by side as far as their order, fixtures and locks allow.

use std::collections::{HashMap, HashSet, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;

use anyhow::{Result, ensure};

use super::{Outcome, Test};
use crate::process::interrupted;
use crate::report::Status;

/// What must hold before a test starts.
#[derive(Clone, Debug, Default)]
pub struct Needs {
    /// Tests that must have finished, however they did.
    pub after: Vec<String>,
    pub fixtures_required: Vec<String>,
    pub fixtures_set_up: Vec<String>,
    pub fixtures_cleaned_up: Vec<String>,
    /// No two tests that name the same lock run together.
    pub locks: Vec<String>,
    /// How many of the jobs it takes. `usize::MAX` runs it alone.
    pub slots: usize,
    /// Higher starts sooner.
    pub priority: f64,
}

impl Needs {
    pub fn follows_others(&self) -> bool {
        !self.after.is_empty() || !self.fixtures_required.is_empty()
    }
}

/// For each name, the tests that have it.
struct Index<'a>(HashMap<&'a str, Vec<usize>>);

impl<'a> Index<'a> {
    fn new(tests: &'a [Test], names_of: impl Fn(&'a Test) -> &'a [String]) -> Self {
        let mut index = HashMap::<_, Vec<_>>::new();
        for (number, test) in tests.iter().enumerate() {
            names_of(test).iter().for_each(|name| index.entry(&**name).or_default().push(number));
        }
        Self(index)
    }

    fn find(&self, names: &[String]) -> Vec<usize> {
        names.iter().filter_map(|name| self.0.get(&**name)).flatten().copied().collect()
    }
}

struct Queue<'a> {
    tests: &'a [Test],
    setups: Index<'a>,
    /// For each test, those that must finish first.
    before: Vec<Vec<usize>>,
    waiting: VecDeque<usize>,
    outcomes: Vec<Option<Outcome>>,
    jobs: usize,
    free_slots: usize,
    held_locks: HashSet<&'a str>,
}

impl<'a> Queue<'a> {
    fn new(tests: &'a [Test], jobs: usize) -> Self {
        let names = Index::new(tests, |test| std::slice::from_ref(&test.name));
        let setups = Index::new(tests, |test| &test.needs.fixtures_set_up);
        let users = Index::new(tests, |test| &test.needs.fixtures_required);
        let before = |(number, Test { needs, .. }): (usize, &Test)| {
            let mut before = names.find(&needs.after);
            before.extend(setups.find(&needs.fixtures_required));
            before.extend(setups.find(&needs.fixtures_cleaned_up));
            before.extend(users.find(&needs.fixtures_cleaned_up));
            before.retain(|other| *other != number);
            before
        };
        let mut waiting: Vec<_> = (0..tests.len()).collect();
        waiting.sort_by(|a, b| tests[*b].needs.priority.total_cmp(&tests[*a].needs.priority));
        Self {
            tests,
            before: tests.iter().enumerate().map(before).collect(),
            setups,
            waiting: waiting.into(),
            outcomes: vec![None; tests.len()],
            jobs,
            free_slots: jobs,
            held_locks: HashSet::new(),
        }
    }

    fn slots(&self, number: usize) -> usize {
        self.tests[number].needs.slots.clamp(1, self.jobs)
    }

    /// Takes the next test that may start now.
    fn start(&mut self) -> Option<usize> {
        let place = self.waiting.iter().position(|&number| {
            self.before[number].iter().all(|other| self.outcomes[*other].is_some())
                && !self.tests[number]
                    .needs
                    .locks
                    .iter()
                    .any(|lock| self.held_locks.contains(&**lock))
        })?;
        // Nothing overtakes a test that waits for room, so serial tests keep their order.
        self.free_slots = self.free_slots.checked_sub(self.slots(self.waiting[place]))?;
        let number = self.waiting.remove(place)?;
        self.held_locks.extend(self.tests[number].needs.locks.iter().map(String::as_str));
        Some(number)
    }

    fn finish(&mut self, number: usize, outcome: Outcome) {
        self.free_slots += self.slots(number);
        for lock in &self.tests[number].needs.locks {
            self.held_locks.remove(&**lock);
        }
        self.outcomes[number] = Some(outcome);
    }

    /// The outcome of a test that is not to run at all.
    fn refusal(&self, test: &Test) -> Option<Outcome> {
        if let Some(reason) = &test.disabled {
            return Some(Outcome::new(Status::Skip, reason));
        }
        if interrupted() {
            return Some(Outcome::new(Status::Error, "not run: interrupted"));
        }
        let failed =
            |setup: &usize| self.outcomes[*setup].as_ref().is_some_and(|o| o.verdict.fails());
        let setup = &self.tests
            [self.setups.find(&test.needs.fixtures_required).into_iter().find(failed)?];
        Some(Outcome::new(Status::Error, format!("not run: its setup {} failed", setup.name)))
    }
}

/// Refuses a plan that could never finish, by rehearsing it.
fn check_order(tests: &[Test]) -> Result<()> {
    let mut rehearsal = Queue::new(tests, 1);
    while let Some(number) = rehearsal.start() {
        rehearsal.finish(number, Outcome::new(Status::Skip, ""));
    }
    let stuck: Vec<_> = rehearsal.waiting.iter().map(|number| &*tests[*number].name).collect();
    ensure!(stuck.is_empty(), "these tests wait on a cycle of dependencies: {}", stuck.join(", "));
    Ok(())
}

/// One outcome for each of `tests`, in their order.
pub fn run(
    tests: &[Test],
    jobs: usize,
    run_one: impl Fn(&Test) -> Outcome + Sync,
    mut finished: impl FnMut(&Test, &Outcome),
) -> Result<Vec<Outcome>> {
    check_order(tests)?;
    let mut queue = Queue::new(tests, jobs);
    let (sender, results) = mpsc::channel();
    std::thread::scope(|scope| {
        for _ in tests {
            while let Some(number) = queue.start() {
                let (test, sender, run_one) = (&tests[number], sender.clone(), &run_one);
                let refusal = queue.refusal(test);
                scope.spawn(move || {
                    // Without an answer from every thread, the wait below would never end.
                    let outcome =
                        catch_unwind(AssertUnwindSafe(|| refusal.unwrap_or_else(|| run_one(test))));
                    let panicked = |_| Outcome::new(Status::Error, "ulpgate itself failed");
                    sender.send((number, outcome.unwrap_or_else(panicked))).ok();
                });
            }
            let (number, outcome) = results.recv()?;
            finished(&tests[number], &outcome);
            queue.finish(number, outcome);
        }
        let outcomes: Vec<_> = queue.outcomes.into_iter().flatten().collect();
        let (planned, finished) = (tests.len(), outcomes.len());
        ensure!(planned == finished, "{planned} tests were planned, but {finished} finished");
        Ok(outcomes)
    })
}
