//! Judges one series against its reference, a value or a slice at a time.

mod batch;
mod quiet;
mod sums;
#[cfg(test)]
mod tests;

use self::batch::{BATCH, Columns, Float};
use self::sums::Sums;
use super::limit::{share, shortfall};
use super::rows::{RowFindings, RowSize, Rows};
use super::{Fp8, Limit, Masks, Profile, UlpWidth, ulp_distance};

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
    pub max_rel: f64,
    pub reference_is_zero: bool,
    /// Beside `nmse`.
    pub reference_rms: Option<f64>,
    pub rows: RowFindings,
    pub profile: Option<Profile>,
}

impl Judgement {
    /// Whether anything was compared, and all of it is within the limit.
    pub fn passed(&self) -> bool {
        self.compared > 0 && self.share <= 1.0
    }

    /// Why `limit` cannot judge these values, if so.
    pub fn blind_spot(&self, limit: &Limit) -> Option<String> {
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

pub struct Tally {
    /// `abs` takes in what `rms` allows in the row at hand.
    limit: Limit,
    stated_abs: Option<f64>,
    masks: Masks,
    rows: Option<Rows>,
    room: Option<Box<Columns>>,
    width: UlpWidth,
    shape: Vec<u64>,
    decimals: Option<u32>,
    fp8: Option<Fp8>,
    maps_each_share: bool,
    sums: Option<Sums>,
    skipped: u64,
    found: Judgement,
}

impl Tally {
    /// `own_width` is what ULP count in unless the limit says otherwise.
    pub fn new(limit: &Limit, own_width: UlpWidth, shape: &[u64]) -> Self {
        // Pooled scores follow the frames, past the end of the shape.
        let row_length = if let [_, .., last] = shape { *last } else { u64::MAX };
        let tally = Self {
            limit: *limit,
            stated_abs: limit.abs,
            masks: Masks::new(limit, false),
            rows: None,
            room: None,
            width: limit.ulp_width.unwrap_or(own_width),
            shape: shape.to_vec(),
            decimals: None,
            fp8: None,
            maps_each_share: false,
            skipped: 0,
            sums: limit.nmse.or(limit.rel_l1).map(|_| Sums::default()),
            found: Judgement { reference_is_zero: true, ..Judgement::default() },
        };
        tally.in_rows(row_length, [own_width; 2])
    }

    /// Takes rows of this length, from sides of these types.
    pub fn in_rows(self, length: u64, types: [UlpWidth; 2]) -> Self {
        let [a, b] = types;
        let coarsest = if a.steps_per_binade() < b.steps_per_binade() { a } else { b };
        let has_rows = self.limit.bounds_rows() || self.limit.rms.is_some();
        let rows = has_rows.then(|| Rows::new(&self.limit, length, coarsest));
        Self { rows, masks: Masks::new(&self.limit, types.contains(&UlpWidth::F16)), ..self }
    }

    /// Adds some of a row of the reference to its size.
    pub fn size_up(&self, size: &mut RowSize, values: impl IntoIterator<Item = f64>) {
        values.into_iter().filter(|&value| self.masks.counts(value)).for_each(|a| size.add(a));
    }

    /// Under `rms`, this must come before each row's values.
    pub fn begin_row(&mut self, size: &RowSize) {
        let allowed = self.limit.rms.map(|rms| rms * size.rms());
        self.limit.abs = allowed.into_iter().chain(self.stated_abs).reduce(f64::max);
    }

    /// Under `rms`, begins a row that is all at hand.
    pub fn begin_row_of(&mut self, reference: impl IntoIterator<Item = f64>) {
        if self.limit.rms.is_some() {
            let mut size = RowSize::default();
            self.size_up(&mut size, reference);
            self.begin_row(&size);
        }
    }

    /// How many values so far were compared, differ, and are past the limit.
    pub fn counts(&self) -> [u64; 3] {
        [self.found.compared, self.found.differing, self.found.failing]
    }

    /// Judges values as they read when printed to this many decimals.
    pub fn at_decimals(self, decimals: Option<u32>) -> Self {
        Self { decimals, ..self }
    }

    /// Has [`Self::add`] enter shares that pass into the profile too.
    pub fn mapping_each_share(self) -> Self {
        Self { maps_each_share: true, ..self }
    }

    /// Counts ULP in an FP8, unless the limit names a width.
    pub fn in_steps_of(self, fp8: Option<Fp8>) -> Self {
        Self { fp8: fp8.filter(|_| self.limit.ulp_width.is_none()), ..self }
    }

    pub fn add(&mut self, a: f64, b: f64) {
        let (a, b) = (self.as_printed(a), self.as_printed(b));
        let standing = self.masks.standing(a, b);
        if standing.is_set_aside || standing.is_broken {
            let found = &mut self.found;
            found.compared += 1;
            found.differing += u64::from(differ_in_kind(a, b));
            found.reference_is_zero &= a == 0.0;
            found.masked += u64::from(standing.is_set_aside);
            if standing.is_broken {
                // The first of these is the worst of all.
                found.worst.take_if(|_| found.unmatched == 0);
                found.unmatched += 1;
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
        if is_x86_feature_detected!("avx512bw") && is_x86_feature_detected!("avx512vl") {
            // SAFETY: this processor has the instructions that the function is compiled for.
            return unsafe { self.add_batches_with_avx512(a, b) };
        }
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

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx512bw,avx512vl")]
    fn add_batches_with_avx512<T: Float>(&mut self, a: &[T], b: &[T]) {
        self.add_batches(a, b);
    }

    #[inline(always)]
    fn add_batches<T: Float>(&mut self, a: &[T], b: &[T]) {
        if self.decimals.is_some() || self.fp8.is_some() {
            return a.iter().zip(b).for_each(|(&a, &b)| self.add(a.into(), b.into()));
        }
        let mut room = self.room.take().unwrap_or_else(|| Box::new(Columns::new()));
        for (a, b) in a.chunks(BATCH).zip(b.chunks(BATCH)) {
            self.add_batch(a, b, &mut room);
        }
        self.room = Some(room);
    }

    /// Passes over a place in the series that holds nothing to compare.
    pub fn skip(&mut self) {
        self.skipped += 1;
    }

    pub fn finish(self) -> Judgement {
        let (mut found, limit) = (self.found, self.limit);
        let measured = (found.compared - found.masked - found.unmatched).max(1) as f64;
        found.share = found.worst.map_or(0.0, |worst| worst.share);
        if let Some(allowed) = limit.outliers {
            let outliers = (found.failing - found.unmatched) as f64 / measured;
            found.outliers = Some(outliers);
            if found.unmatched == 0 && found.failing > 0 {
                found.share = share(outliers, allowed);
                found.failing *= u64::from(found.share > 1.0);
            }
        }
        if let Some(sums) = self.sums {
            found.nmse = Some(sums.nmse());
            found.rel_l1 = Some(sums.rel_l1());
            found.reference_rms = Some(sums.reference_rms(measured));
        }
        found.rows = self.rows.map(Rows::finish).unwrap_or_default();
        let RowFindings { rows, kl, cosine, rms, disagreeing, .. } = found.rows;
        [found.kl, found.cosine, found.rms] = [kl, cosine, rms].map(|worst| Some(worst?.value));
        found.top_k_agreement =
            limit.top_k.filter(|_| rows > 0).map(|_| (rows - disagreeing) as f64 / rows as f64);
        let most =
            [found.nmse.zip(limit.nmse), found.rel_l1.zip(limit.rel_l1), found.kl.zip(limit.kl)];
        let least = [
            found.cosine.zip(limit.cosine),
            found.top_k_agreement.map(|agreement| (agreement, limit.least_agreement())),
        ];
        let most = most.into_iter().flatten().map(|(used, allowed)| share(used, allowed));
        let least = least.into_iter().flatten().map(|(found, least)| shortfall(found, least));
        found.share = most.chain(least).fold(found.share, f64::max);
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
        if let Some(rows) = &mut self.rows {
            rows.add(self.found.compared + self.skipped, a, b);
        }
        self.found.compared += 1;
        self.found.differing += u64::from(differs);
        self.found.reference_is_zero &= a == 0.0;
        if let Some(sums) = &mut self.sums {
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
        let profile = found.profile.get_or_insert_with(|| Profile::new(&self.shape));
        profile.note(index, abs, ulp);
        if used > 1.0 || self.maps_each_share {
            profile.note_share(index, used);
        }
    }
}

/// For pairs that are not measured. One NaN is as good as another.
#[inline(always)]
fn differ_in_kind(a: f64, b: f64) -> bool {
    (a != b) & !(a.is_nan() & b.is_nan())
}
