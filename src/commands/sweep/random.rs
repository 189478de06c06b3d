//! Seeded choices, the same on every platform.

use std::ops::RangeInclusive;

use rand_xoshiro::Xoshiro256PlusPlus;
use rand_xoshiro::rand_core::{Rng, SeedableRng};

use crate::files::digest;

pub struct Random(Xoshiro256PlusPlus);

impl Random {
    /// Each input has its own stream, so that it is the same under any budget.
    pub fn for_input(seed: u64, number: usize) -> Self {
        let key = digest::of_bytes([seed, number as u64].map(u64::to_le_bytes).concat());
        Self(Xoshiro256PlusPlus::from_seed(key.into()))
    }

    pub fn seed(&mut self) -> u64 {
        self.0.next_u64()
    }

    pub fn within(&mut self, range: RangeInclusive<usize>) -> usize {
        range.start() + (self.0.next_u64() % (range.end() - range.start() + 1) as u64) as usize
    }

    pub fn one_in(&mut self, count: usize) -> bool {
        self.within(1..=count) == 1
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.within(0..=choices.len() - 1)].clone()
    }

    /// A size that is mostly at, or just beside, a multiple of a vector or a work-group.
    pub fn size(&mut self, range: RangeInclusive<usize>) -> usize {
        let (any, step) = (self.within(range.clone()), self.pick(&[8, 16, 16, 32, 64, 128, 256]));
        let offset = self.pick(&[-8, -8, -4, -2, -1, 0, 0, 0, 0, 1, 2, 4]);
        let edge = any.next_multiple_of(step).saturating_add_signed(offset);
        if self.one_in(5) || !range.contains(&edge) { any } else { edge }
    }
}
