#[inline(always)]
pub fn combine(rows: &[f32], weights: &[f32], out: &mut [f32]) {
    out.fill(0.0);
    for (row, weight) in rows.chunks(out.len()).zip(weights) {
        out.iter_mut().zip(row).for_each(|(sum, x)| *sum += x * weight);
    }
}
