//! Which of the listed tests are planned.

use std::collections::HashSet;

use regex::Regex;

use super::Test;

type Matcher<'a> = Box<dyn Fn(&Test) -> bool + 'a>;

/// The user's filters. A test must pass each kind that is given.
#[derive(Default)]
pub struct Selection {
    pub names: Vec<Regex>,
    pub excluded_names: Vec<Regex>,
    pub suites: Vec<String>,
    pub excluded_suites: Vec<String>,
}

impl Selection {
    /// The chosen tests, with the setup and cleanup of every fixture that they need.
    pub fn apply(&self, listed: &[Test]) -> Vec<Test> {
        let mut planned: Vec<bool> = listed.iter().map(|test| self.chooses(test)).collect();
        let mut pending: Vec<&Test> = listed.iter().filter(|test| self.chooses(test)).collect();
        let mut provided = HashSet::new();
        while let Some(test) = pending.pop() {
            for fixture in test.fixtures.required.iter().filter(|fixture| provided.insert(*fixture))
            {
                for (other, planned) in listed.iter().zip(&mut planned) {
                    let serves = other.fixtures.set_up.contains(fixture)
                        || other.fixtures.cleaned_up.contains(fixture);
                    if serves && !std::mem::replace(planned, true) {
                        pending.push(other);
                    }
                }
            }
        }
        let left_out = listed.iter().zip(&planned).filter(|(_, planned)| !**planned);
        let left_out: HashSet<_> = left_out.map(|(test, _)| test.program()).collect();
        let planned = listed.iter().zip(planned).filter(|(_, planned)| *planned);
        let as_asked = |test: &Test| {
            // As in Meson, naming a suite overrides the test setup's `exclude_suites`.
            let excluded = test.excluded_by_setup && self.suites.is_empty();
            let excuse = excluded.then(|| "the test setup excludes its suite".to_owned());
            let has_unplanned_siblings = left_out.contains(&test.program());
            Test {
                disabled: test.disabled.clone().or(excuse),
                has_unplanned_siblings,
                ..test.clone()
            }
        };
        planned.map(|(test, _)| as_asked(test)).collect()
    }

    /// Each filter that asks for tests, and whether a test is one of them.
    pub(super) fn filters(&self) -> impl Iterator<Item = (&str, Matcher<'_>)> {
        let names = self.names.iter();
        let names =
            names.map(|it| (it.as_str(), Box::new(|test: &Test| it.is_match(&test.name)) as _));
        let suites = self.suites.iter();
        names.chain(
            suites.map(|it| (&**it, Box::new(|test: &Test| is_among(it, &test.suites)) as _)),
        )
    }

    fn chooses(&self, test: &Test) -> bool {
        let named = |patterns: &[Regex]| patterns.iter().any(|name| name.is_match(&test.name));
        let within = |suites: &[String]| suites.iter().any(|suite| is_among(suite, &test.suites));
        (self.names.is_empty() || named(&self.names))
            && (self.suites.is_empty() || within(&self.suites))
            && !named(&self.excluded_names)
            && !within(&self.excluded_suites)
    }
}

/// Meson writes a suite as `project:suite`. Either half stands for it, and a colon says which.
fn is_among(wanted: &str, suites: &[String]) -> bool {
    suites.iter().any(|whole| {
        let (project, suite) = whole.split_once(':').unwrap_or((whole, ""));
        whole == wanted
            || match wanted.split_once(':') {
                Some((wanted, "")) => wanted == project,
                Some(("", wanted)) => wanted == suite,
                _ => whole.split(':').any(|half| half == wanted),
            }
    })
}
