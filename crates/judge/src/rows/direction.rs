//! The sums behind a row's cosine similarity and RMS, scaled so that none leaves the doubles.

/// The squares of values times `factor`, a power of two that follows the largest of them.
struct Side {
    factor: f64,
    sum: f64,
    squares: f64,
}

impl Default for Side {
    fn default() -> Self {
        Self { factor: f64::MIN_POSITIVE.recip(), sum: 0.0, squares: 0.0 }
    }
}

impl Side {
    /// Returns the value as scaled, having rescaled `products` if it needed room.
    #[inline(always)]
    fn add(&mut self, value: f64, products: &mut f64) -> f64 {
        if (value * self.factor).abs() >= 4.0 {
            let factor = libm::scalbn(1.0, -libm::ilogb(value).min(1022));
            let shrink = factor / self.factor;
            *self =
                Self { factor, sum: self.sum * shrink, squares: self.squares * shrink * shrink };
            *products *= shrink;
        }
        let scaled = value * self.factor;
        self.sum += scaled;
        self.squares += scaled * scaled;
        scaled
    }
}

#[derive(Default)]
pub struct Direction {
    a: Side,
    b: Side,
    products: f64,
}

impl Direction {
    #[inline(always)]
    pub fn add(&mut self, a: f64, b: f64) {
        let product = self.a.add(a, &mut self.products) * self.b.add(b, &mut self.products);
        self.products += product;
    }

    /// Two rows of zeros are alike, and one is unlike any other row.
    pub fn cosine(&self) -> f64 {
        match (self.a.squares, self.b.squares) {
            (0.0, 0.0) => 1.0,
            (0.0, _) | (_, 0.0) => 0.0,
            (a, b) => (self.products / (a * b).sqrt()).clamp(-1.0, 1.0),
        }
    }

    /// How far below 1 the cosine is of zeros, and of the row in a random order.
    pub fn gaps_of_decoys(&self, count: u64) -> [f64; 2] {
        let Side { sum, squares, .. } = self.a;
        match count {
            _ if squares == 0.0 => [0.0; 2],
            1 => [1.0, 0.0],
            _ => [1.0, 1.0 - (sum * sum / squares - 1.0) / (count - 1) as f64],
        }
    }

    pub fn reference_rms(&self, count: u64) -> f64 {
        (self.a.squares / count as f64).sqrt() / self.a.factor
    }
}
