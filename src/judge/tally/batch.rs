//! Judges many finite pairs at once, in loops that the compiler turns into vector code. The
//! result is that of [`Tally::add`] on each pair, to the bit.

use bytemuck::{Pod, cast_slice};

use super::{Deviation, Profile, Tally, UlpWidth, ulp_distance};

/// Small enough for all of a batch's columns to stay in the first-level cache.
pub const BATCH: usize = 512;

/// Room for what is measured of each pair.
pub struct Columns {
    reference: [f64; BATCH],
    abs: [f64; BATCH],
    ulp: [f64; BATCH],
    used: [f64; BATCH],
    /// The histogram's bin, or `SAME`.
    bin: [u8; BATCH],
}

const SAME: u8 = u8::MAX;

impl Columns {
    pub fn new() -> Self {
        let zeros = [0.0; BATCH];
        Self { reference: zeros, abs: zeros, ulp: zeros, used: zeros, bin: [SAME; BATCH] }
    }
}

/// f32 or f64.
pub trait Float: Pod + Into<f64> {
    fn same_bits(self, other: Self) -> bool;
    fn is_finite(self) -> bool;

    #[inline(always)]
    fn distances(a: &[Self], b: &[Self], width: UlpWidth, out: &mut [f64]) {
        any_distances(a, b, width, out);
    }
}

impl Float for f64 {
    #[inline(always)]
    fn same_bits(self, other: Self) -> bool {
        self.to_bits() == other.to_bits()
    }

    #[inline(always)]
    fn is_finite(self) -> bool {
        self.is_finite()
    }
}

impl Float for f32 {
    #[inline(always)]
    fn same_bits(self, other: Self) -> bool {
        self.to_bits() == other.to_bits()
    }

    #[inline(always)]
    fn is_finite(self) -> bool {
        self.is_finite()
    }

    #[inline(always)]
    fn distances(a: &[Self], b: &[Self], width: UlpWidth, out: &mut [f64]) {
        if width != UlpWidth::F32 {
            return any_distances(a, b, width, out);
        }
        let rank = |bits: i32| f64::from(if bits < 0 { i32::MIN - bits } else { bits });
        for ((out, &a), &b) in out.iter_mut().zip(cast_slice(a)).zip(cast_slice(b)) {
            *out = (rank(a) - rank(b)).abs();
        }
    }
}

#[inline(always)]
fn any_distances<T: Float>(a: &[T], b: &[T], width: UlpWidth, out: &mut [f64]) {
    for ((out, &a), &b) in out.iter_mut().zip(a).zip(b) {
        *out = ulp_distance(a.into(), b.into(), width);
    }
}

impl Tally {
    /// Returns false, having added nothing, unless every value is finite.
    #[inline(always)]
    pub(super) fn add_batch<T: Float>(&mut self, a: &[T], b: &[T], room: &mut Columns) -> bool {
        let (mut finite, mut differing) = (true, 0u32);
        for (&a, &b) in a.iter().zip(b) {
            finite &= a.is_finite() & b.is_finite();
            differing += u32::from(!a.same_bits(b));
        }
        if !finite {
            return false;
        }
        if differing > 0 || self.sums.is_some() {
            let (reference, abs) = (&mut room.reference[..a.len()], &mut room.abs[..a.len()]);
            for (((reference, abs), &a), &b) in reference.iter_mut().zip(&mut *abs).zip(a).zip(b) {
                (*reference, *abs) = (a.into().abs(), (b.into() - a.into()).abs());
            }
            if let Some(sums) = &mut self.sums {
                for ((&a, &b), &abs) in a.iter().zip(b).zip(&*abs) {
                    sums.add(a.into(), b.into(), abs);
                }
            }
        }
        if differing > 0 {
            T::distances(a, b, self.width, &mut room.ulp);
            let max_abs = largest(&room.abs[..a.len()]);
            self.found.max_abs = self.found.max_abs.max(max_abs);
            self.found.max_ulp = self.found.max_ulp.max(largest(&room.ulp[..a.len()]));
            self.note_relative(a.len(), room);
            if !self.is_unremarkable(a, b, room) {
                self.note_shares(a, b, max_abs, room);
            }
            self.note_profile(a, b, room);
        }
        self.found.compared += a.len() as u64;
        self.found.differing += u64::from(differing);
        self.found.reference_is_zero =
            self.found.reference_is_zero && a.iter().all(|&value| value.into() == 0.0);
        true
    }

    /// Division is the slow step, so a product first shows whether the record can fall at all.
    #[inline(always)]
    fn note_relative(&mut self, len: usize, room: &mut Columns) {
        let record = self.found.max_rel;
        let pairs = || room.abs[..len].iter().zip(&room.reference);
        if pairs().filter(|&(&abs, &a)| (abs > 0.0) & (abs >= record * a)).count() > 0 {
            room.used.iter_mut().zip(pairs()).for_each(|(relative, (abs, a))| *relative = abs / a);
            self.found.max_rel = record.max(largest(&room.used[..len]));
        }
    }

    /// Whether products alone show that every pair passes, and that none is the worst so far.
    #[inline(always)]
    fn is_unremarkable<T: Float>(&self, a: &[T], b: &[T], room: &Columns) -> bool {
        let Some(worst) = self.found.worst else { return false };
        let part = worst.share.min(1.0).next_down();
        let [abs, rel, ulp] =
            [self.limit.abs, self.limit.rel, self.limit.ulp].map(|limit| limit.unwrap_or(0.0));
        let measures = room.reference.iter().zip(&room.abs).zip(&room.ulp);
        let mut within = 0;
        for (((&reference, &apart), &steps), (&a, &b)) in measures.zip(a.iter().zip(b)) {
            within += usize::from(
                (apart < part * abs)
                    | (apart < part * (rel * reference))
                    | (steps < part * ulp)
                    | a.same_bits(b),
            );
        }
        within == a.len()
    }

    #[inline(always)]
    fn note_shares<T: Float>(&mut self, a: &[T], b: &[T], max_abs: f64, room: &mut Columns) {
        let (limit, found) = (&self.limit, &mut self.found);
        let (abs, ulp, used) = (&room.abs, &room.ulp, &mut room.used[..a.len()]);
        let unbounded = !limit.bounds_values() && limit.bounds_series();
        let most = if unbounded { 0.0 } else { f64::INFINITY };
        for ((used, &a), &b) in used.iter_mut().zip(a).zip(b) {
            *used = if a.same_bits(b) { 0.0 } else { most };
        }
        if let Some(allowed) = limit.abs {
            lower(used, abs.iter().map(|&abs| (abs, allowed)));
        }
        if let Some(rel) = limit.rel {
            lower(used, abs.iter().zip(&room.reference).map(|(&abs, &a)| (abs, rel * a)));
        }
        if let Some(allowed) = limit.ulp {
            lower(used, ulp.iter().map(|&ulp| (ulp, allowed)));
        }
        let share = largest(used);
        if share > 1.0 {
            found.failing += used.iter().filter(|&&used| used > 1.0).count() as u64;
        }
        let is_worse = |worst: Option<Deviation>, abs: f64| {
            worst.is_none_or(|worst| (share, abs) > (worst.share, worst.abs))
        };
        if !is_worse(found.worst, max_abs) {
            return;
        }
        for at in (0..a.len()).filter(|&at| used[at] == share && !a[at].same_bits(b[at])) {
            if is_worse(found.worst, abs[at]) {
                let index = found.compared + self.skipped + at as u64;
                let (a, b) = (a[at].into(), b[at].into());
                found.worst = Some(Deviation { index, a, b, abs: abs[at], ulp: ulp[at], share });
            }
        }
    }

    #[inline(always)]
    fn note_profile<T: Float>(&mut self, a: &[T], b: &[T], room: &mut Columns) {
        let profile = self.found.profile.get_or_insert_with(|| Profile::new(&self.shape));
        let (bins, last_bin) = (&mut room.bin[..a.len()], profile.ulp_histogram.len() as i32 - 1);
        for (((bin, &ulp), &a), &b) in bins.iter_mut().zip(&room.ulp).zip(a).zip(b) {
            // The exponent of the next double down gives the logarithm, rounded up.
            let log2 = (((ulp.to_bits() as i64 - 1) >> 32) as i32 >> 20) - 1022;
            *bin = if a.same_bits(b) { SAME } else { log2.max(0).min(last_bin) as u8 };
        }
        count_bins(&mut profile.ulp_histogram, bins);
        map_largest(profile, self.found.compared + self.skipped, &room.abs[..a.len()]);
    }
}

/// Lowers each share to `used / allowed` where that is less. Nothing of nothing is 0.
#[inline(always)]
fn lower(shares: &mut [f64], pairs: impl Iterator<Item = (f64, f64)>) {
    for (share, (used, allowed)) in shares.iter_mut().zip(pairs) {
        let ratio = if used == 0.0 { 0.0 } else { used / allowed };
        *share = if ratio < *share { ratio } else { *share };
    }
}

/// The largest of values that are not negative, passing over NaN.
#[inline(always)]
fn largest(values: &[f64]) -> f64 {
    let larger = |most: f64, value: &f64| if *value > most { *value } else { most };
    let (groups, rest) = values.as_chunks::<8>();
    let mut lanes = [0.0; 8];
    for group in groups {
        for (lane, value) in lanes.iter_mut().zip(group) {
            *lane = larger(*lane, value);
        }
    }
    let most = rest.iter().fold(0.0, larger);
    if groups.is_empty() { most } else { lanes.iter().fold(most, larger) }
}

/// A pass for each bin in use is quicker than an increment for each value.
#[inline(always)]
fn count_bins(histogram: &mut [u64], bins: &[u8]) {
    let lowest = bins.iter().fold(SAME, |lowest, &bin| lowest.min(bin));
    let after_highest = bins.iter().fold(0, |after: u8, &bin| after.max(bin.wrapping_add(1)));
    for wanted in lowest..after_highest {
        let count = bins.iter().map(|&bin| u16::from(bin == wanted)).fold(0, u16::wrapping_add);
        histogram[usize::from(wanted)] += u64::from(count);
    }
}

/// Enters `abs`, which starts at element `first`, into the grid, a bin's run of columns at a time.
#[inline(always)]
fn map_largest(profile: &mut Profile, first: u64, mut abs: &[f64]) {
    let (rows, columns, across) = (profile.rows, profile.columns, profile.bins_across as u64);
    let down = profile.worst_abs.len() as u64 / across;
    let (mut row, mut column) = (first / columns, first % columns);
    while !abs.is_empty() && row < rows {
        let band = &mut profile.worst_abs[(row * down / rows * across) as usize..];
        let mut bin = column * across / columns;
        while !abs.is_empty() && bin < across {
            let end = ((bin + 1) * columns).div_ceil(across);
            let (run, rest) = abs.split_at(abs.len().min((end - column) as usize));
            let worst = &mut band[bin as usize];
            *worst = worst.max((largest(run) as f32).min(f32::MAX));
            (abs, column, bin) = (rest, end, bin + 1);
        }
        (row, column) = (row + 1, 0);
    }
}
