use super::phase;
use crate::gguf::maths::sine_and_cosine;

#[inline(always)]
pub fn turn(row: &[f32], rates: &[u64], position: u64, neox: bool, out: &mut [f32]) {
    if neox {
        let ((xs, ys), (out_xs, out_ys)) =
            (row.split_at(rates.len()), out.split_at_mut(rates.len()));
        let pairs = xs.iter().zip(ys).zip(out_xs.iter_mut().zip(out_ys));
        for (((&x, &y), (out_x, out_y)), &rate) in pairs.zip(rates) {
            [*out_x, *out_y] = turned([x, y], phase(rate, position));
        }
    } else {
        for ((&pair, out), &rate) in row.as_chunks().0.iter().zip(out.as_chunks_mut().0).zip(rates)
        {
            *out = turned(pair, phase(rate, position));
        }
    }
}

#[inline(always)]
fn turned([x, y]: [f32; 2], phase: u32) -> [f32; 2] {
    let (sine, cosine) = sine_and_cosine(phase);
    [x * cosine - y * sine, x * sine + y * cosine]
}
