//! Judges the planes of pictures a row at a time, in code values.

use super::limit::share;
use super::{Footprint, Limit};

/// The marks of samples.
const DIFFERS: u8 = 1;
const FAILS: u8 = 2;

/// The parts of a limit that mean something in code values.
#[derive(Clone, Copy, Debug)]
pub struct SampleLimit {
    pub limit: Limit,
    /// The largest difference that a sample passes with.
    pub most: u16,
}

impl SampleLimit {
    /// A sample that only `rel`, `ulp` or `rms` would pass fails: they are meant for floats.
    pub fn of(stated: &Limit) -> Self {
        let Limit { psnr, outliers, allow_constant, .. } = *stated;
        let abs = stated.abs.into_iter().chain(stated.atol).reduce(f64::max);
        let abs = abs.or((stated.bounds_values() && psnr.is_some()).then_some(0.0));
        let most = abs.map_or(if psnr.is_some() { u16::MAX } else { 0 }, |abs| abs as u16);
        Self { limit: Limit { abs, psnr, outliers, allow_constant, ..Limit::exact() }, most }
    }

    /// Whether it may pass two pictures that are not equal.
    pub fn has_room(&self) -> bool {
        self.most > 0 || self.limit.outliers.is_some_and(|share| share > 0.0)
    }

    /// The share used by the worst sample, or by the share of samples that are `failing`.
    pub fn share_of_samples(&self, max_abs: u16, failing: f64) -> f64 {
        match self.limit {
            Limit { outliers: Some(allowed), .. } if failing > 0.0 => share(failing, allowed),
            Limit { abs: None, psnr: Some(_), .. } => 0.0,
            Limit { abs, .. } => share(max_abs.into(), abs.unwrap_or(0.0)),
        }
    }

    /// The share used of the squared error that `psnr` allows.
    pub fn share_of_psnr(&self, found: f64) -> f64 {
        let Some(least) = self.limit.psnr else { return 0.0 };
        let share = 10f64.powf((least - found) / 10.0);
        // The power rounds, and must not decide.
        if found >= least { share.min(1.0) } else { share.max(1f64.next_up()) }
    }
}

/// In decibels, from the sum of the squared differences of so many samples.
pub fn psnr(squares: u64, samples: usize, peak: u16) -> f64 {
    10.0 * (f64::from(peak).powi(2) * samples as f64 / squares as f64).log10()
}

/// One plane over all frames.
pub struct PlaneTally {
    width: usize,
    height: usize,
    most: u16,
    /// The gravest mark of each place in any frame; empty while all is equal.
    marks: Vec<u8>,
    pub differing: u64,
    pub failing: u64,
    pub max_abs: u16,
}

/// What one row of a frame holds.
pub struct RowDifference {
    pub max_abs: u16,
    pub squares: u64,
}

impl PlaneTally {
    pub fn new(width: usize, height: usize, limit: &SampleLimit) -> Self {
        let (most, marks) = (limit.most, Vec::new());
        Self { width, height, most, marks, differing: 0, failing: 0, max_abs: 0 }
    }

    pub fn add_row(&mut self, y: usize, a: &[u16], b: &[u16]) -> RowDifference {
        self.marks.resize(self.width * self.height, 0);
        let (mut differing, mut failing, mut max_abs, mut squares) = (0u32, 0u32, 0, 0);
        for ((&a, &b), mark) in a.iter().zip(b).zip(&mut self.marks[y * self.width..]) {
            let abs = a.abs_diff(b);
            let (differs, fails) = (abs > 0, abs > self.most);
            differing += u32::from(differs);
            failing += u32::from(fails);
            max_abs = max_abs.max(abs);
            squares += u64::from(u32::from(abs).pow(2));
            *mark = (*mark).max(u8::from(differs) + u8::from(fails));
        }
        self.differing += u64::from(differing);
        self.failing += u64::from(failing);
        self.max_abs = self.max_abs.max(max_abs);
        RowDifference { max_abs, squares }
    }

    /// Of the failing samples if there are any, since rounding all over would hide their shape.
    pub fn footprint(&self) -> Option<Footprint<'_>> {
        Footprint::of(&self.marks, self.width, if self.failing > 0 { FAILS } else { DIFFERS })
    }
}
