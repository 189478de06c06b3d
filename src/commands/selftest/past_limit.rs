//! The nearest value that a limit must refuse, worked out from the manual and not by the judge.

use half::{bf16, f16};
use ulpgate_formats::output::Series;
use ulpgate_formats::tensor::Element;
use ulpgate_judge::{Limit, UlpWidth};

use super::survey::Survey;

/// Covers the rounding of this arithmetic and the judge's, sums of many terms included.
const MARGIN: f64 = 1.0 + 1e-7;

/// How far one value may move from `reference`, away from zero, and still pass. `None` if no part
/// of the limit draws that line.
pub fn reach(limit: &Limit, reference: f64, survey: &Survey) -> Option<f64> {
    let size = reference.abs();
    let any = [
        limit.abs,
        limit.rel.map(|rel| rel * size),
        limit.ulp.map(|steps| limit.ulp_width.map_or(steps, |width| span(size, steps, width))),
        limit.closeness().map(|(atol, rtol)| atol + rtol * size),
        limit.rms.map(|rms| rms * survey.rms_at_peak),
    ];
    let of_value = any.into_iter().flatten().reduce(f64::max);
    let of_value = of_value.or((!limit.bounds_series()).then_some(0.0));
    let all = [
        of_value.filter(|_| limit.outliers.is_none_or(|share| share == 0.0)),
        limit.nmse.map(|nmse| (nmse * survey.squares).sqrt()),
        limit.rel_l1.map(|rel_l1| rel_l1 * survey.magnitudes),
    ];
    all.into_iter().flatten().reduce(f64::min)
}

/// The length of `steps` steps up from `size`. They double at each power of two.
fn span(size: f64, mut steps: f64, width: UlpWidth) -> f64 {
    let (least_normal, epsilon) = match width {
        UlpWidth::F16 => (f16::MIN_POSITIVE.into(), f16::EPSILON.into()),
        UlpWidth::Bf16 => (bf16::MIN_POSITIVE.into(), bf16::EPSILON.into()),
        UlpWidth::F32 => (f32::MIN_POSITIVE.into(), f32::EPSILON.into()),
        UlpWidth::F64 => (f64::MIN_POSITIVE, f64::EPSILON),
    };
    let (mut at, mut power): (f64, f64) = (size, least_normal);
    while power.is_finite() {
        let (end, step) = (2.0 * power, power * epsilon);
        if at < end {
            let room = (end - at) / step;
            if steps <= room {
                return at - size + steps * step;
            }
            (at, steps) = (end, steps - room);
        }
        power = end;
    }
    f64::INFINITY
}

/// The values that a candidate can give.
#[derive(Clone, Copy)]
pub enum Grid {
    Decimals(u32),
    Of(Element),
}

impl Grid {
    pub fn of(candidate: &Series, decimals: Option<u32>) -> Self {
        match candidate {
            Series::Tensor(tensor) => Self::Of(tensor.element),
            _ => decimals.map_or(Self::Of(Element::F64), Self::Decimals),
        }
    }

    /// The first value further than `reach` from `reference`.
    pub fn past(self, reference: f64, reach: f64) -> Option<f64> {
        let reach = reach * MARGIN;
        let edge = reference.abs() + reach;
        // A value rounded to a narrower type may fall back inside, and then its successor is out.
        let outside = |rounded: f64, next: f64| if rounded > edge { rounded } else { next };
        let size = match self {
            Self::Decimals(decimals) => {
                let scale = 10f64.powi(decimals as i32);
                let printed = format!("{:.*}", decimals as usize, reference.abs());
                let printed: f64 = printed.parse().ok()?;
                let units = (printed * scale).round() + (reach * scale).floor() + 1.0;
                (units / scale).max((printed + reach).next_up())
            }
            Self::Of(Element::F64) => edge.next_up(),
            Self::Of(Element::F32) => outside((edge as f32).into(), (edge as f32).next_up().into()),
            Self::Of(Element::F16) => {
                let rounded = f16::from_f64(edge).min(f16::MAX);
                outside(rounded.into(), f16::from_bits(rounded.to_bits() + 1).into())
            }
            Self::Of(Element::Bf16) => {
                let rounded = bf16::from_f64(edge).min(bf16::MAX);
                outside(rounded.into(), bf16::from_bits(rounded.to_bits() + 1).into())
            }
            Self::Of(Element::Small(small)) => {
                small.table().iter().map(|&value| f64::from(value)).find(|&value| value > edge)?
            }
            Self::Of(_) => {
                let range = self.integers()?;
                let above = (reference + reach).next_up().ceil();
                let below = (reference - reach).next_down().floor();
                return [above, below].into_iter().find(|value| range.contains(value));
            }
        };
        Some(size.copysign(reference))
    }

    /// Half of `reference`, or 1 in place of 0.
    pub fn far_from(self, reference: f64) -> f64 {
        let scale = match self {
            Self::Decimals(decimals) => Some(10f64.powi(decimals as i32)),
            Self::Of(_) => self.integers().map(|_| 1.0),
        };
        match scale {
            Some(scale) if (reference * scale).abs() <= 0.5 => 1.0,
            Some(scale) => (reference * scale / 2.0).trunc() / scale,
            None if reference == 0.0 => 1.0,
            None => reference / 2.0,
        }
    }

    pub fn nan(self) -> Option<f64> {
        self.integers().is_none().then_some(f64::NAN)
    }

    fn integers(self) -> Option<std::ops::Range<f64>> {
        use Element::*;
        let Self::Of(element) = self else { return None };
        let count = 256f64.powi(element.size() as i32);
        match element {
            Small(_) | F16 | Bf16 | F32 | F64 => None,
            I8 | I16 | I32 | I64 => Some(-count / 2.0..count / 2.0),
            U8 | U16 | U32 | U64 => Some(0.0..count),
            Bool => Some(0.0..2.0),
        }
    }
}

#[cfg(test)]
mod tests {
    use ulpgate_judge::Tally;

    use super::*;

    #[test]
    fn the_judge_refuses_the_planted_value_and_passes_the_one_before_it() {
        let limits = [
            Limit::exact(),
            Limit::exact().or_abs(3e-5),
            Limit::exact().or_rel(1e-3).or_abs(1e-6),
            Limit::exact().or_ulp(7.0, UlpWidth::F32),
            Limit::exact().or_ulp(2.5, UlpWidth::F16),
            Limit::exact().or_ulp(3.0, UlpWidth::Bf16),
            Limit::exact().or_close(1e-5, 1e-3),
            Limit::exact().or_rms(2e-3),
            Limit { nmse: Some(1e-7), ..Limit::exact() },
            Limit { rel_l1: Some(1e-5), ..Limit::exact().or_rel(1e-2) },
        ];
        for limit in limits {
            for a in [1e-42, 3e-5, 1f32.next_down(), 1.0, 83.25, -4095.9, 6e4].map(f64::from) {
                let passes = |b: f64| {
                    let mut tally = Tally::new(&limit, UlpWidth::F32, &[1]);
                    tally.begin_row_of([a]);
                    tally.add(a, b);
                    tally.finish().share <= 1.0
                };
                let (magnitudes, squares, rms_at_peak) = (a.abs(), a * a, a.abs());
                let survey = Survey { magnitudes, squares, rms_at_peak, ..Survey::default() };
                let reach = reach(&limit, a, &survey).unwrap();
                let planted = Grid::Of(Element::F32).past(a, reach).unwrap();
                assert!(!passes(planted), "{planted} for {a} under {limit}");
                // The margin may step over one value that is itself just outside.
                let inside = f64::from((planted.abs() as f32).next_down()) / MARGIN;
                let inside = inside.max(a.abs()).copysign(a);
                assert!(passes(inside), "{inside} for {a} under {limit}");
            }
        }
    }
}
