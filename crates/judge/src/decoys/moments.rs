//! The reference's range and spread, and the candidate's distance from it, at any scale.

use crate::tally::Float;

const LANES: usize = 8;
const RUN: usize = 512;

/// The sums are of values times `factor`, a power of two that follows the largest of them.
pub struct Moments {
    pub count: f64,
    pub range: [f64; 2],
    /// The first value. Sums of distances from it keep a small spread around a large mean.
    pivot: f64,
    factor: f64,
    /// With `d = a - pivot` and `e = b - a`, the sums of `d`, `e`, `d * d`, `e * e` and `d * e`.
    sums: [f64; 5],
    /// For a run of `d` and `e`.
    room: Box<[[f64; RUN]; 2]>,
}

impl Default for Moments {
    fn default() -> Self {
        let (range, factor) = ([f64::INFINITY, f64::NEG_INFINITY], f64::MIN_POSITIVE.recip());
        Self {
            count: 0.0,
            range,
            pivot: 0.0,
            factor,
            sums: [0.0; 5],
            room: Box::new([[0.0; RUN]; 2]),
        }
    }
}

impl Moments {
    /// Takes finite values, at least one, and returns the range of `a`.
    #[inline(always)]
    pub fn add<T: Float>(&mut self, a: &[T], b: &[T]) -> [f64; 2] {
        let own @ [least, greatest] = T::range(a);
        if self.count == 0.0 {
            self.pivot = a[0].into();
        }
        self.count += a.len() as f64;
        self.range = [self.range[0].min(least), self.range[1].max(greatest)];
        if self.largest() * self.factor >= 4.0 {
            self.make_room();
        }
        let (factor, pivot) = (self.factor, self.pivot * self.factor);
        for (a, b) in a.chunks(RUN).zip(b.chunks(RUN)) {
            let [d, e] = &mut *self.room;
            for (((d, e), &a), &b) in d.iter_mut().zip(&mut *e).zip(a).zip(b) {
                (*d, *e) = (a.into() * factor - pivot, b.into() * factor - a.into() * factor);
            }
            // Zeros fill the last group of lanes.
            let end = a.len().next_multiple_of(LANES);
            d[a.len()..end].fill(0.0);
            e[a.len()..end].fill(0.0);
            let (d, e) = (&d[..end], &e[..end]);
            let (first, product) = (|x, _| x, |x, y| x * y);
            self.sums[0] += sum(d, d, first);
            self.sums[1] += sum(e, e, first);
            self.sums[2] += sum(d, d, product);
            self.sums[3] += sum(e, e, product);
            self.sums[4] += sum(d, e, product);
        }
        own
    }

    #[cold]
    fn make_room(&mut self) {
        let factor = libm::scalbn(1.0, -libm::ilogb(self.largest()).min(1022));
        let shrink = factor / std::mem::replace(&mut self.factor, factor);
        self.sums.iter_mut().for_each(|sum| *sum *= shrink);
        self.sums[2..].iter_mut().for_each(|sum| *sum *= shrink);
    }

    pub fn largest(&self) -> f64 {
        self.range[0].abs().max(self.range[1].abs())
    }

    /// The squared distances from the reference of zeros, and of a random order.
    pub fn squares_of_decoys(&self) -> [f64; 2] {
        let ([d, _, dd, ..], count) = (self.sums, self.count);
        let (mean, spread) = (self.pivot * self.factor + d / count, (dd - d * d / count).max(0.0));
        [spread + count * mean * mean, 2.0 * spread * count / (count - 1.0).max(1.0)]
    }

    pub fn squares_of_candidate(&self) -> f64 {
        self.sums[3]
    }

    /// The RMS that one of those sums of squares stands for.
    pub fn rms(&self, squares: f64) -> f64 {
        (squares / self.count).sqrt() / self.factor
    }

    /// Whether the candidate has the reference's mean and variance, and yet is far from it.
    pub fn candidate_is_out_of_order(&self) -> bool {
        let [_, e, _, ee, de] = self.sums;
        ee > 0.1 * self.squares_of_decoys()[1]
            && e.abs() < 1e-3 * (self.count * ee).sqrt()
            && (2.0 * de + ee).abs() < 1e-3 * ee
    }
}

/// In lanes, since the compiler may not reorder a sum of floats to make vector code of it.
#[inline(always)]
fn sum(x: &[f64], y: &[f64], term: impl Fn(f64, f64) -> f64) -> f64 {
    let mut lanes = [0.0; LANES];
    for (x, y) in x.as_chunks::<LANES>().0.iter().zip(y.as_chunks::<LANES>().0) {
        for (lane, (&x, &y)) in lanes.iter_mut().zip(x.iter().zip(y)) {
            *lane += term(x, y);
        }
    }
    lanes.iter().sum()
}
