//! Which rows and columns of a large product are judged.

/// The multiplications above which a node is sampled. Decoding a weight counts as [`DECODING`].
pub const BUDGET: usize = 1 << 24;
pub const DECODING: usize = 8;

/// At least `wanted` places below `length`, and the last `tail`.
///
/// They are an odd step apart, so `wanted` of them take every remainder by a power of two up to
/// `wanted`: each lane of a vector and each place in a tile. `turn` moves them from node to node.
pub fn places(length: usize, wanted: usize, tail: usize, turn: usize) -> Vec<usize> {
    let before_tail = length.saturating_sub(tail);
    let step = (before_tail / wanted).saturating_sub(1) | 1;
    let spread = (turn % step..before_tail).step_by(step);
    let mut places: Vec<_> = [0].into_iter().chain(spread).chain(before_tail..length).collect();
    places.dedup();
    places
}

/// Of the columns of a product, or the queries of attention.
pub fn columns(length: usize, turn: usize) -> Vec<usize> {
    places(length, 64, 16, turn)
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    #[test]
    fn a_sample_has_every_remainder_and_the_tail_and_turns_reach_every_place() {
        for length in [1, 63, 321, 1024, 4096, 14336, 128_256, 151_937] {
            let mut seen = HashSet::new();
            for turn in 0..length / 256 + 1 {
                let places = super::places(length, 256, 64, turn);
                let remainders: HashSet<_> = places.iter().map(|place| place % 256).collect();
                assert_eq!(remainders.len(), length.min(256), "{length}");
                assert!(places.ends_with(&Vec::from_iter(length.saturating_sub(64)..length)));
                assert!(places.is_sorted_by(|a, b| a < b) && places.len() < 3 * 256 + 66);
                seen.extend(places);
            }
            assert_eq!(seen.len(), length);
        }
    }
}
