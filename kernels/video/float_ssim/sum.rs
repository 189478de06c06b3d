//! Sums of `f32` terms that are rounded once, as libvmaf's sums in `double` are.

/// Far above any sum of weighted samples, which are near the range of 8 bits.
pub const SAMPLE_BIAS: f32 = 1024.0;
/// The same for products of two samples.
pub const PRODUCT_BIAS: f32 = 131_072.0;

/// A sum and what its additions rounded away.
///
/// It starts at a bias that is larger than any term, so two subtractions recover each addition's
/// error exactly (Dekker's Fast2Sum).
#[derive(Clone, Copy)]
pub struct Sum {
    pub biased: f32,
    pub error: f32,
}

impl Sum {
    #[inline(always)]
    pub fn new(bias: f32) -> Self {
        // Adding to -0 changes nothing, so the compiler drops the first addition.
        Self { biased: bias, error: -0.0 }
    }

    #[inline(always)]
    pub fn plus(self, term: f32) -> Self {
        let biased = self.biased + term;
        Self { biased, error: self.error + (term - (biased - self.biased)) }
    }

    #[inline(always)]
    pub fn total(self, bias: f32) -> f32 {
        (self.biased - bias) + self.error
    }

    pub fn of(bias: f32, terms: impl Iterator<Item = f32>) -> f32 {
        terms.fold(Self::new(bias), Self::plus).total(bias)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::super::window::TAPS;
    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_filtered_line_has_the_bits_of_a_sum_in_double(line: [u16; 11]) {
            let samples = line.map(|sample| f32::from(sample.max(1024)) / 256.0);
            for (bias, values) in [(SAMPLE_BIAS, samples), (PRODUCT_BIAS, samples.map(|x| x * x))] {
                let terms = || values.iter().zip(TAPS).map(|(value, tap)| value * tap);
                prop_assert_eq!(Sum::of(bias, terms()), terms().map(f64::from).sum::<f64>() as f32);
            }
        }
    }
}
