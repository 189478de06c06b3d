//! Values in f64, each with how far a sound f32 kernel may be from it. `research/bounds.md`
//! derives the bounds.

/// What a result may lose to underflow, even on a device that flushes subnormals to zero.
pub const UNDERFLOW: f64 = f32::MIN_POSITIVE as f64;
/// The error allowed to `exp`, `sin` and `cos`, in roundings: 4 ULP.
pub const FUNCTION: f64 = 8.0;

#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    pub value: f64,
    pub bound: f64,
}

/// The relative error of this many roundings to f32, one upon another.
#[inline]
pub fn gamma(roundings: f64) -> f64 {
    let first_order = roundings * f64::from(f32::EPSILON) / 2.0;
    if first_order < 1.0 { first_order / (1.0 - first_order) } else { f64::INFINITY }
}

impl Estimate {
    #[inline]
    pub fn exactly(value: impl Into<f64>) -> Self {
        Self { value: value.into(), bound: 0.0 }
    }

    /// A product of factors with this many roundings among them.
    #[inline]
    pub fn rounded(value: f64, roundings: f64) -> Self {
        Self { value, bound: gamma(roundings) * value.abs() + UNDERFLOW }
    }

    /// A sum in any order, of terms that each take this many roundings to form.
    #[inline]
    pub fn sum(terms: impl Iterator<Item = f64>, roundings: f64) -> Self {
        let (mut value, mut size, mut count) = (0.0, 0.0, 0.0);
        // Adding a zero rounds nothing.
        for term in terms.filter(|&term| term != 0.0) {
            (value, size, count) = (value + term, size + term.abs(), count + 1.0);
        }
        // One addition fewer than terms, and one rounding more to cover this sum's own error.
        Self { value, bound: gamma(count + roundings) * size + 2.0 * count * UNDERFLOW }
    }

    /// This value, with a bound that also takes in another outcome.
    #[inline]
    pub fn or(self, other: Self) -> Self {
        Self { bound: self.bound.max((other.value - self.value).abs() + other.bound), ..self }
    }

    #[inline]
    pub fn widened(self, by: f64) -> Self {
        Self { bound: self.bound + by, ..self }
    }
}
