use std::array;
use std::ops::{Add, Mul};

use super::window::{REACH, Stabilisers, TAPS, Weighted, moment_terms, weight_inside};
use crate::backend::{Level, vectorized};
use crate::video::frame::Plane;

const SPAN: usize = TAPS.len();

/// A number that holds a window's moments exactly.
trait Lane: Copy + Default + From<u32> + Add<Output = Self> + Mul<Output = Self> {
    fn whole(self) -> u64;
}

impl Lane for u32 {
    #[inline(always)]
    fn whole(self) -> u64 {
        self.into()
    }
}

impl Lane for f64 {
    /// Moments are below 2^48, so adding 2^52 leaves them in the low bits.
    #[inline(always)]
    fn whole(self) -> u64 {
        const SHIFTER: f64 = (1_u64 << 52) as f64;
        (self + SHIFTER).to_bits() ^ SHIFTER.to_bits()
    }
}

#[derive(Default)]
pub struct Scratch {
    narrow: Rows<u32>,
    wide: Rows<f64>,
}

impl Scratch {
    pub fn total_loss(
        &mut self,
        level: Level,
        planes: (&Plane, &Plane),
        depth: u32,
        stabilisers: &Stabilisers,
    ) -> i128 {
        match depth {
            8 => self.narrow.total_loss(level, planes, stabilisers),
            _ => self.wide.total_loss(level, planes, stabilisers),
        }
    }
}

/// For each of the four moments: a row of terms, the last rows filtered across, and their sum.
#[derive(Default)]
struct Rows<T> {
    terms: [Vec<T>; 4],
    across: [Plane<T>; 4],
    moments: [Vec<T>; 4],
}

impl<T: Lane> Rows<T> {
    fn total_loss(
        &mut self,
        level: Level,
        (reference, distorted): (&Plane, &Plane),
        stabilisers: &Stabilisers,
    ) -> i128 {
        let (width, height) = (reference.width, reference.height);
        self.clear(width);
        let mut total = 0;
        for newest in 0..height + REACH {
            let samples = (newest < height).then(|| (reference.row(newest), distorted.row(newest)));
            self.push(level, samples, newest % SPAN);
            let Some(y) = newest.checked_sub(REACH) else { continue };
            for (across, moments) in self.across.iter().zip(&mut self.moments) {
                let rows = array::from_fn(|tap| across.row((newest + 1 + tap) % SPAN));
                vectorized!(level, filter(rows, moments));
            }
            total += i128::from(self.row_loss(level, weight_inside(y, height), stabilisers));
        }
        total
    }

    /// Zeros stand for whatever is outside the frame.
    fn clear(&mut self, width: usize) {
        for moment in 0..4 {
            self.terms[moment].resize(width + 2 * REACH, T::default());
            self.moments[moment].resize(width, T::default());
            self.across[moment].resize(width, SPAN);
            self.across[moment].samples.fill(T::default());
        }
    }

    fn push(&mut self, level: Level, samples: Option<(&[u16], &[u16])>, slot: usize) {
        let Some((reference, distorted)) = samples else {
            return self.across.iter_mut().for_each(|rows| rows.row_mut(slot).fill(T::default()));
        };
        let inside = self.terms.each_mut().map(|terms| &mut terms[REACH..]);
        vectorized!(level, write_terms(reference, distorted, inside));
        for (terms, across) in self.terms.iter().zip(&mut self.across) {
            vectorized!(level, filter(array::from_fn(|tap| &terms[tap..]), across.row_mut(slot)));
        }
    }

    /// Between the margins every window weighs the same.
    fn row_loss(&self, level: Level, row_weight: u32, stabilisers: &Stabilisers) -> i64 {
        let width = self.moments[0].len();
        let left = REACH.min(width);
        let right = width.saturating_sub(REACH).max(left);
        let weighted = |x| stabilisers.weighted(row_weight * weight_inside(x, width));
        let margins = (0..left).chain(right..width);
        let margins =
            margins.map(|x| weighted(x).loss(self.moments.each_ref().map(|m| m[x].whole())));
        let (middle, weighted) =
            (self.moments.each_ref().map(|m| &m[left..right]), weighted(width / 2));
        margins.sum::<i64>() + vectorized!(level, sum_losses(middle, weighted))
    }
}

#[inline(always)]
fn write_terms<T: Lane>(reference: &[u16], distorted: &[u16], [x, y, product, gap]: [&mut [T]; 4]) {
    let outputs = x.iter_mut().zip(y).zip(product).zip(gap);
    for ((((x, y), product), gap), (&a, &b)) in outputs.zip(reference.iter().zip(distorted)) {
        let terms = moment_terms(a, b);
        (*x, *y, *product, *gap) =
            (terms[0].into(), terms[1].into(), terms[2].into(), terms[3].into());
    }
}

#[inline(always)]
fn filter<T: Lane>(mut rows: [&[T]; SPAN], out: &mut [T]) {
    let width = out.len();
    for row in &mut rows {
        *row = &row[..width];
    }
    let weight = |tap: usize| T::from(TAPS[tap].into());
    for x in 0..width {
        let mut sum = rows[REACH][x] * weight(REACH);
        for tap in 0..REACH {
            sum = sum + (rows[tap][x] + rows[SPAN - 1 - tap][x]) * weight(tap);
        }
        out[x] = sum;
    }
}

#[inline(always)]
fn sum_losses<T: Lane>([x, y, product, gap]: [&[T]; 4], weighted: Weighted) -> i64 {
    let mut sum = 0;
    for (((x, y), product), gap) in x.iter().zip(y).zip(product).zip(gap) {
        sum += weighted.loss([x.whole(), y.whole(), product.whole(), gap.whole()]);
    }
    sum
}
