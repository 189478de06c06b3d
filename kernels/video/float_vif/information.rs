//! One pixel's terms, for both host twins. `sycl.cpp` takes the same steps.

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
    #[inline(always)]
    pub fn information(&self, [mean_r, mean_d, rr, dd, rd]: [f32; 5]) -> [f32; 2] {
        let reference = rr - mean_r * mean_r;
        let distorted = at_least(dd - mean_d * mean_d, 0.0);
        let covariance = rd - mean_r * mean_d;

        let gain = covariance / (reference + self.epsilon);
        let unexplained = at_least(distorted - gain * covariance, self.epsilon);
        let gain = if gain < self.gain_limit { gain } else { self.gain_limit };
        let kept = self.log2(1.0 + gain * gain * reference / (unexplained + self.noise));
        let offered = self.log2(1.0 + reference / self.noise);

        let unrelated = (covariance < 0.0) | (distorted < self.epsilon);
        let kept = if unrelated { 0.0 } else { kept };
        let flat = reference < self.textured;
        [
            if flat { 1.0 - distorted * self.flat_cost } else { kept },
            if flat { 1.0 } else { offered },
        ]
    }

    #[inline(always)]
    fn log2(&self, value: f32) -> f32 {
        let exponent = (value.to_bits() >> 23) as i32 - 127;
        let fraction = f32::from_bits(value.to_bits() & 0x7F_FFFF | 1f32.to_bits()) - 1.0;
        let mut series = self.log2_series[0];
        for term in &self.log2_series[1..] {
            series = series * fraction + term;
        }
        exponent as f32 + series * fraction
    }
}

/// One instruction, where `f32::max` takes three.
#[inline(always)]
fn at_least(value: f32, least: f32) -> f32 {
    if value > least { value } else { least }
}
