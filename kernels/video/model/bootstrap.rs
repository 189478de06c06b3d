//! What the predictions of a model's resamples say together.

pub const STATISTICS: [&str; 4] = ["bagging", "stddev", "ci_p95_lo", "ci_p95_hi"];

/// The slope of the mapping is measured this far to either side of the mean.
const REACH: f64 = 0.01;

/// The [`STATISTICS`] of `predictions`, carried through the mapping that makes them scores.
pub fn summary(predictions: &[f64], score: impl Fn(f64) -> f64) -> [f64; 4] {
    let count = predictions.len() as f64;
    let mean = predictions.iter().sum::<f64>() / count;
    let variance = predictions.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / count;
    let slope = (score(mean + REACH) - score(mean - REACH)) / (2.0 * REACH);
    let mut sorted = predictions.to_vec();
    sorted.sort_by(f64::total_cmp);
    let [low, high] = [2.5, 97.5].map(|percent| {
        let rank = percent * (count - 1.0) / 100.0;
        let [below, above] = [rank.floor(), rank.ceil()].map(|rank| sorted[rank as usize]);
        score(below * (1.0 - rank.fract()) + above * rank.fract())
    });
    [score(mean), variance.sqrt() * slope, low, high]
}

#[cfg(test)]
mod tests {
    use super::summary;

    #[test]
    fn the_spread_is_of_predictions_and_follows_the_mapping() {
        let doubled = summary(&[30.0, 10.0], |raw| 2.0 * raw);
        approx::assert_relative_eq!(doubled[..], [40.0, 20.0, 21.0, 59.0], epsilon = 1e-9);
        let clipped = summary(&[30.0, 10.0], |raw| raw.min(15.0));
        approx::assert_relative_eq!(clipped[..], [15.0, 0.0, 10.5, 15.0], epsilon = 1e-9);
        assert_eq!(summary(&[7.0], |raw| raw), [7.0, 0.0, 7.0, 7.0]);
    }
}
