use super::{Block, Scaling};
use crate::gguf::blocks::STRIP;

pub fn quantize(values: &[f32], block: Block) {
    let peak = values.iter().fold(0.0f32, |peak, &x| if x.abs() > peak.abs() { x } else { peak });
    let scaling = Scaling::of(peak, values.len());
    let round = if scaling.is_k { f32::round_ties_even } else { f32::round };
    for (code, value) in block.codes.iter_mut().zip(values) {
        *code = round(value * scaling.factor).clamp(-127.0, 127.0) as i8;
    }
    for (sum, codes) in block.sums.iter_mut().zip(block.codes.chunks(STRIP)) {
        *sum = codes.iter().map(|&code| i16::from(code)).sum();
    }
    block.head.copy_from_slice(&scaling.head(block.sums));
}
