//! A model's last mapping: a polynomial, then straight pieces, then a bound by the input.

use anyhow::{Result, ensure};
use serde::Deserialize;

#[derive(Deserialize)]
pub struct Transform {
    #[serde(default)]
    pub enabled: bool,
    p0: Option<f64>,
    p1: Option<f64>,
    p2: Option<f64>,
    knots: Option<Vec<[f64; 2]>>,
    // The format spells these two as strings.
    out_lte_in: Option<String>,
    out_gte_in: Option<String>,
}

impl Transform {
    pub fn check(&self) -> Result<()> {
        let rising = |knots: &Vec<[f64; 2]>| {
            knots.len() > 1 && knots.is_sorted_by(|[x0, y0], [x1, y1]| x0 < x1 && y0 <= y1)
        };
        ensure!(self.knots.as_ref().is_none_or(rising), "its knots must be two or more, rising");
        Ok(())
    }

    pub fn apply(&self, input: f64) -> f64 {
        let mut score = match [self.p0, self.p1, self.p2] {
            [None, None, None] => input,
            terms => {
                let [p0, p1, p2] = terms.map(Option::unwrap_or_default);
                p0 + p1 * input + p2 * input * input
            }
        };
        if let Some(knots) = &self.knots {
            // The first and last pieces go on for ever.
            let piece = knots[1..knots.len() - 1].partition_point(|&[x, _]| x <= score);
            let ([x0, y0], [x1, y1]) = (knots[piece], knots[piece + 1]);
            let slope = (y1 - y0) / (x1 - x0);
            score = slope * score + (y0 - x0 * slope);
        }
        let set = |flag: &Option<String>| flag.as_deref() == Some("true");
        let bounded =
            (set(&self.out_lte_in) && score > input) || (set(&self.out_gte_in) && score < input);
        if bounded { input } else { score }
    }
}

#[cfg(test)]
mod tests {
    use super::Transform;

    #[test]
    fn the_three_stages_apply_in_order() {
        let text = r#"{"p1": 2, "knots": [[0, 0], [10, 5], [20, 25]], "out_gte_in": "true"}"#;
        let transform: Transform = serde_json::from_str(text).unwrap();
        assert_eq!([-1.0, 2.0, 7.0, 15.0].map(|x| transform.apply(x)), [-1.0, 2.0, 13.0, 45.0]);
        let halving: Transform =
            serde_json::from_str(r#"{"p1": 0.5, "out_gte_in": "true"}"#).unwrap();
        assert_eq!(halving.apply(8.0), 8.0);
    }
}
