use std::array;

use super::dct::dct;
use super::weights::Weights;
use super::{AREA, SIDE, STRIDE, blocks_in, masking, quarter_of, term};
use crate::video::frame::Plane;

type Block = [i32; AREA];

pub fn error((reference, distorted): (&Plane, &Plane), weights: &Weights) -> f32 {
    let mut sum = 0.0;
    for row in 0..blocks_in(reference.height) {
        for column in 0..blocks_in(reference.width) {
            let [(original, original_masking), (changed, changed_masking)] = [reference, distorted]
                .map(|plane| analyse(&block_at(plane, column * STRIDE, row * STRIDE), weights));
            let masking = original_masking.max(changed_masking);
            for index in 0..AREA {
                sum += term(index, original[index] - changed[index], masking, weights);
            }
        }
    }
    sum
}

fn block_at(plane: &Plane, left: usize, top: usize) -> Block {
    array::from_fn(|index| plane[(left + index % SIDE, top + index / SIDE)].into())
}

/// A block's coefficients, and how much error it hides.
fn analyse(samples: &Block, weights: &Weights) -> (Block, f32) {
    let coefficients = columns_to_rows(&columns_to_rows(samples));
    let energy = (1..AREA).map(|n| coefficients[n].pow(2) as f32 * weights.masking[n]).sum();
    let whole = squared_deviations(samples.iter().copied());
    let quarters = array::from_fn(|quarter| {
        squared_deviations((0..AREA).filter(|&n| quarter_of(n) == quarter).map(|n| samples[n]))
    });
    (coefficients, masking(energy, whole, quarters))
}

/// Transforms each column, and makes it a row.
fn columns_to_rows(block: &Block) -> Block {
    let rows: [_; SIDE] = array::from_fn(|x| dct(array::from_fn(|y| block[y * SIDE + x])));
    bytemuck::cast(rows)
}

fn squared_deviations(samples: impl Iterator<Item = i32> + Clone) -> f32 {
    let mean = samples.clone().sum::<i32>() as f32 / samples.clone().count() as f32;
    samples.map(|sample| sample as f32 - mean).map(|deviation| deviation * deviation).sum()
}
