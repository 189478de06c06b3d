use crate::gguf::maths::sum_in_lanes;

pub fn normalise(row: &[f32], eps: f32, out: &mut [f32]) {
    let mean = sum_in_lanes(row.iter().map(|x| x * x)) / row.len() as f32;
    let factor = 1.0 / (mean + eps).sqrt();
    for (out, x) in out.iter_mut().zip(row) {
        *out = x * factor;
    }
}
