//! Files that hold no output that can be read, compared byte for byte.

use std::path::Path;

use anyhow::Result;
use ulpgate_formats::positioned::PositionedFile;

/// The offset of the first byte that differs, or that only the longer file has.
pub(super) fn first_difference([a, b]: [&Path; 2]) -> Result<Option<u64>> {
    const PIECE: usize = 1 << 17;
    let (a, b) = (PositionedFile::open(a)?, PositionedFile::open(b)?);
    let shared = a.size().min(b.size());
    let (mut from_a, mut from_b) = (Vec::new(), Vec::new());
    for offset in (0..shared).step_by(PIECE) {
        for (file, piece) in [(&a, &mut from_a), (&b, &mut from_b)] {
            piece.resize((shared - offset).min(PIECE as u64) as usize, 0);
            file.read_exact_at(piece, offset)?;
        }
        if from_a != from_b {
            let equal = from_a.iter().zip(&from_b).take_while(|(a, b)| a == b).count();
            return Ok(Some(offset + equal as u64));
        }
    }
    Ok((a.size() != b.size()).then_some(shared))
}
