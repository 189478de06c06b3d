//! Finds masks of an engine's own choosing, such as a score plus -1e4.
//!
//! No value is such a mask by itself. A side has them if its lowest values lie at one round number,
//! no further from it than a score is from zero, and all its other values are far smaller.

use super::{Masks, VAST};

/// No mask is above this.
pub(crate) const SHALLOWEST: f64 = -900.0;
/// A masked score is within this share of its mask, and every other value within as much of zero.
const NEAR: f64 = 0.05;
/// A masked score may be this many times the largest that is not masked.
const SCORES: f64 = 4.0;

/// The values that stand for one side's mask.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Level {
    /// The mask, and its double where two were added up; or else the mask twice.
    masks: [f64; 2],
    /// Nothing is nearer than 0, so the default holds no value.
    reach: f64,
}

impl Level {
    #[inline(always)]
    pub(super) fn holds(self, value: f64) -> bool {
        ((value - self.masks[0]).abs() < self.reach) | ((value - self.masks[1]).abs() < self.reach)
    }
}

/// The reference's, and the candidate's.
pub type MaskLevels = [Level; 2];

/// A pass over both sides, which sorts the values near each side's lowest from the rest.
pub struct MaskSearch {
    sides: [Option<Census>; 2],
    known: Masks,
}

impl MaskSearch {
    /// `lowest` is of the values that are not `known` masks. `None` if neither could be one.
    pub(crate) fn new(lowest: [f64; 2], known: Masks) -> Option<Self> {
        Some(Self { sides: lowest.map(Census::below), known }).filter(Self::is_open)
    }

    /// False once it is certain that there are none.
    pub fn is_open(&self) -> bool {
        self.sides.iter().any(Option::is_some)
    }

    pub fn add<T: Copy + Into<f64>>(&mut self, side: usize, values: &[T]) {
        if let Some(census) = &mut self.sides[side] {
            let values = values.iter().map(|&value| value.into());
            values
                .filter(|&it| it.is_finite() && !self.known.is_fixed(it))
                .for_each(|it| census.add(it));
        }
        self.sides[side].take_if(|census| census.largest_other > NEAR * -census.masks[0]);
    }

    pub fn finish(self) -> Option<MaskLevels> {
        let levels = self.sides.map(|side| side?.level());
        levels.iter().any(Option::is_some).then(|| levels.map(Option::unwrap_or_default))
    }
}

#[derive(Default)]
struct Census {
    masks: [f64; 2],
    counts: [u64; 2],
    /// The furthest that a value is from its mask, and the same less its type's rounding.
    furthest: f64,
    unexplained: f64,
    others: u64,
    largest_other: f64,
}

impl Census {
    fn below(lowest: f64) -> Option<Self> {
        let mask = Some(lowest).filter(|&it| it < SHALLOWEST).map(|it| -round_number(-it))?;
        // A causal mask and one for padding add up.
        let single = if is_power_of_ten(-mask / 2.0) { mask / 2.0 } else { mask };
        ((lowest / mask - 1.0).abs() < NEAR)
            .then(|| Self { masks: [single, mask], ..Self::default() })
    }

    #[inline]
    fn add(&mut self, value: f64) {
        let Some(at) = self.masks.iter().position(|mask| (value - mask).abs() < NEAR * -mask)
        else {
            self.others += 1;
            self.largest_other = self.largest_other.max(value.abs());
            return;
        };
        let (apart, size) = ((value - self.masks[at]).abs(), -self.masks[at]);
        // A file's type need not be the one that the sum was rounded to. The value's last bit shows it.
        let last_bit = f64::from_bits(value.to_bits() & (value.to_bits() - 1)) - value;
        let rounding = last_bit.abs().clamp(size * f64::from(f32::EPSILON), size / 128.0);
        self.counts[at] += 1;
        self.furthest = self.furthest.max(apart);
        self.unexplained = self.unexplained.max(apart - rounding);
    }

    fn level(self) -> Option<Level> {
        let masks = if self.counts[0] == 0 { [self.masks[1]; 2] } else { self.masks };
        let (size, count) = (-masks[0], self.counts[0] + self.counts[1]);
        let share = count as f64 / (count + self.others) as f64;
        // Huge activations are few. So are banned tokens, which need the mark of a usual mask.
        let are_many = (count >= 4 && share >= 0.2) || (count >= 16 && share >= 1.0 / 32.0);
        let is_usual = (size >= 1e4 && is_power_of_ten(size)) || size == F16_MOST || -size <= VAST;
        let is_alone = self.counts.iter().all(|&count| count < 2);
        let are_few = is_usual
            && (!is_alone || (size >= 1e9 && is_power_of_ten(size)))
            && self.unexplained <= size / 200.0;
        let scores = SCORES * self.largest_other;
        let least_reach = if are_many { size / 50.0 } else { scores.min(size / 200.0) };
        let reach = self.furthest.max(least_reach).next_up();
        (self.others > 0 && self.unexplained <= scores && (are_many || are_few))
            .then_some(Level { masks, reach })
    }
}

const F16_MOST: f64 = 65504.0;

/// The nearest number that an engine would choose: one digit and zeros, or a type's limit.
fn round_number(size: f64) -> f64 {
    let one_digit: f64 = format!("{size:.0e}").parse().unwrap_or(size);
    if -size <= VAST && (size / one_digit - 1.0).abs() > 1.0 / 128.0 {
        return size;
    }
    let of_a_type = match size.log2().round().max(15.0) {
        16.0 => F16_MOST,
        bits => bits.exp2(),
    };
    if (of_a_type - size).abs() < (one_digit - size).abs() { of_a_type } else { one_digit }
}

fn is_power_of_ten(size: f64) -> bool {
    (size.log10() - size.log10().round()).abs() < 1e-9
}
