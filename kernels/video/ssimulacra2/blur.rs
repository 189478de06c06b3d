//! libjxl's recursive Gaussian of deviation 1.5: three oscillators fed by two samples each
//! (Charalampidis, "Recursive implementation of the Gaussian filter using truncated cosine
//! functions"). Outside a line, samples are zero.
//!
//! The oscillators never forget a rounding error, and scores show it, so every twin runs this
//! recursion in this order from the start of each line.

/// How many samples an output comes after the input at its position.
pub const LAG: usize = 4;
/// A sample is fed in a second time this many steps later, which cancels its oscillation.
pub const ECHO: usize = 10;

pub const GAINS: [f32; 3] = [0.055_295_236, -0.058_836_687, 0.012_955_819];
/// Twice the cosines of 18 and 54 degrees. The third oscillator's, of 90 degrees, is zero.
pub const FEEDBACK: [f32; 2] = [1.902_113_1, 1.175_570_5];

/// The oscillators' next values from their last two. The output is their [`total`].
#[inline(always)]
pub fn step(fed: f32, last: [f32; 3], before: [f32; 3]) -> [f32; 3] {
    [
        GAINS[0] * fed + FEEDBACK[0] * last[0] - before[0],
        GAINS[1] * fed + FEEDBACK[1] * last[1] - before[1],
        GAINS[2] * fed - before[2],
    ]
}

#[inline(always)]
pub fn total(oscillators: [f32; 3]) -> f32 {
    oscillators[0] + oscillators[1] + oscillators[2]
}
