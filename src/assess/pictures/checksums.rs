//! Judges two lists of checksums, which can only be equal or not.

use anyhow::{Result, bail, ensure};
use ulpgate_formats::picture::Stream;

use super::check_counts;
use crate::report::{Metric, Number, Picture, Status};

/// The metric is yet to be named.
pub fn judge([a, b]: [&Stream; 2], names @ [first, second]: [&str; 2]) -> Result<Metric> {
    let both = |a: &str, b: &str| format!("{first} has {a} and {second} has {b}");
    ensure!(a.kind == b.kind, "the kinds of checksum differ: {}", both(&a.kind, &b.kind));
    // Old lists do not say what they are of.
    let is_unknown = a.format.is_empty() || b.format.is_empty();
    ensure!(
        a.format == b.format || is_unknown,
        "the sizes or formats differ: {}",
        both(&a.format, &b.format)
    );
    if let Some((a, b)) = a.sizes.iter().zip(&b.sizes).find(|(a, b)| a != b) {
        let [a, b] = [a, b].map(|size| format!("a frame of {size} bytes"));
        bail!("the pixel formats differ: {}", both(&a, &b));
    }
    check_counts([a.sums.len(), b.sums.len()], names)?;
    let mut others = (0..a.sums.len()).filter(|&frame| a.sums[frame] != b.sums[frame]);
    let (frames, differing) = (a.sums.len() as u64, others.clone().count() as u64);
    let picture = Picture {
        format: a.format.clone(),
        checksum: Some(a.kind.clone()),
        differing_frames: differing,
        first_frame: others.next().map(|frame| frame as u64),
        ..Picture::default()
    };
    Ok(Metric {
        status: if differing == 0 { Status::Ok } else { Status::Fail },
        share: Number(if differing == 0 { 0.0 } else { f64::INFINITY }),
        compared: frames,
        differing,
        failing: differing,
        frames: Some(frames),
        is_integer: true,
        picture: Some(picture.into()),
        ..Metric::default()
    })
}

/// What differs between two lists and is not judged. One stream in two containers has two clocks.
pub fn remark([a, b]: [&Stream; 2]) -> Option<String> {
    let frame = a.timing.iter().zip(&b.timing).position(|(a, b)| a != b)?;
    Some(format!("not judged: timestamps, flags or side data differ from frame {frame}"))
}
