use anyhow::Result;
use libm::exp;
use ulpgate_formats::gguf::operation::Attention;

use super::Run;
use crate::gguf::dequant::scalar::decoded;
use crate::gguf::estimate::{Estimate, FUNCTION, UNDERFLOW, gamma};
use crate::gguf::kv_cache;
use crate::gguf::operands::Rows;

/// A token's share of the attention, and the most that a sound kernel may give it.
struct Share {
    exact: f64,
    most: f64,
    /// By how much its weight may be off, over the least that the total may be.
    drift: f64,
}

pub fn reference(tokens: Rows, options: &Attention) -> Result<Vec<Estimate>> {
    let kind = options.cache;
    let run =
        Run::new(tokens, options, |rows| Ok(decoded(kind, &kv_cache::stored(kind, rows.values))))?;
    Ok((0..tokens.count() * run.heads).flat_map(|query| attend(&run, query)).collect())
}

fn attend(run: &Run, query: usize) -> Vec<Estimate> {
    let (head, mask) = (run.kv_head(query), run.mask_of(query));
    let seen: Vec<usize> = (0..mask.len()).filter(|&token| mask[token] != 0).collect();
    let logit = |&token: &usize| {
        let pairs = run.query(query).iter().zip(run.key(token, head));
        let root = (run.size as f64).sqrt();
        Estimate::sum(pairs.map(|(&q, &k)| f64::from(q) * f64::from(k) / root), 5.0)
    };
    let (shares, count) = (shares(&seen.iter().map(logit).collect::<Vec<_>>()), seen.len() as f64);
    let mean = |at: usize| {
        let values = seen.iter().map(|&token| f64::from(run.value(token, head)[at]));
        let weighed = |by: &dyn Fn(&Share, f64) -> f64| -> f64 {
            shares.iter().zip(values.clone()).map(|(share, x)| by(share, x)).sum()
        };
        let value = weighed(&|share, x| share.exact * x);
        // However wrong the weights are, their mean lies among the values.
        let reach = values.clone().map(|x| (x - value).abs()).fold(0.0, f64::max);
        let drift = weighed(&|share, x| share.drift * (x - value).abs()).min(reach);
        let rounding = gamma(2.0 * count + 3.0) * weighed(&|share, x| share.most * x.abs());
        Estimate { value, bound: drift + rounding + 4.0 * count * UNDERFLOW * (1.0 + reach) }
    };
    (0..run.size).map(mean).collect()
}

fn shares(logits: &[Estimate]) -> Vec<Share> {
    let peak = logits.iter().map(|logit| logit.value).fold(f64::NEG_INFINITY, f64::max);
    let worst = logits.iter().map(|logit| logit.bound).fold(0.0, f64::max);
    // An error in the peak scales all weights alike, but for the rounding of their gaps to it.
    let gaps = logits.iter().map(|logit| {
        let gap = peak - logit.value;
        (gap, logit.bound + gamma(1.0) * (gap + 2.0 * worst) + gamma(FUNCTION + 1.0))
    });
    let total: f64 = gaps.clone().map(|(gap, _)| exp(-gap)).sum();
    let least: f64 = gaps.clone().map(|(gap, doubt)| exp(-gap - doubt)).sum();
    let share = |(gap, doubt): (f64, f64)| Share {
        exact: exp(-gap) / total,
        most: (exp(doubt - gap) / least).min(1.0),
        drift: (exp(doubt - gap) - exp(-gap)) / least,
    };
    gaps.map(share).collect()
}
