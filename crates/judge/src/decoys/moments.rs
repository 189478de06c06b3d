//! The reference's range and spread, and the candidate's distance from it, at any scale.

use crate::tally::Float;

const LANES: usize = 4;

/// The sums are of values times `factor`, a power of two that follows the largest of them.
pub struct Moments {
    pub count: f64,
    pub range: [f64; 2],
    /// The first value. Sums of distances from it keep a small spread around a large mean.
    pivot: f64,
    factor: f64,
    /// With `d = a - pivot` and `e = b - a`, the sums of `d`, `e`, `d * d`, `e * e` and `d * e`.
    sums: [f64; 5],
}

impl Default for Moments {
    fn default() -> Self {
        let (range, factor) = ([f64::INFINITY, f64::NEG_INFINITY], f64::MIN_POSITIVE.recip());
        Self { count: 0.0, range, pivot: 0.0, factor, sums: [0.0; 5] }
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
        let mut lanes = [[0.0; LANES]; 5];
        let mut add = |lane: usize, a: T, b: T| {
            let (a, b) = (a.into() * factor, b.into() * factor);
            let (d, e) = (a - pivot, b - a);
            lanes[0][lane] += d;
            lanes[1][lane] += e;
            lanes[2][lane] += d * d;
            lanes[3][lane] += e * e;
            lanes[4][lane] += d * e;
        };
        let ((whole_a, rest_a), (whole_b, rest_b)) =
            (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
        for (a, b) in whole_a.iter().zip(whole_b) {
            (0..LANES).for_each(|lane| add(lane, a[lane], b[lane]));
        }
        for (sum, lanes) in self.sums.iter_mut().zip(lanes) {
            *sum += lanes.iter().sum::<f64>();
        }
        for (&a, &b) in rest_a.iter().zip(rest_b) {
            let (d, e) = (a.into() * factor - pivot, b.into() * factor - a.into() * factor);
            self.sums.iter_mut().zip([d, e, d * d, e * e, d * e]).for_each(|(sum, it)| *sum += it);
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
