use crate::gguf::maths::exponential;

pub fn silu(gate: &[f32], up: Option<&[f32]>, out: &mut [f32]) {
    for (at, &x) in gate.iter().enumerate() {
        out[at] = x / (1.0 + exponential(-x)) * up.map_or(1.0, |up| up[at]);
    }
}
