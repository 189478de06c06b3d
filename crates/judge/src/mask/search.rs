//! Finds masks of an engine's own choosing, such as a score plus -1e4.
//!
//! No value is such a mask by itself. A side has them if its lowest values lie together, no further
//! apart than scores are, and all its other values are far smaller. Only a whole series shows that,
//! so one that has them is judged twice.

use super::{F16_LEAST, Masks, VAST};
use crate::{Judgement, Tally};

/// No mask is above this.
pub(crate) const SHALLOWEST: f64 = -900.0;
/// A masked score is within this share of its mask, and every other value within as much of zero.
const NEAR: f64 = 0.05;
/// The same, where the masks are so few that they could be huge activations.
const VERY_NEAR: f64 = 0.005;
/// A masked score may be this many times the largest that is not masked.
const SCORES: f64 = 4.0;

/// The values that stand for one side's masks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Level {
    /// The mask, and its double where two were added up; or else the mask twice.
    masks: [f64; 2],
    reach: f64,
    /// Where a second, deeper mask begins.
    floor: f64,
}

impl Level {
    const NONE: Self = Self { masks: [0.0; 2], reach: 0.0, floor: f64::NEG_INFINITY };

    #[inline(always)]
    pub(super) fn holds(self, value: f64) -> bool {
        let [single, double] = self.masks.map(|mask| (value - mask).abs() < self.reach);
        single | double | (value < self.floor)
    }
}

/// The reference's, and the candidate's.
pub type MaskLevels = [Level; 2];

/// Judges a tensor. `tally` makes a pass with these masks, and `show` shows it to a search.
pub fn judge_around_masks<E>(
    tally: impl Fn(Option<MaskLevels>) -> Result<Tally, E>,
    show: impl Fn(&mut MaskSearch) -> Result<(), E>,
) -> Result<Judgement, E> {
    let first = tally(None)?;
    let (mut search, first) = (first.mask_search(), first.finish());
    let mut levels = [Level::NONE; 2];
    // The deepest mask, and then one that it dwarfs, as a mask for padding may a causal one.
    for _ in 0..2 {
        if search.is_open() {
            show(&mut search)?;
            search.settle(&mut levels, first.share <= 1.0);
        }
    }
    Ok(if levels == [Level::NONE; 2] { first } else { tally(Some(levels))?.finish() })
}

/// A pass over both sides, which sorts the values near each side's lowest from the rest.
pub struct MaskSearch {
    sides: [Option<Census>; 2],
    known: Masks,
}

impl MaskSearch {
    /// `lowest` is of the values that are not `known` masks.
    pub(crate) fn new(lowest: [f64; 2], known: Masks) -> Self {
        Self { sides: lowest.map(|lowest| Census::around(lowest, f64::NEG_INFINITY)), known }
    }

    /// False once it is certain that there are none.
    pub fn is_open(&self) -> bool {
        self.sides.iter().any(Option::is_some)
    }

    pub fn add<T: Copy + Into<f64>>(&mut self, side: usize, values: &[T]) {
        if let Some(census) = &mut self.sides[side] {
            let values = values.iter().map(|&value| value.into());
            let unknown = values.filter(|&it| it.is_finite() && !self.known.is_fixed(it));
            unknown.for_each(|value| census.add(value));
        }
        self.sides[side].take_if(|census| census.largest_other() > NEAR * -census.masks[0]);
    }

    fn settle(&mut self, levels: &mut MaskLevels, passes: bool) {
        for (side, (open, level)) in self.sides.iter_mut().zip(levels).enumerate() {
            let Some(census) = open.take() else { continue };
            let Some((found, likeness)) = census.level() else { continue };
            // What may as well be activations must pass both as such and as masks. In the candidate,
            // many of them will do in the place of the reference's masks.
            let may_be = if side == 0 { passes } else { likeness == Likeness::Many };
            if likeness == Likeness::Sure || may_be {
                *level = found;
                *open = Census::around(census.others[0], (1.0 - NEAR) * found.masks[0]);
            }
        }
    }
}

/// How surely values that lie together are masks.
#[derive(Clone, Copy, PartialEq)]
enum Likeness {
    Sure,
    /// Many, but at no round number.
    Many,
    /// Few, at a round number that is no usual mask.
    Round,
}

#[derive(Default)]
struct Census {
    masks: [f64; 2],
    /// Values below this are masks already.
    floor: f64,
    counts: [u64; 2],
    /// The range of their distances from the mask, and the largest that rounding does not explain.
    offsets: [f64; 2],
    unexplained: f64,
    /// How many other values there are, and their range with zero in it.
    other_count: u64,
    others: [f64; 2],
}

impl Census {
    fn around(lowest: f64, floor: f64) -> Option<Self> {
        let round = Some(lowest).filter(|&it| it < SHALLOWEST).map(|it| -round_number(-it))?;
        let near = if lowest <= VAST { VERY_NEAR } else { NEAR };
        let mask = if (lowest / round - 1.0).abs() < near { round } else { lowest };
        // A causal mask and one for padding add up.
        let single = if is_power_of_ten(-mask / 2.0) { mask / 2.0 } else { mask };
        let offsets = [f64::INFINITY, f64::NEG_INFINITY];
        Some(Self { masks: [single, mask], floor, offsets, ..Self::default() })
    }

    fn largest_other(&self) -> f64 {
        self.others[1].max(-self.others[0])
    }

    #[inline]
    fn add(&mut self, value: f64) {
        if value < self.floor {
            return;
        }
        let Some(at) = self.masks.iter().position(|mask| (value - mask).abs() < NEAR * -mask)
        else {
            self.other_count += 1;
            self.others = [self.others[0].min(value), self.others[1].max(value)];
            return;
        };
        let (offset, size) = (value - self.masks[at], -self.masks[at]);
        // The sum may have been rounded to a narrower type than the file's. Its last bit shows that.
        let last_bit = f64::from_bits(value.to_bits() & (value.to_bits() - 1)) - value;
        let rounding = last_bit.abs().clamp(size * f64::from(f32::EPSILON), size / 128.0);
        self.counts[at] += 1;
        self.offsets = [self.offsets[0].min(offset), self.offsets[1].max(offset)];
        self.unexplained = self.unexplained.max(offset.abs() - rounding);
    }

    fn level(&self) -> Option<(Level, Likeness)> {
        let masks = if self.counts[0] == 0 { [self.masks[1]; 2] } else { self.masks };
        let (size, count) = (-masks[0], self.counts[0] + self.counts[1]);
        let share = count as f64 / (count + self.other_count) as f64;
        let are_many = (count >= 4 && share >= 0.2) || (count >= 16 && share >= 1.0 / 32.0);
        let are_several = self.counts.iter().any(|&count| count > 1);
        let (scores, [low, high]) = (SCORES * self.largest_other(), self.offsets);
        let slack = if are_many { scores } else { scores.min(VERY_NEAR * size) };
        let is_round = (size == round_number(size) || -size <= VAST) && self.unexplained <= slack;
        let is_usual =
            (size >= 1e4 && is_power_of_ten(size)) || -size == F16_LEAST || -size <= VAST;
        let is_unmistakable = size >= 1e9 && is_power_of_ten(size);
        let likeness = match is_round {
            _ if self.other_count == 0 => return None,
            true if are_many || (is_usual && are_several) || is_unmistakable => Likeness::Sure,
            true if are_several => Likeness::Round,
            false if are_many && high - low <= scores => Likeness::Many,
            _ => return None,
        };
        let least_reach = if are_many { size / 50.0 } else { slack };
        let reach = high.max(-low).max(least_reach).next_up();
        Some((Level { masks, reach, floor: self.floor }, likeness))
    }
}

/// The nearest number that an engine would choose: one digit and zeros, or a type's limit.
fn round_number(size: f64) -> f64 {
    let one_digit: f64 = format!("{size:.0e}").parse().unwrap_or(size);
    let of_a_type = match size.log2().round().max(15.0) {
        16.0 => -F16_LEAST,
        bits => bits.exp2(),
    };
    if (of_a_type - size).abs() < (one_digit - size).abs() { of_a_type } else { one_digit }
}

fn is_power_of_ten(size: f64) -> bool {
    (size.log10() - size.log10().round()).abs() < 1e-9
}
