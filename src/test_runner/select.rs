//! Which of the listed tests are planned.

use std::collections::HashSet;

use regex::Regex;

use super::Test;

/// The user's filters. A test must pass each kind that is given.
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
            let required = test.needs.fixtures_required.iter().filter(|_| test.disabled.is_none());
            for fixture in required.filter(|fixture| provided.insert(*fixture)) {
                for (other, planned) in listed.iter().zip(&mut planned) {
                    let serves = other.needs.fixtures_set_up.contains(fixture)
                        || other.needs.fixtures_cleaned_up.contains(fixture);
                    if serves && !std::mem::replace(planned, true) {
                        pending.push(other);
                    }
                }
            }
        }
        let planned = listed.iter().zip(planned).filter(|(_, planned)| *planned);
        planned.map(|(test, _)| test.clone()).collect()
    }

    /// The filters that ask for tests which do not exist: a typing error, or a test that is gone.
    pub fn unmatched(&self, listed: &[Test]) -> Vec<&str> {
        let names = self.names.iter().filter(|name| !listed.iter().any(|t| name.is_match(&t.name)));
        let suites = self.suites.iter().filter(|s| !listed.iter().any(|t| is_among(s, &t.suites)));
        names.map(Regex::as_str).chain(suites.map(String::as_str)).collect()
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

/// Meson writes a suite as `project:suite`, and lets either half stand for it.
pub fn is_among(wanted: &str, suites: &[String]) -> bool {
    let wanted = wanted.trim_matches(':');
    suites.iter().any(|suite| suite == wanted || suite.split(':').any(|half| half == wanted))
}
