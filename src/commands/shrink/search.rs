//! Finds a small box within an input on which a failure persists. No I/O.

use std::collections::HashSet;
use std::ops::Range;

use anyhow::Result;

/// What is kept along each axis.
pub type Cut = Vec<Range<usize>>;

#[derive(Clone, Copy, Debug)]
pub struct Axis {
    pub length: usize,
    /// A cut starts at a multiple of this.
    pub alignment: usize,
    /// A cut keeps at least this much.
    pub least: usize,
}

impl Axis {
    pub fn of(length: usize) -> Self {
        Self { length, alignment: 1, least: 1 }
    }
}

pub fn whole(axes: &[Axis]) -> Cut {
    axes.iter().map(|axis| 0..axis.length).collect()
}

/// Trims `cut`, which fails, until no piece can come off any end of it.
///
/// Pieces are powers of two, the largest first, so that the first trims keep a size's remainder
/// over every vector width.
pub fn minimise(
    axes: &[Axis],
    mut cut: Cut,
    mut fails: impl FnMut(&Cut) -> Result<bool>,
) -> Result<Cut> {
    let mut tried = HashSet::new();
    loop {
        let before = cut.clone();
        for (index, axis) in axes.iter().enumerate() {
            let mut piece = cut[index].len().next_power_of_two() / 2;
            'pieces: while piece > 0 {
                let Range { start, end } = cut[index];
                if end - start >= piece + axis.least {
                    for kept in [start..end - piece, start + piece..end] {
                        let is_aligned = kept.start.is_multiple_of(axis.alignment);
                        let mut smaller = cut.clone();
                        smaller[index] = kept;
                        if is_aligned && tried.insert(smaller.clone()) && fails(&smaller)? {
                            cut = smaller;
                            continue 'pieces;
                        }
                    }
                }
                piece /= 2;
            }
        }
        if cut == before {
            return Ok(cut);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_bad_sample_is_found_in_few_trials() {
        let (axes, mut trials) = ([600, 2160, 3840].map(Axis::of), 0);
        let holds_it = |cut: &Cut| {
            trials += 1;
            Ok(cut.iter().zip([417, 1, 2999]).all(|(kept, at)| kept.contains(&at)))
        };
        assert_eq!(minimise(&axes, whole(&axes), holds_it).unwrap(), [417..418, 1..2, 2999..3000]);
        assert!(trials < 100, "{trials}");
    }

    #[test]
    fn a_remainder_an_alignment_and_a_least_size_are_kept() {
        let axes = [Axis { length: 323, alignment: 2, least: 20 }, Axis::of(1)];
        let fails = |cut: &Cut| Ok(cut[0].len() % 16 == 3 && cut[0].contains(&301));
        let kept = minimise(&axes, whole(&axes), fails).unwrap().remove(0);
        assert_eq!((kept.len(), kept.start % 2, kept.contains(&301)), (35, 0, true));
    }
}
