//! Judges many pairs at once, in loops that the compiler turns into vector code. The
//! result is that of [`Tally::add`] on each pair, to the bit.

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::quiet::{self, Bits, Scale};
use super::{Deviation, Masks, Profile, Tally, UlpWidth, differ_in_kind};
use crate::ulp::finite_distance;

/// Small enough for all of a batch's columns to stay in the first-level cache.
pub const BATCH: usize = 512;

/// Room for what is measured of each pair.
#[repr(C, align(64))]
pub struct Columns {
    reference: [f64; BATCH],
    abs: [f64; BATCH],
    ulp: [f64; BATCH],
    used: [f64; BATCH],
    steps: [u32; BATCH],
    /// The histogram's bin, or `SAME`.
    bin: [u8; BATCH],
    /// Both sides with zeros for the pairs that are not measured, in either type.
    blanked: Vec<[f64; BATCH]>,
    is_out: [bool; BATCH],
    pub(super) quiet: quiet::Room,
}

const SAME: u8 = u8::MAX;

impl Columns {
    pub fn new() -> Self {
        let zeros = [0.0; BATCH];
        let (bin, blanked) = ([SAME; BATCH], vec![zeros; 2]);
        Self {
            reference: zeros,
            abs: zeros,
            ulp: zeros,
            used: zeros,
            bin,
            blanked,
            is_out: [false; BATCH],
            steps: [0; BATCH],
            quiet: quiet::Room::new(),
        }
    }
}

/// f32 or f64.
pub trait Float: Pod + Into<f64> {
    fn same_bits(self, other: Self) -> bool;
    fn narrowed(self) -> f32;
    /// The largest of values that are neither negative nor NaN.
    fn largest(values: &[Self]) -> f32;
    /// The least and the greatest of finite values.
    fn range(values: &[Self]) -> [f64; 2];

    #[inline(always)]
    fn distances(a: &[Self], b: &[Self], width: UlpWidth, out: &mut [f64]) {
        any_distances(a, b, width, out);
    }
}

/// Turns the bits of a float into an integer that sorts as it does, and back.
macro_rules! range_by_bits {
    ($float:ty, $integer:ty) => {
        #[inline(always)]
        fn range(values: &[Self]) -> [f64; 2] {
            let key = |bits: $integer| bits ^ ((bits >> (<$integer>::BITS - 1)) & <$integer>::MAX);
            let (mut least, mut greatest) = (<$integer>::MAX, <$integer>::MIN);
            for &bits in cast_slice::<$float, $integer>(values) {
                (least, greatest) = (least.min(key(bits)), greatest.max(key(bits)));
            }
            [least, greatest].map(|end| bytemuck::cast::<$integer, $float>(key(end)).into())
        }
    };
}

impl Float for f64 {
    range_by_bits!(f64, i64);

    #[inline(always)]
    fn largest(values: &[Self]) -> f32 {
        largest(values) as f32
    }

    #[inline(always)]
    fn same_bits(self, other: Self) -> bool {
        self.to_bits() == other.to_bits()
    }

    #[inline(always)]
    fn narrowed(self) -> f32 {
        self as f32
    }
}

impl Float for f32 {
    range_by_bits!(f32, i32);

    #[inline(always)]
    fn largest(values: &[Self]) -> f32 {
        f32::from_bits(values.iter().fold(0, |most, value| most.max(value.to_bits())))
    }

    #[inline(always)]
    fn same_bits(self, other: Self) -> bool {
        self.to_bits() == other.to_bits()
    }

    #[inline(always)]
    fn narrowed(self) -> f32 {
        self
    }

    #[inline(always)]
    fn distances(a: &[Self], b: &[Self], width: UlpWidth, out: &mut [f64]) {
        // A bf16 is an f32 with fewer digits, so its steps are a fixed number of f32's.
        let scale = width.steps_per_binade() / UlpWidth::F32.steps_per_binade();
        match width {
            UlpWidth::F32 | UlpWidth::Bf16 => {
                let rank = |bits: i32| f64::from(if bits < 0 { i32::MIN - bits } else { bits });
                for ((out, &a), &b) in out.iter_mut().zip(cast_slice(a)).zip(cast_slice(b)) {
                    *out = (rank(a) - rank(b)).abs() * scale;
                }
            }
            UlpWidth::F16 => f16_distances(a, b, scale, out),
            UlpWidth::F64 => any_distances(a, b, width, out),
        }
    }
}

/// `finite_distance` in lanes of 32 bits. `scale` is an f32's step in steps of f16.
#[inline(always)]
fn f16_distances(a: &[f32], b: &[f32], scale: f64, out: &mut [f64]) {
    let normal = UlpWidth::F16.least_normal();
    let (edge, per_unit) =
        ((normal as f32).to_bits() as i32, UlpWidth::F16.steps_per_binade() / normal);
    // The part of a value below the least normal number, and its rank above that.
    let parts = |bits: i32| {
        let (size, sign) = (bits & i32::MAX, bits >> 31);
        let even = f32::from_bits((size.min(edge) | (bits & i32::MIN)) as u32);
        (f64::from(even), f64::from(((size - edge).max(0) ^ sign).wrapping_sub(sign)))
    };
    for ((out, &a), &b) in out.iter_mut().zip(cast_slice(a)).zip(cast_slice(b)) {
        let (a, b) = (parts(a), parts(b));
        *out = (a.0 - b.0).abs() * per_unit + (a.1 - b.1).abs() * scale;
    }
}

#[inline(always)]
fn any_distances<T: Float>(a: &[T], b: &[T], width: UlpWidth, out: &mut [f64]) {
    let (normal, steps) = (width.least_normal(), width.steps_per_binade());
    for ((out, &a), &b) in out.iter_mut().zip(a).zip(b) {
        *out = finite_distance(a.into(), b.into(), normal, steps);
    }
}

impl Tally {
    #[inline(always)]
    pub(super) fn add_batch<T: Float>(&mut self, a: &[T], b: &[T], room: &mut Columns) {
        let is_f32 = size_of::<T>() == size_of::<f32>();
        // A bf16 is an f32 with sixteen digits fewer.
        let shift = [(UlpWidth::F32, 0), (UlpWidth::Bf16, 16)];
        if let Some((_, shift)) = shift.into_iter().find(|it| is_f32 && it.0 == self.steps.width)
            && self.may_be_quiet(&mut room.quiet)
        {
            let steps = u32::distances(cast_slice(a), cast_slice(b), &mut room.steps);
            let (sides, largest) = ([a, b].map(cast_slice), f32::from_bits(steps.largest));
            let scale = Scale { per_binade: UlpWidth::F32.steps_per_binade() as u32, shift };
            if self.add_if_quiet(sides, (&steps, largest), scale, &mut room.quiet) {
                return;
            }
        }
        let (first, masks) = (self.found.compared + self.skipped, self.masks);
        let plain = all_are([a, b], Masks::is_small) || {
            self.note_lowest([a, b]);
            all_are([a, b], |value| masks.is_plain(value))
        };
        if let Some(rows) = &mut self.rows {
            for (index, (&a, &b)) in (first..).zip(a.iter().zip(b)) {
                let (a, b) = (a.into(), b.into());
                let standing = (!plain).then(|| masks.standing(a, b));
                if standing.is_none_or(|it| !it.is_set_aside && !it.is_broken) {
                    rows.add(index, a, b);
                }
            }
        }
        let mut blanked = std::mem::take(&mut room.blanked);
        let (of_a, of_b) = blanked.split_at_mut(1);
        let [of_a, of_b] = [of_a, of_b].map(|side| &mut cast_slice_mut(side)[..a.len()]);
        let (a, b) = match plain {
            true => {
                self.decoys.add_all(a, b, &self.limit, &self.steps);
                (a, b)
            }
            false => {
                self.blank_out([a, b], [&mut *of_a, &mut *of_b], room);
                (&*of_a, &*of_b)
            }
        };
        self.add_measured(a, b, room);
        if !plain && self.decoys.is_open {
            let kept = close_gaps([&mut *of_a, &mut *of_b], &room.is_out);
            self.decoys.add_all(&of_a[..kept], &of_b[..kept], &self.limit, &self.steps);
        }
        room.blanked = blanked;
    }

    /// Accounts for the pairs that are not measured, and copies the rest with zeros in their place.
    #[inline(always)]
    fn blank_out<T: Float>(&mut self, [a, b]: [&[T]; 2], out: [&mut [T]; 2], room: &mut Columns) {
        let ([out_a, out_b], masks, abs) = (out, self.masks, &mut room.abs[..a.len()]);
        let (mut masked, mut broken, mut differing) = (0u64, 0u64, 0u64);
        let outs = out_a.iter_mut().zip(out_b).zip(&mut *abs).zip(&mut room.is_out);
        for ((((out_a, out_b), abs), out), (&a, &b)) in outs.zip(a.iter().zip(b)) {
            let standing = masks.standing(a.into(), b.into());
            let is_out = standing.is_set_aside | standing.is_broken;
            *out = is_out;
            *out_a = if is_out { T::zeroed() } else { a };
            *out_b = if is_out { T::zeroed() } else { b };
            *abs = if standing.is_broken { f64::INFINITY } else { 0.0 };
            masked += u64::from(standing.is_set_aside);
            broken += u64::from(standing.is_broken);
            differing += u64::from(is_out & differ_in_kind(a.into(), b.into()));
        }
        if self.first_set_aside.is_none() {
            let mut outs = a.iter().zip(room.is_out);
            self.first_set_aside = outs.find_map(|(&a, is_out)| is_out.then(|| a.into()));
        }
        let (first, found) = (self.found.compared + self.skipped, &mut self.found);
        found.masked += masked;
        found.differing += differing;
        if broken == 0 {
            return;
        }
        let at = abs.iter().position(|&abs| abs > 0.0).unwrap_or(0);
        let places = self.note_unmatched(first + at as u64, [a[at].into(), b[at].into()], broken);
        map_largest(places, first, abs, false);
    }

    #[inline(always)]
    fn add_measured<T: Float>(&mut self, a: &[T], b: &[T], room: &mut Columns) {
        let differing: u32 = a.iter().zip(b).map(|(&a, &b)| u32::from(!a.same_bits(b))).sum();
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
            T::distances(a, b, self.steps.width, &mut room.ulp);
            let max_abs = largest(&room.abs[..a.len()]);
            self.found.max_abs = self.found.max_abs.max(max_abs);
            self.found.max_ulp = self.found.max_ulp.max(largest(&room.ulp[..a.len()]));
            self.note_relative(a.len(), room);
            let failing = self.found.failing;
            if !self.is_unremarkable(a, b, room) {
                self.note_shares(a, b, max_abs, room);
            }
            self.note_profile(a, b, room, self.found.failing > failing);
        }
        self.found.compared += a.len() as u64;
        self.found.differing += u64::from(differing);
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
        let (atol, rtol) = self.limit.closeness().unwrap_or_default();
        let measures = room.reference.iter().zip(&room.abs).zip(&room.ulp);
        let mut within = 0;
        for (((&reference, &apart), &steps), (&a, &b)) in measures.zip(a.iter().zip(b)) {
            within += usize::from(
                (apart < part * abs)
                    | (apart < part * (rel * reference))
                    | (apart < part * (atol + rtol * reference))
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
        if let Some((atol, rtol)) = limit.closeness() {
            lower(used, abs.iter().zip(&room.reference).map(|(&abs, &a)| (abs, atol + rtol * a)));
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
    fn note_profile<T: Float>(&mut self, a: &[T], b: &[T], room: &mut Columns, fails: bool) {
        let profile = self.found.profile.get_or_insert_with(|| Profile::new(&self.shape));
        let (bins, last_bin) = (&mut room.bin[..a.len()], profile.ulp_histogram.len() as i32 - 1);
        for (((bin, &ulp), &a), &b) in bins.iter_mut().zip(&room.ulp).zip(a).zip(b) {
            // The exponent of the next double down gives the logarithm, rounded up.
            let log2 = (((ulp.to_bits() as i64 - 1) >> 32) as i32 >> 20) - 1022;
            *bin = if a.same_bits(b) { SAME } else { log2.max(0).min(last_bin) as u8 };
        }
        count_bins(&mut profile.ulp_histogram, bins);
        let first = self.found.compared + self.skipped;
        map_largest(profile, first, &room.abs[..a.len()], false);
        if fails {
            let used = &mut room.used[..a.len()];
            used.iter_mut().for_each(|used| *used = Profile::failing_share(*used));
            map_largest(profile, first, used, true);
        }
    }
}

#[inline(always)]
fn all_are<T: Float>([a, b]: [&[T]; 2], test: impl Fn(f32) -> bool) -> bool {
    a.iter().zip(b).fold(true, |all, (a, b)| all & test(a.narrowed()) & test(b.narrowed()))
}

/// Moves the pairs that are measured to the front, and counts them.
#[inline(always)]
fn close_gaps<T: Float>([a, b]: [&mut [T]; 2], is_out: &[bool]) -> usize {
    let mut kept = 0;
    for (at, &is_out) in is_out[..a.len()].iter().enumerate() {
        if !is_out {
            (a[kept], b[kept]) = (a[at], b[at]);
            kept += 1;
        }
    }
    kept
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

/// Enters `abs`, which starts at element `first`, into a grid, a bin's run of columns at a time.
#[inline(always)]
pub fn map_largest<T: Float>(profile: &mut Profile, first: u64, mut abs: &[T], are_shares: bool) {
    let (rows, columns, across) = (profile.rows, profile.columns, profile.bins_across as u64);
    let down = profile.worst_abs.len() as u64 / across;
    if are_shares {
        profile.worst_share.resize(profile.worst_abs.len(), 0.0);
    }
    let grid = if are_shares { &mut profile.worst_share } else { &mut profile.worst_abs };
    let (mut row, mut column) = (first / columns, first % columns);
    while !abs.is_empty() && row < rows {
        let band = &mut grid[(row * down / rows * across) as usize..];
        let mut bin = column * across / columns;
        while !abs.is_empty() && bin < across {
            let end = ((bin + 1) * columns).div_ceil(across);
            let (run, rest) = abs.split_at(abs.len().min((end - column) as usize));
            let worst = &mut band[bin as usize];
            *worst = worst.max(T::largest(run).min(f32::MAX));
            (abs, column, bin) = (rest, end, bin + 1);
        }
        (row, column) = (row + 1, 0);
    }
}
