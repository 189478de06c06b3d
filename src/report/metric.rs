//! What was found in one series of a cell.

use serde::{Deserialize, Serialize};
use ulpgate_judge::{Decoys, Limit, MaskLevels, Profile, Rounding, RowFindings};

use super::{Number, Picture, Status};

/// The pair of values that uses most of its limit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Worst {
    pub metric: String,
    /// The frame number or row-major element; `None` for a pooled score.
    pub index: Option<u64>,
    /// The place in words: `frame 3`, `[2, 17]`, `pooled mean`.
    pub at: String,
    pub a: Number,
    pub b: Number,
    pub abs: Number,
    pub ulp: Number,
}

/// Where the measures of rows are at their worst. Rows count from 0 over all axes but the last.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Rows {
    /// Those that hold a value to measure.
    pub count: u64,
    pub worst_kl: Option<u64>,
    pub worst_cosine: Option<u64>,
    pub worst_rms: Option<u64>,
    /// Those whose top k do not agree.
    pub disagreeing: u64,
    pub first_disagreeing: Option<u64>,
}

impl Rows {
    pub fn of(found: &RowFindings) -> Option<Self> {
        let RowFindings { rows: count, kl, cosine, rms, disagreeing, first_disagreeing, .. } =
            *found;
        let [worst_kl, worst_cosine, worst_rms] = [kl, cosine, rms].map(|worst| Some(worst?.row));
        let rows =
            Self { count, worst_kl, worst_cosine, worst_rms, disagreeing, first_disagreeing };
        (count > 0).then_some(rows)
    }
}

/// The part of a metric's counts that is of pooled scores, and not of frames.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Pooled {
    pub compared: u64,
    pub differing: u64,
    pub failing: u64,
    /// Each side's mean.
    pub mean: Option<[Number; 2]>,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

/// One series of a cell.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Metric {
    pub name: String,
    pub status: Status,
    /// The rule that judged it.
    pub rule: String,
    /// That rule's limit at this frame size, with the width that ULP were counted in.
    pub limit: Limit,
    /// The arithmetic whose error bound stands in the place of a limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bound: Option<String>,
    /// The largest share of the limit used; above 1 fails.
    pub share: Number,
    pub max_abs: Number,
    pub max_rel: Number,
    pub max_ulp: Number,
    pub compared: u64,
    /// Values whose bits differ.
    pub differing: u64,
    /// Values past the limit.
    pub failing: u64,
    /// Values that are `null` on both sides.
    pub unverified: u64,
    /// Frames in which neither side has it.
    #[serde(default)]
    pub absent: u64,
    pub worst: Option<Worst>,
    /// Where that pair is unmatched, as by a NaN: the worst of the others, if it is past the limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worst_measured: Option<Worst>,
    /// What the decoys showed of the limit; `None` in reports of earlier releases.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub evidence: Option<Decoys>,
    /// The reference's value, if it has only one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub constant: Option<Number>,
    /// Frames, unless it is a tensor.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub frames: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pooled: Option<Pooled>,
    /// The decimals that it was judged at, if its values were printed to only so many.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decimals: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nmse: Option<Number>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rel_l1: Option<Number>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kl: Option<Number>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub top_k_agreement: Option<Number>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cosine: Option<Number>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rms: Option<Number>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outliers: Option<Number>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rows: Option<Rows>,
    /// Beside `nmse`, which means nothing where this is near zero.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reference_rms: Option<Number>,
    /// Masks, infinities and allowed NaN that match in place.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub masked: u64,
    /// Masks that the engines chose themselves, where `selftest` must plant no fault.
    #[serde(skip)]
    pub mask_levels: Option<MaskLevels>,
    /// Values that no limit passes: NaN, or a mask or an infinity on one side only.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub unmatched: u64,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_integer: bool,
    /// Whether its limit is the one for everything, from the command line.
    #[serde(skip)]
    pub is_under_a_flag: bool,
    /// The largest magnitude in the reference, if some error is as large as its value.
    #[serde(skip)]
    pub size: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rounding: Option<Rounding>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub profile: Option<Profile>,
    /// What else was found, if the series is one of pictures or of their checksums.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub picture: Option<Box<Picture>>,
}

/// The kind of output that a metric is of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MetricKind {
    Scores,
    Tensor,
    Pictures,
    Checksums,
    /// Of a graph, each held to the error bound of its op.
    Nodes,
}

impl Metric {
    /// It follows from what was measured, so that reports of every release have it.
    pub fn kind(&self) -> MetricKind {
        match (&self.picture, &self.bound, self.frames) {
            (Some(picture), ..) if picture.checksum.is_some() => MetricKind::Checksums,
            (Some(_), ..) => MetricKind::Pictures,
            (None, Some(_), _) => MetricKind::Nodes,
            (None, None, Some(_)) => MetricKind::Scores,
            (None, None, None) => MetricKind::Tensor,
        }
    }

    /// For a series that must be equal, and is known only by a digest. That rejects any decoy.
    pub fn held_exactly(self, constant: Option<f64>) -> Self {
        let has_decoy = self.compared > 0 && constant != Some(0.0);
        let evidence = Some(if has_decoy { Decoys::Rejected } else { Decoys::NoDecoy });
        Self { evidence, constant: constant.map(Number), ..self }
    }

    /// Why it proves nothing, if it is blind: the size of its values, and a limit that would do.
    pub fn blindness(&self) -> Option<String> {
        self.evidence?.blindness(&self.limit)
    }

    /// Orders metrics by how much they deserve a look.
    pub fn severity(&self, other: &Self) -> std::cmp::Ordering {
        (self.status.cmp(&other.status))
            .then(self.share.0.total_cmp(&other.share.0))
            .then(self.max_abs.0.total_cmp(&other.max_abs.0))
    }
}
