//! A seeded routing with a chosen number of groups. It does not come from `router`, so that a
//! fault there costs only its own cell.

use ulpgate_formats::gguf::operation::{Experts, Layer};

use crate::gguf::operands::seeded;

/// For each expert, the output rows that it computes. Row `r` belongs to token `r / k`.
pub fn rows_by_expert(options: &Experts, layer: &Layer) -> Vec<Vec<u32>> {
    let (groups, entries) = (options.groups(layer), options.entries());
    let mut rows = vec![Vec::new(); layer.experts as usize];
    for row in 0..entries {
        // Every group gets one row. The rest favour the first groups, so that sizes differ widely.
        let bits = seeded(options.seed, u32::MAX as usize, row as usize);
        let group = if row < groups { row } else { (bits % groups).min((bits >> 32) % groups) };
        // The middles of equal stretches, which leaves empty groups at both ends and between.
        let expert = (2 * group + 1) * layer.experts / (2 * groups);
        rows[expert as usize].push(row as u32);
    }
    rows
}
