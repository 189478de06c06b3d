//! The sums behind NMSE and relative L1. Each is kept as a multiple of a power of two that follows
//! its largest term, so that none leaves the range of doubles. Such scaling changes no bits.

use crate::limit::share;

#[derive(Default)]
pub struct Sums {
    error: Norms,
    reference: Norms,
}

impl Sums {
    /// `abs` is the distance from the finite reference `a` to `b`.
    #[inline(always)]
    pub fn add(&mut self, a: f64, b: f64, abs: f64) {
        self.reference.add(a.abs());
        if abs.is_finite() {
            self.error.add(abs);
        } else {
            self.error.add_twice((b / 2.0 - a / 2.0).abs());
        }
    }

    pub fn nmse(&self) -> f64 {
        self.scaled_back(share(self.error.squares, self.reference.squares), 2)
    }

    pub fn rel_l1(&self) -> f64 {
        self.scaled_back(share(self.error.sum, self.reference.sum), 1)
    }

    pub fn reference_rms(&self, count: f64) -> f64 {
        libm::scalbn((self.reference.squares / count).sqrt(), self.reference.exponent)
    }

    fn scaled_back(&self, ratio: f64, power: i32) -> f64 {
        // An error too small for a double is still more than a limit of zero allows.
        let least = if ratio > 0.0 { 0f64.next_up() } else { 0.0 };
        libm::scalbn(ratio, power * (self.error.exponent - self.reference.exponent)).max(least)
    }
}

/// Of magnitudes times `factor`, which is two to the power of minus `exponent`.
struct Norms {
    exponent: i32,
    factor: f64,
    sum: f64,
    squares: f64,
}

/// Both this power of two and its inverse are normal doubles.
const WIDEST_EXPONENT: i32 = 1022;

impl Default for Norms {
    fn default() -> Self {
        let exponent = -WIDEST_EXPONENT;
        Self { exponent, factor: libm::scalbn(1.0, -exponent), sum: 0.0, squares: 0.0 }
    }
}

impl Norms {
    #[inline(always)]
    fn add(&mut self, magnitude: f64) {
        if magnitude * self.factor >= 4.0 {
            self.make_room(magnitude);
        }
        self.add_scaled(magnitude * self.factor);
    }

    /// For a term that is itself past the largest double.
    #[cold]
    fn add_twice(&mut self, half: f64) {
        self.make_room(f64::MAX);
        self.add_scaled(half * self.factor * 2.0);
    }

    #[inline(always)]
    fn add_scaled(&mut self, scaled: f64) {
        self.sum += scaled;
        self.squares += scaled * scaled;
    }

    #[cold]
    fn make_room(&mut self, magnitude: f64) {
        let exponent = libm::ilogb(magnitude).min(WIDEST_EXPONENT);
        let shift = self.exponent - exponent;
        *self = Self {
            exponent,
            factor: libm::scalbn(1.0, -exponent),
            sum: libm::scalbn(self.sum, shift),
            squares: libm::scalbn(self.squares, 2 * shift),
        };
    }
}
