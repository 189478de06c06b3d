//! Judges one series against its reference, a value or a slice at a time.

mod batch;
mod sums;
#[cfg(test)]
mod tests;

use self::batch::{BATCH, Columns, Float};
use self::sums::Sums;
use super::limit::share;
use super::{Fp8, Limit, Profile, UlpWidth, ulp_distance};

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
    /// `|b - a|`; infinite if either is not finite.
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
    /// Pairs past the limit.
    pub failing: u64,
    /// The largest absolute deviation.
    pub max_abs: f64,
    /// The largest distance in ULP.
    pub max_ulp: f64,
    /// The pair that uses most of the limit, if any differ.
    pub worst: Option<Deviation>,
    /// The normalised mean squared error, if the limit has a whole-series part.
    pub nmse: Option<f64>,
    /// The relative L1 error, likewise.
    pub rel_l1: Option<f64>,
    /// The largest share used of any part of the limit; above 1 fails.
    pub share: f64,
    /// The largest `|b - a| / |a|`.
    pub(crate) max_rel: f64,
    pub(crate) reference_is_zero: bool,
    pub(crate) profile: Option<Profile>,
}

impl Judgement {
    /// Whether anything was compared, and all of it is within the limit.
    pub fn passed(&self) -> bool {
        self.compared > 0 && self.share <= 1.0
    }
}

pub struct Tally {
    limit: Limit,
    width: UlpWidth,
    shape: Vec<u64>,
    decimals: Option<u32>,
    fp8: Option<Fp8>,
    sums: Option<Sums>,
    skipped: u64,
    found: Judgement,
}

impl Tally {
    /// `own_width` is what ULP count in unless the limit says otherwise.
    pub fn new(limit: &Limit, own_width: UlpWidth, shape: &[u64]) -> Self {
        Self {
            limit: *limit,
            width: limit.ulp_width.unwrap_or(own_width),
            shape: shape.to_vec(),
            decimals: None,
            fp8: None,
            skipped: 0,
            sums: limit.bounds_series().then(Sums::default),
            found: Judgement { reference_is_zero: true, ..Judgement::default() },
        }
    }

    /// Judges values as they read when printed to this many decimals.
    pub fn at_decimals(self, decimals: Option<u32>) -> Self {
        Self { decimals, ..self }
    }

    /// Counts ULP in an FP8, unless the limit names a width.
    pub fn in_steps_of(self, fp8: Option<Fp8>) -> Self {
        Self { fp8: fp8.filter(|_| self.limit.ulp_width.is_none()), ..self }
    }

    pub fn add(&mut self, a: f64, b: f64) {
        let (a, b) = (self.as_printed(a), self.as_printed(b));
        if a.is_nan() && b.is_nan() && self.limit.allow_nan {
            self.count(a, b, 0.0, false);
        } else if !a.is_finite() || !b.is_finite() {
            let agree = a == b;
            self.count(a, b, 0.0, a.to_bits() != b.to_bits());
            if !agree {
                self.note(a, b, f64::INFINITY, f64::INFINITY, f64::INFINITY);
            }
        } else if a.to_bits() == b.to_bits() {
            self.count(a, b, 0.0, false);
        } else {
            // 0.000051 - 0.000001 is a little over 0.00005 in binary.
            let abs = self.as_printed((b - a).abs());
            let ulp =
                self.fp8.map_or_else(|| ulp_distance(a, b, self.width), |fp8| fp8.distance(a, b));
            self.differs(a, b, abs, ulp);
        }
    }

    /// Integers are compared whole, since f64 cannot tell large ones apart. A step is one ULP.
    pub fn add_integers(&mut self, a: i128, b: i128) {
        let abs = a.abs_diff(b) as f64;
        if a == b {
            self.count(a as f64, b as f64, 0.0, false)
        } else {
            self.differs(a as f64, b as f64, abs, abs)
        }
    }

    pub fn add_floats<T: Float>(&mut self, a: &[T], b: &[T]) {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2") {
            // SAFETY: this processor has the instructions that the function is compiled for.
            return unsafe { self.add_batches_with_avx2(a, b) };
        }
        self.add_batches(a, b);
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2")]
    fn add_batches_with_avx2<T: Float>(&mut self, a: &[T], b: &[T]) {
        self.add_batches(a, b);
    }

    #[inline(always)]
    fn add_batches<T: Float>(&mut self, a: &[T], b: &[T]) {
        let mut room = Columns::new();
        for (a, b) in a.chunks(BATCH).zip(b.chunks(BATCH)) {
            if self.decimals.is_some() || self.fp8.is_some() || !self.add_batch(a, b, &mut room) {
                a.iter().zip(b).for_each(|(&a, &b)| self.add(a.into(), b.into()));
            }
        }
    }

    /// Passes over a place in the series that holds nothing to compare.
    pub fn skip(&mut self) {
        self.skipped += 1;
    }

    pub fn finish(self) -> Judgement {
        let mut found = self.found;
        found.share = found.worst.map_or(0.0, |worst| worst.share);
        if let Some(sums) = self.sums {
            found.nmse = Some(sums.nmse());
            found.rel_l1 = Some(sums.rel_l1());
        }
        let series = [found.nmse.zip(self.limit.nmse), found.rel_l1.zip(self.limit.rel_l1)];
        for (used, allowed) in series.into_iter().flatten() {
            found.share = found.share.max(share(used, allowed));
        }
        found
    }

    fn as_printed(&self, value: f64) -> f64 {
        let Some(decimals) = self.decimals else { return value };
        let scale = 10f64.powi(decimals as i32);
        let nearest = (value * scale).round() / scale;
        // Formatting decides ties as the engine's printf did; most values need none.
        let printed = match nearest == value {
            true => value,
            false => format!("{value:.*}", decimals as usize).parse().unwrap_or(value),
        };
        // Adding zero makes -0.000000 the same as 0.000000.
        printed + 0.0
    }

    fn differs(&mut self, a: f64, b: f64, abs: f64, ulp: f64) {
        self.count(a, b, abs, true);
        self.note(a, b, abs, ulp, self.limit.share_used(a, abs, ulp));
    }

    fn count(&mut self, a: f64, b: f64, abs: f64, differs: bool) {
        self.found.compared += 1;
        self.found.differing += u64::from(differs);
        self.found.reference_is_zero &= a == 0.0;
        // One infinity in the sums would excuse every error.
        if let Some(sums) = self.sums.as_mut().filter(|_| a.is_finite()) {
            sums.add(a, b, abs);
        }
    }

    /// Records the pair that was just counted as a deviation.
    fn note(&mut self, a: f64, b: f64, abs: f64, ulp: f64, used: f64) {
        let found = &mut self.found;
        let index = found.compared + self.skipped - 1;
        found.failing += u64::from(used > 1.0);
        found.max_abs = found.max_abs.max(abs);
        found.max_ulp = found.max_ulp.max(ulp);
        found.max_rel = found.max_rel.max(share(abs, a.abs()));
        if found.worst.is_none_or(|worst| (used, abs) > (worst.share, worst.abs)) {
            found.worst = Some(Deviation { index, a, b, abs, ulp, share: used });
        }
        found.profile.get_or_insert_with(|| Profile::new(&self.shape)).note(index, abs, ulp);
    }
}
