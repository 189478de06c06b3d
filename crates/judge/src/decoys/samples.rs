//! The decoys of pictures. Out of order, each plane's samples change places over all frames.

use super::{Decoy, Decoys, Trial};
use crate::SampleLimit;
use crate::limit::share;

/// Dither and grain stay within this share of the peak.
const GRAIN: f64 = 1.0 / 64.0;

pub struct SampleDecoys {
    limit: SampleLimit,
    peak: u16,
    /// The samples of all planes and frames, those yet to come included.
    total: u64,
    /// How often each plane has had each value.
    planes: Vec<Vec<u64>>,
    frames: u64,
    is_open: bool,
}

/// A decoy's differences from the samples seen so far.
#[derive(Default)]
struct Apart {
    max_abs: usize,
    failing: f64,
    squares: f64,
    /// The largest mean square of any plane.
    worst_plane: f64,
}

impl SampleDecoys {
    pub fn new(limit: SampleLimit, planes: usize, peak: u16, total: u64) -> Self {
        let planes = vec![vec![0; usize::from(peak) + 1]; planes];
        Self { limit, peak, total, planes, frames: 0, is_open: true }
    }

    /// False once further frames can change nothing.
    pub fn is_open(&self) -> bool {
        self.is_open
    }

    pub fn add_row(&mut self, plane: usize, reference: &[u16]) {
        let counts = &mut self.planes[plane];
        reference.iter().for_each(|&value| counts[usize::from(value.min(self.peak))] += 1);
    }

    pub fn end_frame(&mut self) {
        self.frames += 1;
        // Looking takes a step for each code value, which is more than a small frame does.
        if self.frames.is_power_of_two() {
            let rejects = |decoy| !self.passes(&self.apart(decoy));
            let is_exact = !self.limit.has_room() && self.constant().is_none();
            self.is_open = !(is_exact || (rejects(Decoy::Zeros) && rejects(Decoy::OutOfOrder)));
        }
    }

    fn range(&self) -> [f64; 2] {
        let all = || self.planes.iter().flat_map(|plane| present(plane)).map(|(value, _)| value);
        [all().min(), all().max()].map(|end| end.unwrap_or(0) as f64)
    }

    /// The reference's value, if it has only one.
    pub fn constant(&self) -> Option<f64> {
        let [least, greatest] = self.range();
        (least == greatest).then_some(least)
    }

    fn apart(&self, decoy: Decoy) -> Apart {
        let (mut all, most) = (Apart::default(), usize::from(self.limit.most));
        for plane in &self.planes {
            let sum = |term: &dyn Fn(usize) -> f64| -> f64 {
                present(plane).map(|(value, count)| count * term(value)).sum()
            };
            let (count, values) = (sum(&|_| 1.0).max(1.0), || present(plane).map(|it| it.0));
            let [least, greatest] = [values().min(), values().max()].map(|end| end.unwrap_or(0));
            let (max_abs, squares, failing) = if decoy == Decoy::Zeros {
                (greatest, sum(&|it| (it as f64).powi(2)), sum(&|it| f64::from(it > most)))
            } else {
                let mean = sum(&|it| it as f64) / count;
                let (mut below, mut far_pairs) = (0, 0.0);
                for (&low, &high) in plane.iter().zip(plane.iter().skip(most + 1)) {
                    below += low;
                    far_pairs += 2.0 * below as f64 * high as f64;
                }
                (greatest - least, 2.0 * sum(&|it| (it as f64 - mean).powi(2)), far_pairs / count)
            };
            all = Apart {
                max_abs: all.max_abs.max(max_abs),
                failing: all.failing + failing,
                squares: all.squares + squares,
                worst_plane: all.worst_plane.max(squares / count),
            };
        }
        all
    }

    fn passes(&self, apart: &Apart) -> bool {
        let failing = apart.failing / self.total as f64;
        let decibels = 10.0 * (f64::from(self.peak).powi(2) / apart.worst_plane).log10();
        self.limit.share_of_samples(apart.max_abs as u16, failing) <= 1.0
            && self.limit.share_of_psnr(decibels) <= 1.0
    }

    /// `squares` is the sum of the candidate's squared differences from the reference.
    pub fn finish(&self, squares: f64) -> Decoys {
        if !self.is_open {
            return Decoys::Rejected;
        }
        let trial = |(decoy, rounding): (Decoy, f64)| {
            let apart = self.apart(decoy);
            Trial {
                decoy,
                counts: apart.max_abs as f64 > rounding,
                passes: self.passes(&apart),
                distance: (apart.squares / self.total as f64).sqrt(),
                candidate: share(squares, apart.squares),
            }
        };
        let decoys = [(Decoy::Zeros, 0.0), (Decoy::OutOfOrder, GRAIN * f64::from(self.peak))];
        match Decoys::of(decoys.map(trial), self.range()) {
            Decoys::Blind { decoy, least, greatest, abs } => {
                Decoys::Blind { decoy, least, greatest, abs: abs.floor() }
            }
            other => other,
        }
    }
}

/// Each value that a plane has had, and how often.
fn present(counts: &[u64]) -> impl Iterator<Item = (usize, f64)> {
    counts
        .iter()
        .enumerate()
        .filter(|(_, count)| **count > 0)
        .map(|(at, &count)| (at, count as f64))
}
