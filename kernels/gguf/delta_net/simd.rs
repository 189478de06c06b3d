use super::Step;

/// A lane has a column of the state, and the rows pass by twice.
#[inline(always)]
pub fn advance(step: &Step, state: &mut [f32], out: &mut [f32]) {
    let (size, &Step { alpha, beta, scale, .. }) = (out.len(), step);
    let mut changes = vec![0.0; size];
    for (row, key) in state.chunks(size).zip(&step.key) {
        changes.iter_mut().zip(row).for_each(|(recalled, x)| *recalled += x * alpha * key);
    }
    changes.iter_mut().zip(step.value).for_each(|(change, x)| *change = (x - *change) * beta);
    out.fill(0.0);
    for (row, (key, query)) in state.chunks_mut(size).zip(step.key.iter().zip(&step.query)) {
        for ((x, change), sum) in row.iter_mut().zip(&changes).zip(&mut *out) {
            *x = *x * alpha + key * change;
            *sum += *x * query;
        }
    }
    out.iter_mut().for_each(|sum| *sum *= scale);
}
