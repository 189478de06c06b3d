//! The faults that are planted in pictures and in lists of their checksums.

use std::path::Path;

use anyhow::Result;
use ulpgate_formats::output::Series;
use ulpgate_formats::picture::{Pictures, Stream};

use super::faults::{Fault, Outcome, Trial};
use crate::files::write_atomically;

const BLOCK: usize = 16;

/// The frames that a fault leaves of `count`, in their order.
fn frames_left(fault: Fault, count: usize) -> Vec<usize> {
    let mut frames = Vec::from_iter(0..count);
    match fault {
        Fault::Swapped => frames.swap(0, count - 1),
        Fault::Dropped => _ = frames.remove(count / 2),
        Fault::EarlyExit => frames.truncate(count / 2),
        _ => {}
    }
    frames
}

const ALL_ALIKE: Outcome = Outcome::NotPlanted("its first and last frames are the same");

impl Trial<'_> {
    pub(super) fn in_checksums(&self, fault: Fault, stream: &Stream) -> Outcome {
        let frames = frames_left(fault, stream.sums.len()).into_iter();
        let mut sums: Vec<_> = frames.map(|frame| stream.sums[frame].clone()).collect();
        match fault {
            Fault::Missing => return self.judge(None, "its absence"),
            Fault::PastLimit => return Outcome::NotPlanted("no limit applies to a checksum"),
            Fault::Swapped if sums == stream.sums => return ALL_ALIKE,
            Fault::Gross => sums[0] = format!("{}0", sums[0]).into(),
            _ => {}
        }
        self.judge(Some(Series::Checksums(Stream { sums, ..stream.clone() })), fault.name())
    }

    pub(super) fn in_pictures(
        &self,
        fault: Fault,
        [a, b]: [&Pictures; 2],
        scratch: &Path,
    ) -> Result<Outcome> {
        let (plane, peak, limit) =
            (a.layout.planes()[0], a.layout.format.peak(), self.metric.limit);
        let (mut reference, mut candidate) = (a.reader()?, b.reader()?);
        let first = reference.frame(0)?.to_vec();
        // So many samples across and down are put this far from the reference's.
        let (width, height, distance) = match (fault, limit.psnr) {
            (Fault::Missing, _) => return Ok(self.judge(None, "its absence")),
            (Fault::Swapped, _) if first == reference.frame(a.count - 1)? => return Ok(ALL_ALIKE),
            (Fault::Dropped | Fault::EarlyExit, _) if a.count == 1 => {
                return Ok(Outcome::NotPlanted("it has only one frame"));
            }
            (Fault::Gross, _) => (BLOCK.min(plane.width), BLOCK.min(plane.height), peak / 2),
            (Fault::PastLimit, Some(psnr)) if limit.abs.is_none() => {
                let allowed = f64::from(peak) / 10f64.powf(psnr / 20.0);
                (plane.width, plane.height, (allowed as u16).saturating_add(1))
            }
            (Fault::PastLimit, _) if limit.outliers.is_some_and(|share| share > 0.0) => {
                return Ok(Outcome::NotPlanted("its limit draws no line for one value"));
            }
            (Fault::PastLimit, _) => (1, 1, (limit.abs.unwrap_or(0.0) as u16).saturating_add(1)),
            _ => (0, 0, 0),
        };
        if distance > peak / 2 {
            return Ok(Outcome::NotPlanted("its depth may hold no value past the limit"));
        }
        let path = scratch.join("victim.yuv");
        write_atomically(&path, |out| {
            for number in frames_left(fault, b.count) {
                let frame = candidate.frame(number)?;
                for at in (0..width * height).take_while(|_| number == 0) {
                    let (x, y) = (at % width, at / width);
                    let own = plane.sample(&first, x, y);
                    plane.set(
                        frame,
                        x,
                        y,
                        if own > peak / 2 { own - distance } else { own + distance },
                    );
                }
                out.write_all(frame)?;
            }
            Ok(())
        })?;
        let what = match distance {
            0 => fault.name().into(),
            _ => format!("a block of {width}x{height} samples off by {distance}"),
        };
        Ok(self.judge(Some(Series::Pictures(Pictures::open(&path, Some(&b.layout))?)), &what))
    }
}
