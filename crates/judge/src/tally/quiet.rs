//! Most batches of a large tensor that passes set no record. For f32, one pass in 32-bit lanes
//! shows that, and then they only add to the counts and the profile.

use super::batch::{BATCH, SAME, count_bins, map_largest};
use super::{Masks, Tally, UlpWidth};

pub struct Room {
    abs: [f32; BATCH],
    bin: [u8; BATCH],
    /// The count of failing pairs at the last batch.
    failing: u64,
}

impl Room {
    pub fn new() -> Self {
        Self { abs: [0.0; BATCH], bin: [SAME; BATCH], failing: 0 }
    }
}

/// Low enough that no rounding of f32 below can lift a product or a sum past the true one.
#[inline(always)]
fn just_under(bound: f64) -> f32 {
    ((bound * (1.0 - 1e-6)) as f32).next_down().max(0.0)
}

impl Tally {
    /// Adds the batch if it is certain that every pair is plain and passes, and none sets a record.
    #[inline(always)]
    pub(super) fn add_if_quiet(&mut self, a: &[f32], b: &[f32], room: &mut Room) -> bool {
        let (limit, found) = (&self.limit, &mut self.found);
        // After a batch that failed, the pass would likely be wasted.
        let is_failing = std::mem::replace(&mut room.failing, found.failing) < found.failing;
        let needs_more = self.sums.is_some() || self.rows.is_some();
        let (Some(worst), Some(profile)) = (found.worst, &mut found.profile) else { return false };
        if is_failing || needs_more || self.steps.width != UlpWidth::F32 {
            return false;
        }
        let part = worst.share.min(1.0);
        let (atol, rtol) = limit.closeness().unwrap_or_default();
        let allowed = |limit: Option<f64>| just_under(part * limit.unwrap_or(0.0));
        let (abs_limit, rel_limit) = (allowed(limit.abs), allowed(limit.rel));
        let (atol, rtol) = (allowed(Some(atol)), allowed(Some(rtol)));
        let steps_limit = allowed(limit.ulp).ceil() as u32;
        let abs_record = just_under(found.max_abs);
        let rel_record = just_under(found.max_rel);
        let last_bin = profile.ulp_histogram.len() as i32 - 1;

        let (abs, bins) = (&mut room.abs[..a.len()], &mut room.bin[..a.len()]);
        let (mut quiet, mut differing) = (0, 0);
        // The bits of floats with no sign sort as the floats do, with NaN last.
        let (mut most_size, mut most_abs, mut most_steps) = (0, 0, 0);
        for (((abs, bin), &a), &b) in abs.iter_mut().zip(&mut *bins).zip(a).zip(b) {
            let rank = |value: f32| {
                let (size, sign) = (value.abs().to_bits() as i32, value.to_bits() as i32 >> 31);
                (size ^ sign).wrapping_sub(sign)
            };
            // Rounded once, this is also what a difference of doubles rounds to.
            let (apart, size) = ((b - a).abs(), a.abs());
            let (steps, is_same) = (rank(a).abs_diff(rank(b)), a.to_bits() == b.to_bits());
            let larger = |a: f32, b: f32| if a > b { a } else { b };
            let bound = larger(larger(abs_limit, rel_limit * size), atol + rtol * size);
            let passes = (apart < bound) | (steps < steps_limit);
            quiet += u32::from(is_same | (passes & (apart < rel_record * size)));
            most_size = most_size.max(size.to_bits()).max(b.abs().to_bits());
            most_abs = most_abs.max(apart.to_bits());
            most_steps = most_steps.max(steps);
            differing += u32::from(!is_same);
            // The exponent of one step less gives the logarithm, rounded up.
            let below = (steps.clamp(1, (1 << 24) + 1) - 1) as i32 as f32;
            let log2 = ((below.to_bits() >> 23) as i32 - 126).max(0).min(last_bin);
            (*abs, *bin) = (apart, if is_same { SAME } else { log2 as u8 });
        }
        let is_plain = self.masks.is_plain(f32::from_bits(most_size));
        if quiet as usize != a.len() || !is_plain || f32::from_bits(most_abs) >= abs_record {
            return false;
        }
        count_bins(&mut profile.ulp_histogram, bins);
        map_largest(profile, found.compared + self.skipped, abs, false);
        found.max_ulp = found.max_ulp.max(most_steps.into());
        found.compared += a.len() as u64;
        found.differing += u64::from(differing);
        if !Masks::is_small(f32::from_bits(most_size)) {
            self.note_lowest([a, b]);
        }
        true
    }
}
