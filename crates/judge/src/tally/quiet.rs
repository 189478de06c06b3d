//! Most batches of a large tensor that passes set no record. For f32 and the 16-bit types, passes in
//! narrow lanes show that, and the batch then only adds to the counts and the profile.

use super::batch::{BATCH, map_largest};
use super::{Deviation, Masks, Tally};
use crate::{Limit, Profile};

#[repr(C, align(64))]
pub struct Room {
    abs: [f32; BATCH],
    doubts: [u8; BATCH],
    /// The count of failing pairs at the last batch.
    failing: u64,
}

impl Room {
    pub fn new() -> Self {
        Self { abs: [0.0; BATCH], doubts: [0; BATCH], failing: 0 }
    }
}

/// How many steps of their own type lie between the pairs of a batch.
pub struct Distances<'a, T> {
    each: &'a [T],
    most: u32,
    /// The bits of the greatest magnitude, which sort as the floats do, with NaN last.
    pub largest: T,
    /// Likewise of the reference's least.
    least: u32,
    differing: u32,
}

/// The bits of a float.
pub trait Bits: Copy + Ord + Into<u32> {
    fn distances<'a>(a: &[Self], b: &[Self], room: &'a mut [Self]) -> Distances<'a, Self>;
    fn count_above(steps: &[Self], bound: u32) -> u64;
}

macro_rules! bits {
    ($bits:ty, $signed:ty) => {
        impl Bits for $bits {
            #[inline(always)]
            fn distances<'a>(a: &[Self], b: &[Self], room: &'a mut [Self]) -> Distances<'a, Self> {
                let (each, mut most, mut largest) = (&mut room[..a.len()], 0, 0);
                let (mut least, mut differing): (_, Self) = (Self::MAX, 0);
                for ((steps, &a), &b) in each.iter_mut().zip(a).zip(b) {
                    let size = |bits: Self| bits & (Self::MAX >> 1);
                    let rank = |bits: Self| match bits as $signed {
                        negative @ ..0 => <$signed>::MIN.wrapping_sub(negative),
                        positive => positive,
                    };
                    *steps = rank(a).abs_diff(rank(b));
                    (most, largest) = (most.max(*steps), largest.max(size(a)).max(size(b)));
                    least = least.min(size(a));
                    differing = differing.wrapping_add(Self::from(a != b));
                }
                Distances {
                    each,
                    most: most.into(),
                    largest,
                    least: least.into(),
                    differing: differing.into(),
                }
            }

            #[inline(always)]
            fn count_above(steps: &[Self], bound: u32) -> u64 {
                let is_above = |&steps: &Self| Self::from(steps > bound as Self);
                steps.iter().map(is_above).fold(0, Self::wrapping_add).into()
            }
        }
    };
}

bits!(u16, i16);
bits!(u32, i32);

/// What the steps of a batch are.
#[derive(Clone, Copy)]
pub struct Scale {
    /// So many of them make a binade of their type.
    pub per_binade: u32,
    /// Two to this power make one ULP of the limit's width.
    pub shift: u32,
}

/// Low enough that no rounding of f32 below can lift a product or a sum past the true one.
#[inline(always)]
fn just_under(bound: f64) -> f32 {
    ((bound * (1.0 - 1e-6)) as f32).next_down().max(0.0)
}

/// While no pair of 16-bit floats is more steps apart than this, relative errors are fractions so
/// simple that two of them are equal, or else differ by over 3e-6 of their size.
const FEW_STEPS: f64 = 32.0;

impl Tally {
    /// Whether a batch may well be quiet. After one that failed, a look would likely be wasted.
    #[inline(always)]
    pub(super) fn may_be_quiet(&self, room: &mut Room) -> bool {
        let found = &self.found;
        let is_failing = std::mem::replace(&mut room.failing, found.failing) < found.failing;
        !is_failing && self.sums.is_none() && self.rows.is_none()
    }

    /// Adds a batch of 16-bit floats by its steps alone, if those bound all that is measured.
    /// `step` is the size of one at the largest value.
    #[inline(always)]
    pub(super) fn add_if_steps_suffice(
        &mut self,
        (steps, largest): (&Distances<'_, u16>, f32),
        step: f64,
        scale: Scale,
    ) -> bool {
        let (found, count) = (&mut self.found, steps.each.len() as u64);
        let (Some(worst), Some(profile)) = (found.worst, &mut found.profile) else { return false };
        let most_ulp = f64::from(steps.most);
        // A normal value is at least a binade's worth of its steps, and a subnormal one its bits.
        let (abs, rel) = (most_ulp * step, most_ulp / f64::from(steps.least.min(scale.per_binade)));
        let share = self.limit.share_used(0.0, abs, most_ulp);
        let is_quiet = (!self.decoys.is_open && Masks::is_small(largest))
            && (steps.most < scale.per_binade && abs <= found.max_abs && rel <= found.max_rel)
            && (share <= 1.0 && (share, abs) <= (worst.share, worst.abs))
            && abs <= least_mapped(profile, found.compared + self.skipped, count).into();
        if is_quiet {
            count_steps(&mut profile.ulp_histogram, steps, scale.shift);
            found.max_ulp = found.max_ulp.max(most_ulp);
            found.differing += u64::from(steps.differing);
            found.compared += count;
        }
        is_quiet
    }

    /// Adds the batch if it is certain that every pair is plain and passes, and none sets a record.
    #[inline(always)]
    pub(super) fn add_if_quiet<T: Bits>(
        &mut self,
        [a, b]: [&[f32]; 2],
        (steps, largest): (&Distances<'_, T>, f32),
        scale: Scale,
        room: &mut Room,
    ) -> bool {
        let is_quiet = self.masks.is_plain(largest)
            && (steps.differing == 0 || self.note_if_no_record([a, b], steps, scale, room));
        if is_quiet {
            self.found.compared += a.len() as u64;
            self.decoys.add_all(a, b, &self.limit, &self.steps);
            if !Masks::is_small(largest) {
                self.note_lowest([a, b]);
            }
        }
        is_quiet
    }

    #[inline(always)]
    fn note_if_no_record<T: Bits>(
        &mut self,
        [a, b]: [&[f32]; 2],
        steps: &Distances<'_, T>,
        scale: Scale,
        room: &mut Room,
    ) -> bool {
        let (limit, found) = (&self.limit, &mut self.found);
        let (Some(worst), Some(profile)) = (found.worst, &mut found.profile) else { return false };
        let per_ulp = f64::from(1u32 << scale.shift);
        let most_ulp = f64::from(steps.most) / per_ulp;
        let sees_ties = size_of::<T>() == 2 && found.max_ulp.max(most_ulp) <= FEW_STEPS;
        let per_record = (if sees_ties { 1.0 - 1e-6 } else { 1.0 + 1e-6 }) / found.max_rel;
        let per_record = (per_record as f32).max(f32::MIN_POSITIVE);

        let abs = &mut room.abs[..a.len()];
        let (mut most_abs, mut rivals) = (0, 0u32);
        for ((abs, &a), &b) in abs.iter_mut().zip(a).zip(b) {
            // Rounded once, this is also what a difference of doubles rounds to.
            *abs = (b - a).abs();
            most_abs = most_abs.max(abs.to_bits());
            rivals += u32::from((*abs * per_record >= a.abs()) & (*abs > 0.0));
        }
        // Floats within a factor of two have an exact difference.
        let (most_abs, is_exact) = (f32::from_bits(most_abs), steps.most < scale.per_binade);
        let bound = f64::from(if is_exact { most_abs } else { most_abs.next_up() });
        if bound > found.max_abs || (rivals > 0 && found.max_rel.is_finite()) {
            return false;
        }
        let share = limit.share_used(0.0, bound, most_ulp);
        let is_no_worse = |share, abs| share <= 1.0 && (share, abs) <= (worst.share, worst.abs);
        if !is_no_worse(share, bound) {
            let doubts = &mut room.doubts[..a.len()];
            mark_doubts(limit, worst, [a, abs], steps, (per_ulp, is_exact), doubts);
            let is_cleared = |at: usize| {
                let (a, b, ulp) = (f64::from(a[at]), f64::from(b[at]), steps.each[at].into());
                let abs = (b - a).abs();
                a.to_bits() == b.to_bits()
                    || is_no_worse(limit.share_used(a, abs, f64::from(ulp) / per_ulp), abs)
            };
            if !marked(&room.doubts, a.len()).all(is_cleared) {
                return false;
            }
        }
        count_steps(&mut profile.ulp_histogram, steps, scale.shift);
        let first = found.compared + self.skipped;
        if most_abs > least_mapped(profile, first, a.len() as u64) {
            map_largest(profile, first, abs, false);
        }
        found.max_ulp = found.max_ulp.max(most_ulp);
        found.differing += u64::from(steps.differing);
        true
    }
}

/// The places of the few marks among the first `count`.
#[inline(always)]
fn marked(marks: &[u8; BATCH], count: usize) -> impl Iterator<Item = usize> {
    let groups = marks.as_chunks::<16>().0.iter().enumerate().filter(|(_, it)| **it != [0; 16]);
    let places = groups.flat_map(|(group, _)| 16 * group..16 * (group + 1));
    places.filter(move |&at| at < count && marks[at] > 0)
}

/// Marks each pair that may fail, or be worse than `worst`.
#[inline(always)]
fn mark_doubts<T: Bits>(
    limit: &Limit,
    worst: Deviation,
    [reference, abs]: [&[f32]; 2],
    steps: &Distances<'_, T>,
    (per_ulp, is_exact): (f64, bool),
    doubts: &mut [u8],
) {
    let part = worst.share.min(1.0);
    let (atol, rtol) = limit.closeness().unwrap_or_default();
    let allowed = |limit: Option<f64>| just_under(part * limit.unwrap_or(0.0));
    let (abs_limit, rel_limit) = (allowed(limit.abs), allowed(limit.rel));
    let (atol, rtol) = (allowed(Some(atol)), allowed(Some(rtol)));
    let steps_limit = allowed(limit.ulp.map(|ulp| ulp * per_ulp)).ceil() as u32;
    // Of two that use the same share of a limit in ULP, the one that is further off is the worse.
    let may_tie = is_exact && limit.ulp.is_some_and(|most| worst.ulp / most <= part);
    let tied_steps = if may_tie { (worst.ulp * per_ulp) as u32 } else { 0 };
    let tied_abs = Some(worst.abs as f32).filter(|&abs| f64::from(abs) <= worst.abs);
    let tied_abs = if may_tie { tied_abs.unwrap_or(0.0) } else { -1.0 };
    for (((&a, &abs), &steps), doubt) in reference.iter().zip(abs).zip(steps.each).zip(doubts) {
        let (size, steps) = (a.abs(), steps.into());
        let larger = |a: f32, b: f32| if a > b { a } else { b };
        let bound = larger(larger(abs_limit, rel_limit * size), atol + rtol * size);
        let is_tied = (steps <= tied_steps) & (abs <= tied_abs);
        *doubt = u8::from(!((abs < bound) | (steps < steps_limit) | is_tied));
    }
}

/// A pass for each bin in use is quicker than an increment for each value.
#[inline(always)]
fn count_steps<T: Bits>(histogram: &mut [u64], steps: &Distances<'_, T>, shift: u32) {
    let (mut left, last) = (u64::from(steps.differing), histogram.len() - 1);
    for (bin, count) in histogram.iter_mut().enumerate() {
        let bound = 1u64 << (bin as u32 + shift);
        if bin == last || bound >= steps.most.into() {
            *count += left;
            return;
        }
        let above = T::count_above(steps.each, bound as u32);
        (*count, left) = (*count + left - above, above);
    }
}

/// The least that the map holds in any bin of `count` values from `first` on, or else 0.
#[inline(always)]
fn least_mapped(profile: &Profile, first: u64, count: u64) -> f32 {
    let (across, last) = (profile.bins_across, first + count - 1);
    let [from, to] = [first, last].map(|index| profile.bin_of(index));
    let is_one_row = first % profile.columns + count <= profile.columns;
    let bins =
        if is_one_row { from..to + 1 } else { from - from % across..to - to % across + across };
    let least = |bins: &[f32]| bins.iter().fold(u32::MAX, |least, it| least.min(it.to_bits()));
    profile.worst_abs.get(bins).map_or(0.0, |bins| f32::from_bits(least(bins)))
}
