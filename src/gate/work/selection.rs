//! Which of a suite's cells to run.

use crate::case::{Case, Feature};
use crate::config::selects;
use crate::gate::{Entry, Plan};
use crate::report::AskedKind;

/// An empty list selects all.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Parts of `CASE/FEATURE`.
    pub filters: Vec<String>,
    /// Names of cases, or patterns.
    pub cases: Vec<String>,
    /// Names or families of features, or patterns.
    pub features: Vec<String>,
    /// Models to score on every clip besides its own features.
    pub models: Vec<Feature>,
    /// Whether the cases are ulpgate's own, so that the user named none of their features.
    pub is_of_the_bundled_suite: bool,
    /// Whether the user chose among what the gate would run by other means than these lists.
    pub is_narrowed: bool,
}

impl Selection {
    fn lists(&self) -> [(AskedKind, &[String]); 3] {
        use AskedKind::{Case, Feature, Filter};
        [(Filter, &self.filters), (Case, &self.cases), (Feature, &self.features)]
    }

    /// The selected features, and the twins that they are judged against.
    pub(super) fn choose(&self, case: &Case) -> Vec<Feature> {
        let label = case.label();
        let is_wanted = |Feature { name: feature, family, .. }: &&Feature| {
            let named = Named { case: &case.name, label: &label, feature, family };
            self.lists().iter().all(|&(kind, words)| {
                words.is_empty() || words.iter().any(|word| named.answers(kind, word))
            })
        };
        let chosen: Vec<_> = case.features.iter().filter(is_wanted).collect();
        let is_kept = |feature: &&Feature| {
            chosen.iter().any(|c| c.name == feature.name || c.twin.as_ref() == Some(&feature.name))
        };
        case.features.iter().filter(is_kept).cloned().collect()
    }

    /// Whether a build that does not have this feature need not run it.
    pub(super) fn may_go_without(&self, feature: &Feature) -> bool {
        self.features.is_empty() && (feature.is_implied || self.is_of_the_bundled_suite)
    }

    pub fn is_filtered(&self) -> bool {
        self.is_narrowed || self.lists().iter().any(|(_, words)| !words.is_empty())
    }

    /// A misspelt name among good ones must not leave its cells out of a green run.
    pub(super) fn ask(&self, plan: &mut Plan<'_>) {
        let is_a_model = |word: &String| self.models.iter().any(|model| model.name == *word);
        let words = self.lists().into_iter().flat_map(|(kind, words)| {
            let words = words.iter().filter(move |w| kind != AskedKind::Feature || !is_a_model(w));
            words.map(move |word| (kind, word))
        });
        for (kind, word) in words.chain(self.models.iter().map(|it| (AskedKind::Model, &it.name))) {
            plan.ask(kind, word, |entry| Named::of(entry).answers(kind, word));
        }
    }
}

/// The names that a word of a selection is matched against.
struct Named<'a> {
    case: &'a str,
    label: &'a str,
    feature: &'a str,
    family: &'a str,
}

impl<'a> Named<'a> {
    fn of(Entry { id, case, family, .. }: &'a Entry) -> Self {
        let family = id.within.as_ref().and_then(|it| it.split('=').next()).unwrap_or(family);
        Self { case, label: &id.case, feature: id.asked_feature(), family }
    }

    fn answers(&self, kind: AskedKind, word: &str) -> bool {
        match kind {
            AskedKind::Filter => format!("{}/{}", self.label, self.feature).contains(word),
            AskedKind::Case => selects(word, self.case),
            AskedKind::Feature => selects(word, self.feature) || word == self.family,
            _ => word == self.feature,
        }
    }
}
