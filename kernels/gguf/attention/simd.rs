use super::Run;
use crate::gguf::maths::{LANES, exponential, sum_in_order};

type Tile = [f32; LANES];

/// The keys with a token to a lane: by head, by tile of tokens, and by place in the head.
pub struct Keys {
    tiles: usize,
    values: Vec<Tile>,
}

impl Keys {
    pub fn of(run: &Run) -> Self {
        let tiles = run.tokens.count().div_ceil(LANES);
        let mut values = vec![[0.0; LANES]; run.kv_heads * tiles * run.size];
        for head in 0..run.kv_heads {
            for token in 0..run.tokens.count() {
                let tile = &mut values[(head * tiles + token / LANES) * run.size..];
                for (lanes, &value) in tile.iter_mut().zip(run.key(token, head)) {
                    lanes[token % LANES] = value;
                }
            }
        }
        Self { tiles, values }
    }
}

/// `logits` is only room to work in.
#[inline(always)]
pub fn attend(
    run: &Run,
    keys: &Keys,
    query: usize,
    logits: &mut Vec<(usize, Tile)>,
    out: &mut [f32],
) {
    let (head, mask, scale) = (run.kv_head(query), run.mask_of(query), run.scale());
    let mut peaks = [f32::NEG_INFINITY; LANES];
    logits.clear();
    for (tile, part) in mask.chunks(LANES).enumerate() {
        let mut seen = [0; LANES];
        seen[..part.len()].copy_from_slice(part);
        if seen == [0; LANES] {
            continue;
        }
        let mut dots = [0.0; LANES];
        let places = &keys.values[(head * keys.tiles + tile) * run.size..];
        for (factor, lanes) in run.query(query).iter().zip(places) {
            for lane in 0..LANES {
                dots[lane] += factor * lanes[lane];
            }
        }
        for lane in 0..LANES {
            dots[lane] = if seen[lane] == 0 { f32::NEG_INFINITY } else { dots[lane] * scale };
            peaks[lane] = if dots[lane] > peaks[lane] { dots[lane] } else { peaks[lane] };
        }
        logits.push((tile * LANES, dots));
    }
    let (peak, mut totals) = (peaks.into_iter().fold(f32::NEG_INFINITY, f32::max), [0.0; LANES]);
    out.fill(0.0);
    for &(first, mut weights) in &*logits {
        for lane in 0..LANES {
            weights[lane] = exponential(weights[lane] - peak);
            totals[lane] += weights[lane];
        }
        for (token, weight) in (first..mask.len()).zip(weights) {
            if mask[token] != 0 {
                out.iter_mut().zip(run.value(token, head)).for_each(|(sum, x)| *sum += weight * x);
            }
        }
    }
    let total = sum_in_order(&totals);
    out.iter_mut().for_each(|sum| *sum /= total);
}
