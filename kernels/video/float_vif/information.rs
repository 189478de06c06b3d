//! One pixel's terms, for both host twins. `sycl.cpp` has the same arithmetic.

use bytemuck::{Pod, Zeroable};

/// Mirrors `Channel` in `sycl.cpp`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Channel {
    /// The variance of the eye's own noise.
    noise: f32,
    /// The least variance that is not below the noise as the option gave it.
    textured: f32,
    /// What a unit of distorted variance costs where the reference is flat.
    flat_cost: f32,
    gain_limit: f32,
    epsilon: f32,
    log2_series: [f32; 8],
}

/// Information is the logarithm of a ratio, but for what is kept where the reference is flat.
pub struct Ratios {
    pub kept: f32,
    pub offered: f32,
    pub kept_if_flat: f32,
}

const EPSILON: f32 = 1e-10;
/// libvmaf's polynomial for `log2(1 + x) / x` on 0..1, highest power first.
const LOG2_SERIES: [f64; 8] = [
    -0.012671635276421,
    0.064841182402670,
    -0.157048836463065,
    0.257167726303123,
    -0.353800560300520,
    0.480131410397451,
    -0.721314327952201,
    1.442694803896991,
];

impl Channel {
    pub fn new(exact_noise: f64, gain_limit: f64) -> Self {
        let noise = exact_noise as f32;
        Self {
            noise,
            textured: if f64::from(noise) < exact_noise { noise.next_up() } else { noise },
            flat_cost: noise * noise / (255.0 * 255.0),
            gain_limit: gain_limit as f32,
            epsilon: EPSILON,
            log2_series: LOG2_SERIES.map(|term| term as f32),
        }
    }

    /// The information that the distorted frame keeps and that the reference offers, from the
    /// local means of both, of their squares and of their product.
    pub fn information(&self, moments: [f32; 5]) -> [f32; 2] {
        let Ratios { kept, offered, kept_if_flat } = self.ratios(moments);
        let [kept, offered] = self.log2([kept, offered]);
        [kept + kept_if_flat, offered]
    }

    #[inline(always)]
    pub fn ratios(&self, [mean_r, mean_d, rr, dd, rd]: [f32; 5]) -> Ratios {
        let reference = rr - mean_r * mean_r;
        let distorted = at_least(dd - mean_d * mean_d, 0.0);
        let covariance = rd - mean_r * mean_d;

        let gain = covariance / (reference + self.epsilon);
        let unexplained = at_least(distorted - gain * covariance, self.epsilon);
        let gain = if gain < self.gain_limit { gain } else { self.gain_limit };
        let kept = 1.0 + gain * gain * reference / (unexplained + self.noise);
        let offered = 1.0 + reference / self.noise;

        let flat = reference < self.textured;
        let unrelated = flat | (covariance < 0.0) | (distorted < self.epsilon);
        Ratios {
            kept: if unrelated { 1.0 } else { kept },
            offered: if flat { 2.0 } else { offered },
            kept_if_flat: if flat { 1.0 - distorted * self.flat_cost } else { 0.0 },
        }
    }

    /// Exact at powers of two. Many values at once hide the wait for each step of the series.
    #[inline(always)]
    pub fn log2<const N: usize>(&self, values: [f32; N]) -> [f32; N] {
        let mut fractions = [0.0; N];
        for n in 0..N {
            fractions[n] = f32::from_bits(values[n].to_bits() & 0x7F_FFFF | 1f32.to_bits()) - 1.0;
        }
        let mut series = [self.log2_series[0]; N];
        for term in &self.log2_series[1..] {
            for n in 0..N {
                series[n] = series[n] * fractions[n] + term;
            }
        }
        for n in 0..N {
            series[n] =
                ((values[n].to_bits() >> 23) as i32 - 127) as f32 + series[n] * fractions[n];
        }
        series
    }
}

/// One instruction, where `f32::max` takes three.
#[inline(always)]
fn at_least(value: f32, least: f32) -> f32 {
    if value > least { value } else { least }
}
