use super::phase;
use crate::gguf::maths::sine_and_cosine;

pub fn turn(row: &[f32], rates: &[u64], position: u64, neox: bool, out: &mut [f32]) {
    for (pair, &rate) in rates.iter().enumerate() {
        let (first, second) =
            if neox { (pair, pair + rates.len()) } else { (2 * pair, 2 * pair + 1) };
        let (sine, cosine) = sine_and_cosine(phase(rate, position));
        out[first] = row[first] * cosine - row[second] * sine;
        out[second] = row[first] * sine + row[second] * cosine;
    }
}
