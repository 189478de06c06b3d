use crate::gguf::maths::exponential;

#[inline(always)]
pub fn silu(gate: &[f32], up: Option<&[f32]>, out: &mut [f32]) {
    for (out, &x) in out.iter_mut().zip(gate) {
        *out = x / (1.0 + exponential(-x));
    }
    for (out, factor) in out.iter_mut().zip(up.unwrap_or_default()) {
        *out *= factor;
    }
}
