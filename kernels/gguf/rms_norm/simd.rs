use crate::gguf::maths::sum_in_vectors;

#[inline(always)]
pub fn normalise(row: &[f32], eps: f32, out: &mut [f32]) {
    let squares = sum_in_vectors(row, row, |a, b| a * b);
    let factor = (squares / row.len() as f32 + eps).sqrt().recip();
    out.iter_mut().zip(row).for_each(|(out, x)| *out = x * factor);
}
