//! The KL divergence of two rows' softmax, in one pass.
//!
//! With `p = softmax(a)`, it is `logsumexp(b) - logsumexp(a) - sum(p * (b - a))`.

/// The sum of `exp(value - top)`, where `top` is the greatest value so far.
struct Partition {
    top: f64,
    sum: f64,
}

impl Default for Partition {
    fn default() -> Self {
        Self { top: f64::NEG_INFINITY, sum: 0.0 }
    }
}

impl Partition {
    /// Returns what earlier terms were multiplied by, and the new term.
    #[inline(always)]
    fn add(&mut self, value: f64) -> (f64, f64) {
        let (shrink, term) = match value > self.top {
            true => ((std::mem::replace(&mut self.top, value) - value).exp(), 1.0),
            false => (1.0, (value - self.top).exp()),
        };
        self.sum = self.sum * shrink + term;
        (shrink, term)
    }
}

#[derive(Default)]
pub struct Divergence {
    a: Partition,
    b: Partition,
    /// The sum of `b - a`, weighted by the terms of `a`.
    drift: f64,
    /// The sum of `a` weighted likewise, and its plain sum.
    weighted: f64,
    sum: f64,
}

impl Divergence {
    #[inline(always)]
    pub fn add(&mut self, a: f64, b: f64) {
        let (shrink, weight) = self.a.add(a);
        self.b.add(b);
        self.drift = self.drift * shrink + weight * (b - a);
        self.weighted = self.weighted * shrink + weight * a;
        self.sum += a;
    }

    /// In nats: that of the candidate, of zeros, and of the row in a random order.
    pub fn finish(self, count: f64) -> [f64; 3] {
        let Self { a, b, drift, weighted, sum } = self;
        let expected = weighted / a.sum;
        let divergences = [
            ((b.top - a.top) - drift / a.sum) + (b.sum / a.sum).ln(),
            (expected - a.top) + (count / a.sum).ln(),
            (expected - sum / count) * count / (count - 1.0).max(1.0),
        ];
        divergences.map(|nats| if nats.is_finite() { nats.max(0.0) } else { f64::INFINITY })
    }
}
