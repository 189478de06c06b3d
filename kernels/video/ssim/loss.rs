//! Losses, which the SSIM family sums in place of similarities. `loss.hpp` is the device's twin.
//!
//! A loss is one minus a similarity. Near a perfect score it keeps the digits that an `f32`
//! similarity would round away.

/// Sums of losses count in units of 2 to the minus this.
pub const FRACTION_BITS: u32 = 30;

/// The loss of a product of two similarities.
#[inline(always)]
pub fn combined(first: f32, second: f32) -> f32 {
    (first + second) - first * second
}

/// The nearest whole number of units, ties to even, for a loss within 2^21 of zero.
/// Integer sums are the same in any order.
#[inline(always)]
pub fn units(loss: f32) -> i64 {
    // Its last bit is worth one unit, so adding it rounds. Unlike a cast, that vectorises.
    const ROUNDER: f64 = (3_u64 << (51 - FRACTION_BITS)) as f64;
    (f64::from(loss) + ROUNDER).to_bits() as i64 - ROUNDER.to_bits() as i64
}

pub fn mean_similarity(units: f64, count: f64) -> f64 {
    1.0 - units / f64::from(1 << FRACTION_BITS) / count
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_round_as_the_device_does() {
        let scale = (1 << FRACTION_BITS) as f32;
        for loss in [0.0, 0.5 / scale, 1.5 / scale, 2.5 / scale, 1e-5, 0.3, 2.0, 262_144.0] {
            for loss in [loss, -loss] {
                assert_eq!(units(loss), (loss * scale).round_ties_even() as i64, "{loss}");
            }
        }
    }
}
