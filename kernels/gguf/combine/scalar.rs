pub fn combine(rows: &[f32], weights: &[f32], out: &mut [f32]) {
    let length = out.len();
    for (at, out) in out.iter_mut().enumerate() {
        let terms = rows.chunks(length).zip(weights).map(|(row, weight)| row[at] * weight);
        *out = terms.fold(0.0, |sum, term| sum + term);
    }
}
