//! The decoys of scores and tensors.

use super::moments::Moments;
use super::{Decoy, Decoys, Trial};
use crate::limit::{share, shortfall};
use crate::rows::RowFindings;
use crate::tally::Float;
use crate::{Limit, SmallFloat, UlpWidth, ulp_distance};

/// Past this share of the limit, no lucky order of the reference would pass either.
const BY_FAR: f64 = 16.0;
/// About how many values stand for a series where a limit counts or averages their errors.
const SAMPLE: u64 = 16_384;
/// Single values wait until there are this many.
const WAITING: usize = 256;
/// Below this, a KL divergence or a cosine's distance from 1 is the judge's own rounding.
const FAINT: f64 = 1e-9;

/// The steps that a series' values come in.
#[derive(Clone, Copy)]
pub struct Steps {
    /// What ULP count in.
    pub width: UlpWidth,
    pub small: Option<SmallFloat>,
    /// The narrower of the two sides' types.
    pub coarsest: UlpWidth,
    pub decimals: Option<u32>,
    pub are_integers: bool,
}

impl Steps {
    pub fn ulp(&self, a: f64, b: f64) -> f64 {
        self.small.map_or_else(|| ulp_distance(a, b, self.width), |small| small.distance(a, b))
    }

    /// The share of `limit` that `b` would use in the place of `a`.
    fn share(&self, limit: &Limit, a: f64, b: f64) -> f64 {
        let abs = (b - a).abs();
        let ulp = if self.are_integers { abs } else { self.ulp(a, b) };
        if a == b { 0.0 } else { limit.share_used(a, abs, ulp) }
    }

    /// Whether zeros, and another order, differ from values of this range by far more than rounding.
    fn tell_apart(&self, range @ [least, greatest]: [f64; 2]) -> [bool; 2] {
        let is_widened = range.iter().all(|&end| f64::from(end as f32) == end)
            && range.iter().any(|end| end.fract() != 0.0);
        let relative = match self.coarsest {
            _ if self.small.is_some() => 0.25,
            UlpWidth::Bf16 => 1.0 / 16.0,
            UlpWidth::F16 => 1.0 / 64.0,
            UlpWidth::F64 if !is_widened => 1e-10,
            UlpWidth::F32 | UlpWidth::F64 => 5e-5,
        };
        let decimals = self.decimals.or(self.are_integers.then_some(0));
        let last_digits = decimals.map_or(0.0, |decimals| 2.5 / 10f64.powi(decimals as i32));
        let largest = least.abs().max(greatest.abs());
        // A 1 or a 0.1 that was printed so is a value, and no speck of rounding.
        [largest > last_digits.min(1e-3), greatest - least > last_digits.max(relative * largest)]
    }
}

/// What the tally knows at its end.
pub struct WholeSeries<'a> {
    pub limit: &'a Limit,
    pub rows: &'a RowFindings,
}

/// Each array holds what is of zeros, and then what is of the reference out of order.
pub struct ValueDecoys {
    moments: Moments,
    waiting: [Vec<f64>; 2],
    /// The largest share used of the limit on each value.
    shares: [f64; 2],
    /// Every `stride`th value of the reference, with the `abs` that it was allowed.
    sample: Vec<(f64, Option<f64>)>,
    stride: Option<usize>,
    candidate_is_zero: bool,
    /// False if the values are no sequence, such as a least and a mean.
    pub has_order: bool,
    /// False once further values can change nothing.
    pub is_open: bool,
}

impl ValueDecoys {
    pub fn new(limit: &Limit, length: u64) -> Self {
        // An odd stride meets every column of most tensors.
        let stride = limit.outliers.or(limit.rel_l1).map(|_| (length / SAMPLE) as usize | 1);
        Self {
            moments: Moments::default(),
            waiting: Default::default(),
            shares: [0.0; 2],
            sample: Vec::new(),
            stride,
            candidate_is_zero: true,
            has_order: true,
            is_open: true,
        }
    }

    #[inline]
    pub fn add(&mut self, a: f64, b: f64, limit: &Limit, steps: &Steps) {
        if self.is_open {
            self.waiting[0].push(a);
            self.waiting[1].push(b);
            if self.waiting[0].len() == WAITING {
                self.catch_up(limit, steps);
            }
        }
    }

    /// Must come before the limit changes.
    pub fn catch_up(&mut self, limit: &Limit, steps: &Steps) {
        let [mut a, mut b] = std::mem::take(&mut self.waiting);
        self.add_all(&a, &b, limit, steps);
        a.clear();
        b.clear();
        self.waiting = [a, b];
    }

    #[inline(always)]
    pub fn add_all<T: Float>(&mut self, a: &[T], b: &[T], limit: &Limit, steps: &Steps) {
        if !self.is_open || a.is_empty() {
            return;
        }
        if let Some(stride) = self.stride {
            let first = (stride - self.moments.count as usize % stride) % stride;
            self.sample
                .extend(a.iter().skip(first).step_by(stride).map(|&a| (a.into(), limit.abs)));
        }
        self.candidate_is_zero = self.candidate_is_zero && b.iter().all(|&b| b.into() == 0.0);
        let own = self.moments.add(a, b);
        if limit.bounds_values() || !limit.bounds_series() {
            self.try_extremes(own, limit, steps);
        }
    }

    /// No value is further from zero than an extreme, or from anything than from the other extreme.
    fn try_extremes(&mut self, own: [f64; 2], limit: &Limit, steps: &Steps) {
        let [least, greatest] = self.moments.range;
        for (used, stand_ins) in self.shares.iter_mut().zip([[0.0; 2], [greatest, least]]) {
            let shares = [0, 1].map(|end| steps.share(limit, own[end], stand_ins[end]));
            *used = shares.into_iter().fold(*used, f64::max);
        }
        self.is_open = !self.are_rejected(limit);
    }

    fn are_rejected(&self, limit: &Limit) -> bool {
        limit.outliers.is_none() && self.shares[0] > 1.0 && self.shares[1] > BY_FAR
    }

    pub fn is_empty(&self) -> bool {
        self.moments.count == 0.0
    }

    /// The reference's value, if it has only one.
    pub fn constant(&self) -> Option<f64> {
        let [least, greatest] = self.moments.range;
        (least == greatest).then_some(least + 0.0)
    }

    pub fn finish(&self, whole: &WholeSeries<'_>, steps: &Steps) -> Decoys {
        if self.are_rejected(whole.limit) {
            return Decoys::Rejected;
        }
        let (moments, counts) = (&self.moments, steps.tell_apart(self.moments.range));
        let squares = moments.squares_of_decoys();
        // Estimates must not excuse a candidate that is a decoy itself, and has passed.
        let is_candidate = [self.candidate_is_zero, moments.candidate_is_out_of_order()];
        let trial = |decoy: Decoy| {
            let at = decoy as usize;
            let exists = squares[at] > 0.0 && (self.has_order || decoy == Decoy::Zeros);
            let of_squares = share(moments.squares_of_candidate(), squares[at]);
            let of_rows = whole.closeness_by_rows(decoy).filter(|_| !is_candidate[at]);
            Trial {
                decoy,
                counts: exists && counts[at],
                passes: !exists || is_candidate[at] || self.share(decoy, whole, steps) <= 1.0,
                distance: moments.rms(squares[at]),
                candidate: of_rows.unwrap_or(of_squares),
            }
        };
        Decoys::of([Decoy::Zeros, Decoy::OutOfOrder].map(trial), moments.range)
    }

    /// The largest share that a decoy uses of any part of the limit.
    fn share(&self, decoy: Decoy, whole: &WholeSeries<'_>, steps: &Steps) -> f64 {
        let (WholeSeries { limit, rows }, at) = (whole, decoy as usize);
        let (squares, of_rows) = (self.moments.squares_of_decoys(), rows.decoys[at]);
        let agreement = 1.0 - share(of_rows.disagreeing, rows.rows as f64);
        let shares = [
            Some(match limit.outliers {
                Some(allowed) if allowed > 0.0 => self.share_of_outliers(decoy, limit, steps),
                _ => self.shares[at],
            }),
            limit.nmse.map(|allowed| share(share(squares[at], squares[0]), allowed)),
            limit.rel_l1.map(|allowed| share(self.rel_l1(decoy), allowed)),
            limit.kl.map(|allowed| share(of_rows.kl, allowed)),
            limit.cosine.map(|least| shortfall(1.0 - of_rows.cosine_gap, least)),
            limit.top_k.map(|_| shortfall(agreement, limit.least_agreement())),
        ];
        shares.into_iter().flatten().fold(0.0, f64::max)
    }

    /// Each value of the sample, with its `abs` and what the decoy has in its place.
    fn sampled(&self, decoy: Decoy) -> impl Iterator<Item = (f64, Option<f64>, f64)> {
        let length = self.sample.len();
        self.sample.iter().enumerate().map(move |(at, &(a, abs))| {
            // Squares times the golden ratio fall in with no period of the series.
            let turn = ((at as f64 + 1.0).powi(2) * 0.618_033_988_749_895).fract();
            let other = (at + 1 + (turn * (length - 1) as f64) as usize) % length;
            (a, abs, if decoy == Decoy::Zeros { 0.0 } else { self.sample[other].0 })
        })
    }

    fn share_of_outliers(&self, decoy: Decoy, limit: &Limit, steps: &Steps) -> f64 {
        let allowed = limit.outliers.unwrap_or(0.0) * self.sample.len() as f64;
        let fails = |&(a, abs, b): &_| steps.share(&Limit { abs, ..*limit }, a, b) > 1.0;
        share(self.sampled(decoy).filter(fails).take(allowed as usize + 1).count() as f64, allowed)
    }

    fn rel_l1(&self, decoy: Decoy) -> f64 {
        if decoy == Decoy::Zeros {
            return 1.0;
        }
        let largest = self.moments.largest();
        let terms = self.sampled(decoy).map(|(a, _, b)| (a / largest, b / largest));
        let add = |(apart, size), (a, b): (f64, f64)| (apart + (b - a).abs(), size + a.abs());
        let (apart, size) = terms.fold((0.0, 0.0), add);
        share(apart, size)
    }
}

impl WholeSeries<'_> {
    /// A sound candidate may be shifted under `kl` and scaled under `cosine`, so these measure it.
    fn closeness_by_rows(&self, decoy: Decoy) -> Option<f64> {
        let (rows, own) = (self.rows, self.rows.decoys[decoy as usize]);
        let measures = [
            rows.kl.map(|worst| (worst.value, own.kl)),
            rows.cosine.map(|worst| (1.0 - worst.value, own.cosine_gap)),
        ];
        let telling = measures.into_iter().flatten().filter(|&(_, decoy)| decoy > FAINT);
        telling.map(|(candidate, decoy)| share(candidate, decoy)).reduce(f64::max)
    }
}
