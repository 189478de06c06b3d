//! Whether a limit could have failed: what it makes of zeros, and of the reference out of order.
//!
//! Neither decoy is ever built. One shuffle may be lucky, and a stream cannot be shuffled, so the
//! reference out of order is judged by what a random order of its values would give.

mod moments;
mod samples;
#[cfg(test)]
mod tests;
mod values;

use serde::{Deserialize, Serialize};

pub use self::samples::SampleDecoys;
pub(crate) use self::values::{Steps, ValueDecoys, WholeSeries};

/// A candidate is far closer than a decoy at a tenth of its distance. This is in squares.
const FAR_CLOSER: f64 = 0.01;

/// A wrong result that any limit should reject.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decoy {
    Zeros,
    OutOfOrder,
}

/// What the decoys showed of a series' limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "kind")]
pub enum Decoys {
    /// The limit rejects every decoy that counts, or the candidate itself.
    Rejected,
    /// The limit passes a decoy, but the candidate is far closer than that.
    Closer,
    /// The limit passes a decoy, and the candidate is not far closer.
    Blind {
        decoy: Decoy,
        /// The reference's least and greatest values.
        least: f64,
        greatest: f64,
        /// A limit on each value that rejects the decoys.
        abs: f64,
    },
    /// No decoy differs from the reference by more than rounding.
    #[default]
    NoDecoy,
}

/// How one decoy fared.
struct Trial {
    decoy: Decoy,
    /// Whether it differs from the reference by far more than rounding.
    counts: bool,
    passes: bool,
    /// The RMS of its difference from the reference.
    distance: f64,
    /// The candidate's squared distance as a share of the decoy's.
    candidate: f64,
}

impl Decoys {
    pub fn is_evidence(&self) -> bool {
        matches!(self, Self::Rejected | Self::Closer)
    }

    pub fn is_blind(&self) -> bool {
        matches!(self, Self::Blind { .. })
    }

    fn of(trials: [Trial; 2], [least, greatest]: [f64; 2]) -> Self {
        let counting = || trials.iter().filter(|trial| trial.counts);
        let passed = || counting().filter(|trial| trial.passes);
        if let Some(&Trial { decoy, .. }) = passed().find(|trial| trial.candidate > FAR_CLOSER) {
            let nearest = counting().map(|trial| trial.distance).fold(f64::MAX, f64::min);
            let abs = format!("1e{}", nearest.log10().floor() - 1.0).parse().unwrap_or(0.0);
            Self::Blind { decoy, least, greatest, abs }
        } else if passed().next().is_some() {
            Self::Closer
        } else if trials.iter().any(|trial| !trial.passes) {
            Self::Rejected
        } else {
            Self::NoDecoy
        }
    }

    /// Why a blind series proves nothing, with the size of its values and a limit that would do.
    pub fn blindness(&self, limit: &dyn std::fmt::Display) -> Option<String> {
        let Self::Blind { decoy, least, greatest, abs } = *self else { return None };
        let what = match decoy {
            Decoy::Zeros => "all zeros",
            Decoy::OutOfOrder => "the reference out of order",
        };
        // With as few digits as tell the two apart.
        let rounded = |digits: usize| {
            [least, greatest].map(|value| format!("{value:.digits$e}").parse().unwrap_or(value))
        };
        let ends = (2..16).map(rounded).find(|[low, high]| low != high || least == greatest);
        let [low, high] = ends.unwrap_or([least, greatest]).map(spelt);
        let size = if least == greatest { low } else { format!("from {low} to {high}") };
        Some(format!(
            "`{limit}` also passes {what}, and the candidate is not far closer than that. The \
             reference is {size}; a limit such as `abs = {}` would tell",
            spelt(abs)
        ))
    }
}

fn spelt(value: f64) -> String {
    let is_short = value == 0.0 || (0.01..1e6).contains(&value.abs());
    if is_short { format!("{value}") } else { format!("{value:e}") }
}
