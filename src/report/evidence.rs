//! Why an OK on compared values is to be believed.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::wording::{counted, some_of};
use super::{Cell, Report, Status, Verdict};

/// The five facts of one cell.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Evidence {
    /// The two sides are two.
    pub sides: Between,
    /// Of those, the backends that claim a device and do not say where they ran.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unproven: Vec<String>,
    /// What was asked reached the engines: these files, if the case has any.
    pub inputs: Vec<String>,
    /// The result is of today's code.
    pub reference: Origin,
    /// All that came was judged: so many series.
    pub series: usize,
    /// The limit could have failed: so many of them tell the candidate from every decoy.
    pub reject_decoys: usize,
    /// Those whose limit passes a decoy.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub blind: Vec<String>,
}

/// What two sides are that makes them two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Between {
    /// They differ in their program, its arguments or its environment.
    Backends,
    /// One backend computes the same in two ways, or is held to exact results.
    Methods,
    /// One is what `bless` stored.
    Baseline,
    /// One backend is built from each of two revisions.
    Revisions,
    /// Two files or arrays.
    Outputs,
}

/// Where the reference's values are from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Ran,
    /// From an earlier run, and nothing that it could read has changed.
    Cached,
    /// The user gave them.
    Given,
}

/// The line that says why to believe a run that passed.
pub fn in_one_line(report: &Report) -> Option<String> {
    let all = report.cells.iter().filter(|_| report.passed);
    let all: Vec<_> = all
        .filter_map(|cell| match &cell.verdict {
            Verdict::Ok(evidence) => evidence.as_deref(),
            _ => None,
        })
        .collect();
    let rejecting = all.iter().filter(|evidence| evidence.reject_decoys > 0).count();
    let is_bounded = |cell: &&Cell| {
        cell.status() == Status::Ok && cell.metrics.iter().any(|it| it.bound.is_some())
    };
    let bounded = report.cells.iter().filter(is_bounded).count();
    let others = Some(all.len()).filter(|&count| count > 0)?.saturating_sub(bounded);
    let kinds = [
        (bounded > 0).then(|| format!("{} held to what rounding allows", counted(bounded, "cell"))),
        (others > 0).then(|| {
            format!(
                "{rejecting} of {} would have caught zeros or shuffled values",
                counted(others, "cell")
            )
        }),
    ];
    let mut line =
        format!("Evidence: {}", Vec::from_iter(kinds.into_iter().flatten()).join(", and "));
    let blind: usize = all.iter().map(|evidence| evidence.blind.len()).sum();
    if blind > 0 {
        line += &format!(", though {blind} of their series would not");
    }
    let mut places = IndexMap::<_, Vec<_>>::new();
    for backend in &report.about.backends {
        let is_unproven = all.iter().any(|evidence| evidence.unproven.contains(&backend.name));
        let place = backend.device.as_ref().map(|device| format!("ran on {device}"));
        let place = place.or(is_unproven.then(|| "gave bits of its own".into()));
        place.into_iter().for_each(|place| places.entry(place).or_default().push(&backend.name));
    }
    let places = places.iter().map(|(place, names)| format!("; {} {place}", some_of(names)));
    Some(line + &places.collect::<String>() + ".")
}
