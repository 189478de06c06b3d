//! What judging a series found.

use super::{Decoys, Limit, MaskLevels, Profile, RowFindings};

/// One pair of values and how far apart they are.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Deviation {
    /// Its place in the series.
    pub index: u64,
    /// The reference's value.
    pub a: f64,
    /// The candidate's value.
    pub b: f64,
    /// `|b - a|`; infinite if either is not finite, or only one is a mask.
    pub abs: f64,
    /// The distance in ULP.
    pub ulp: f64,
    /// The share of the limit that it uses; above 1 fails.
    pub share: f64,
}

/// What judging a series found.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Judgement {
    /// Pairs of values that were compared.
    pub compared: u64,
    /// Pairs whose bits differ.
    pub differing: u64,
    /// Pairs past the limit, unless `outliers` allows them.
    pub failing: u64,
    /// The largest absolute deviation.
    pub max_abs: f64,
    /// The largest distance in ULP.
    pub max_ulp: f64,
    /// The pair that uses most of the limit, if any differ.
    pub worst: Option<Deviation>,
    /// If that one is unmatched, the worst of the pairs that are not.
    #[doc(hidden)]
    pub worst_measured: Option<Deviation>,
    /// The normalised mean squared error, if the limit has `nmse` or `rel_l1`.
    pub nmse: Option<f64>,
    /// The relative L1 error, likewise.
    pub rel_l1: Option<f64>,
    /// The worst row's KL divergence, if the limit has `kl`.
    pub kl: Option<f64>,
    /// The share of rows whose top k agree, if the limit has `top_k`.
    pub top_k_agreement: Option<f64>,
    /// The least cosine similarity of any row, if the limit has `cosine`.
    pub cosine: Option<f64>,
    /// The largest deviation as a share of its row's RMS, if the limit has `rms`.
    pub rms: Option<f64>,
    /// The share of values past the limit on each value, if the limit has `outliers`.
    pub outliers: Option<f64>,
    /// Masks, infinities and allowed NaN that match in place. They are in no norm.
    pub masked: u64,
    /// Pairs that no limit passes: NaN, or a mask or an infinity that the other side lacks.
    pub unmatched: u64,
    /// The largest share used of any part of the limit; above 1 fails.
    pub share: f64,
    /// The largest `|b - a| / |a|`.
    #[doc(hidden)]
    pub max_rel: f64,
    #[doc(hidden)]
    pub decoys: Decoys,
    /// The reference's value, if it has only one.
    #[doc(hidden)]
    pub constant: Option<f64>,
    /// Beside `nmse`.
    #[doc(hidden)]
    pub reference_rms: Option<f64>,
    #[doc(hidden)]
    pub rows: RowFindings,
    #[doc(hidden)]
    pub mask_levels: Option<MaskLevels>,
    #[doc(hidden)]
    pub profile: Option<Profile>,
}

impl Judgement {
    /// Whether anything was compared, and all of it is within a limit that could have failed.
    pub fn passed(&self) -> bool {
        self.compared > 0 && self.share <= 1.0 && !self.decoys.is_blind()
    }

    /// Why `limit` does not apply to a series of this kind or shape, if so. Unlike a blind series,
    /// such a one may differ by any amount, so no other series can make up for it.
    #[doc(hidden)]
    pub fn misfit(&self, limit: &Limit) -> Option<String> {
        if limit.psnr.is_some() && self.differing > 0 {
            return Some("its values differ, and a limit of `psnr` judges only pictures".into());
        }
        let longest = self.rows.longest;
        let sees = limit.bounds_values()
            || limit.nmse.or(limit.rel_l1).is_some()
            || (limit.kl.or(limit.cosine).is_some() && longest > 1)
            || limit.top_k.is_some_and(|k| longest > k.into());
        (limit.bounds_rows() && !sees && self.max_abs > 0.0 && self.share <= 1.0).then(|| {
            format!(
                "its values differ, and `{limit}` cannot tell rows of length {longest} apart; \
                 give it a limit on each value, such as `atol`"
            )
        })
    }
}
