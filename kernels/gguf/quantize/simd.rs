use super::{Block, Scaling};
use crate::backend::{Level, vectorized};
use crate::gguf::blocks::STRIP;
use crate::gguf::maths::ROUNDER;

pub fn quantize(level: Level, values: &[f32], block: Block) {
    vectorized!(level, quantize_block(values, block));
}

#[inline(always)]
fn quantize_block(values: &[f32], block: Block) {
    // Sizes are in the same order as their bits, and a maximum of integers vectorises.
    let mut most = 0;
    for value in values {
        most = most.max(if value.is_nan() { 0 } else { value.abs().to_bits() });
    }
    let peak = values.iter().find(|value| value.abs().to_bits() == most);
    let scaling = Scaling::of(peak.copied().unwrap_or(0.0), values.len());
    let strips = values.as_chunks::<STRIP>().0.iter().zip(block.codes.as_chunks_mut::<STRIP>().0);
    for ((values, codes), sum) in strips.zip(&mut *block.sums) {
        let (mut strip, mut total) = ([0; STRIP], 0);
        for (code, value) in strip.iter_mut().zip(values) {
            let scaled = value * scaling.factor;
            let scaled = if scaled.is_nan() { 0.0 } else { scaled.clamp(-127.0, 127.0) };
            let scaled = if scaling.is_k { scaled } else { scaled.round() };
            *code = (scaled + ROUNDER).to_bits() as i8;
            total += i16::from(*code);
        }
        (*codes, *sum) = (strip, total);
    }
    block.head.copy_from_slice(&scaling.head(block.sums));
}
