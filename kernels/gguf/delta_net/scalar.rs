use super::Step;
use crate::gguf::maths::dot_in_order;

/// Each column of the state, which is one place in the values, changes by itself.
pub fn advance(step: &Step, state: &mut [f32], out: &mut [f32]) {
    let size = out.len();
    for at in 0..size {
        let mut column: Vec<f32> = (0..size).map(|n| state[n * size + at] * step.alpha).collect();
        let change = (step.value[at] - dot_in_order(&column, &step.key)) * step.beta;
        for n in 0..size {
            column[n] += step.key[n] * change;
            state[n * size + at] = column[n];
        }
        out[at] = dot_in_order(&column, &step.query) * step.scale;
    }
}
