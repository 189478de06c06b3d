//! One pass over a series, to find what it holds and where faults go.

use anyhow::Result;
use ulpgate_formats::output::{PIECE, Series};
use ulpgate_formats::scores::Score;
use ulpgate_judge::{Limit, Masks};

use crate::gate::assess::row_length;
use crate::report::Metric;

/// A place where the reference has a measurement. Pooled scores count on from the frames.
#[derive(Clone, Copy)]
pub struct Point {
    pub index: u64,
    pub a: f64,
    pub b: f64,
}

/// Masks and infinities are left out of all of it.
#[derive(Default)]
pub struct Survey {
    /// The reference's value of the greatest magnitude.
    pub peak: Option<Point>,
    /// Its least and its greatest frame or element.
    pub extremes: Option<[Point; 2]>,
    /// The sums that whole-series limits are shares of.
    pub magnitudes: f64,
    pub squares: f64,
    /// The RMS of the peak's row.
    pub rms_at_peak: f64,
    /// The last row that is not all zeros.
    pub last_row: Option<u64>,
    /// The largest standard deviation of any row.
    pub spread: f64,
    pub has_fractions: bool,
}

/// A row's number, count, sum and sum of squares.
#[derive(Default)]
struct Row(u64, f64, f64, f64);

/// Those of any type, and those that the judge found in this series.
pub fn masks(metric: &Metric) -> Masks {
    Masks::new(&Limit::exact(), true, metric.mask_levels)
}

impl Survey {
    /// Of two series that the judge has compared, so of one kind and shape.
    pub fn of(pair: [&Series; 2], metric: &Metric) -> Result<Self> {
        let (mut survey, mut row, masks) = (Self::default(), Row::default(), masks(metric));
        let length = match pair[0] {
            Series::Tensor(tensor) => row_length(tensor).max(1),
            _ => u64::MAX,
        };
        let mut add = |point: Point, may_swap| {
            if point.index / length != row.0 {
                let next = Row(point.index / length, 0.0, 0.0, 0.0);
                survey.close(std::mem::replace(&mut row, next), length);
            }
            if masks.counts(0, point.a) {
                row = Row(row.0, row.1 + 1.0, row.2 + point.a, row.3 + point.a * point.a);
                survey.add(point, may_swap);
            }
        };
        if let [Series::Scores(a), Series::Scores(b)] = pair {
            let frames = a.values.len();
            let per_frame = a.values.iter().zip(&b.values).enumerate();
            let pooled = b.pooled.iter().enumerate();
            let pooled =
                pooled.filter_map(|(n, (key, b))| Some((frames + n, (a.pooled.get(key)?, b))));
            for (index, scores) in per_frame.chain(pooled) {
                if let (&Score::Number(a), &Score::Number(b)) = scores {
                    add(Point { index: index as u64, a, b }, index < frames);
                }
            }
        } else if let [Series::Tensor(a), Series::Tensor(b)] = pair {
            let (mut from_a, mut from_b) = (a.reader()?, b.reader()?);
            for first in (0..a.len()).step_by(PIECE) {
                let (a, b) = (from_a.next(PIECE)?.to_f64(), from_b.next(PIECE)?.to_f64());
                for (index, (a, b)) in (first..).zip(a.into_iter().zip(b)) {
                    add(Point { index, a, b }, true);
                }
            }
        }
        survey.close(row, length);
        Ok(survey)
    }

    fn add(&mut self, point: Point, may_swap: bool) {
        self.magnitudes += point.a.abs();
        self.squares += point.a * point.a;
        self.has_fractions = self.has_fractions || point.a.fract() != 0.0;
        if self.peak.is_none_or(|peak| point.a.abs() > peak.a.abs()) {
            self.peak = Some(point);
        }
        if may_swap {
            let [low, high] = self.extremes.get_or_insert([point; 2]);
            if point.a < low.a {
                *low = point;
            } else if point.a > high.a {
                *high = point;
            }
        }
    }

    fn close(&mut self, Row(number, count, sum, squares): Row, length: u64) {
        if squares == 0.0 {
            return;
        }
        self.last_row = Some(number);
        self.spread = self.spread.max((squares / count - (sum / count).powi(2)).sqrt());
        if self.peak.is_some_and(|peak| peak.index / length == number) {
            self.rms_at_peak = (squares / count).sqrt();
        }
    }
}
