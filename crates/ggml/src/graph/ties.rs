//! Near-ties in a router, which rounding may decide either way.
//!
//! Two runs that differ are not excused for having one. The run is done again with the tie decided
//! the other way, and then has to agree.

use std::collections::HashSet;

use anyhow::Result;

use super::layers::Layers;
use super::logits::Logits;
use super::operand::{Dense, Operand};
use super::probe::{Live, Next, Probe};
use super::session::{Kind, Session, Watcher};
use crate::Scenario;
use crate::findings::{Place, Tie};

/// The widest gap that is tried, as a share of the deviation of a token's scores.
const NEAR: f64 = 0.2;
const MOST_ROUNDS: usize = 16;

#[derive(Clone)]
struct Candidate {
    /// The sort, and the row in it.
    at: (Place, usize),
    gap: f64,
    tie: Tie,
}

/// The way's logits with some ties decided otherwise, where that brings them nearer to `toward`.
/// It stops once they are `enough`.
pub fn settle(
    session: &mut Session,
    way: &Scenario,
    toward: impl FnOnce(&Logits) -> Result<Logits>,
    enough: impl Fn(&Logits) -> bool,
) -> Result<(Logits, Vec<Tie>)> {
    let tokens = session.tokens(way)?;
    let mut run = |flips: &[Candidate]| {
        let mut routing = Routing { flips, tokens: &tokens, ..Routing::default() };
        let logits = session.run(way, Some(&mut routing))?;
        routing.near.sort_by(|a, b| a.gap.total_cmp(&b.gap));
        Ok::<_, anyhow::Error>((logits, routing.near))
    };
    let ((mut logits, mut near), mut kept, mut tried) = (run(&[])?, Vec::new(), HashSet::new());
    let toward = toward(&logits)?;
    let least = standing_out(&logits.distances(&toward));
    // A pooled embedding has one row for all tokens.
    for _ in 0..if logits.rows.len() == tokens.len() { MOST_ROUNDS } else { 0 } {
        // A choice moves its own token most, and later ones less. So each of the furthest tokens
        // tries its nearest tie, and the others wait.
        let (before, mut taken) = (logits.distances(&toward), HashSet::new());
        near.retain(|it| !tried.contains(&it.at) && before[it.tie.token] > least);
        let furthest = near.iter().map(|it| before[it.tie.token]).fold(0.0, f64::max);
        near.retain(|it| before[it.tie.token] >= furthest / 2.0 && taken.insert(it.tie.token));
        if near.is_empty() || enough(&logits) {
            break;
        }
        tried.extend(near.iter().map(|it| it.at));
        let after = run(&[&kept[..], &near].concat())?.0.distances(&toward);
        kept.extend(near.into_iter().filter(|it| after[it.tie.token] < 0.7 * before[it.tie.token]));
        (logits, near) = run(&kept)?;
    }
    kept.sort_by_key(|flip| flip.tie.token);
    Ok((logits, kept.into_iter().map(|flip| flip.tie).collect()))
}

/// The distance above which a token may have other experts.
fn standing_out(distances: &[f64]) -> f64 {
    let mut sorted = distances.to_vec();
    sorted.sort_by(f64::total_cmp);
    let (usual, furthest) = (sorted[sorted.len() / 2], sorted[sorted.len() - 1]);
    (3.0 * usual).clamp(furthest / 8.0, furthest / 2.0)
}

/// Finds the near-ties of a run, and decides some the other way.
#[derive(Default)]
struct Routing<'a> {
    flips: &'a [Candidate],
    /// Those whose logits the run gives, and how many of them it has come to.
    tokens: &'a [i32],
    reached: usize,
    /// The graph, and which of those tokens each of its rows is.
    rows: Option<(u64, Vec<Option<usize>>)>,
    near: Vec<Candidate>,
    layers: Layers,
    running: Option<(Next, Option<u32>, Dense)>,
    /// A full sort, until a view of it says how many of its first places are taken.
    sorted: Option<(Next, Option<u32>, Dense)>,
}

fn values_of(probe: &mut Probe, live: &Live) -> Result<Option<Dense>> {
    let data = probe.read(live.home().address)?;
    Operand::new(&live.tensor, &data).map(|operand| operand.dense()).transpose()
}

impl Routing<'_> {
    /// From the ids that a graph looks up, among which other sequences have theirs.
    fn follow(&mut self, graph: u64, ids: &Dense) {
        let token = |&id: &f64| {
            let is_next = self.tokens.get(self.reached).is_some_and(|&own| f64::from(own) == id);
            self.reached += usize::from(is_next);
            is_next.then(|| self.reached - 1)
        };
        self.rows = Some((graph, ids.values.iter().map(token).collect()));
    }

    fn note(&mut self, place: Place, layer: Option<u32>, scores: &Dense, taken: usize) {
        let mut tokens = self.rows.clone().unwrap_or_default().1;
        // The last layer keeps only the rows whose logits are wanted.
        if scores.rows().count() < tokens.len() {
            tokens.retain(Option::is_some);
        }
        for (row, (scores, token)) in scores.rows().zip(tokens).enumerate() {
            let Some(token) = token.filter(|_| taken < scores.len()) else { continue };
            let mut order = Vec::from_iter(0..scores.len());
            order.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
            let experts = [order[taken - 1], order[taken]];
            // Probabilities are near where their logarithms are.
            let are_positive = scores.iter().filter(|it| it.is_finite()).all(|&it| it > 0.0);
            let level = |score: f64| if are_positive { score.ln() } else { score };
            let levels =
                Vec::from_iter(scores.iter().map(|&it| level(it)).filter(|it| it.is_finite()));
            let mean = levels.iter().sum::<f64>() / levels.len() as f64;
            let variance =
                levels.iter().map(|it| (it - mean).powi(2)).sum::<f64>() / levels.len() as f64;
            let scores = experts.map(|expert| scores[expert]);
            // Of a few scores that are all alike, the deviation says nothing.
            let gap =
                (level(scores[0]) - level(scores[1])) / variance.sqrt().max(NEAR * mean.abs());
            if gap <= NEAR {
                let tie = Tie { token, layer, experts, scores };
                self.near.push(Candidate { at: (place, row), gap, tie });
            }
        }
    }
}

impl Watcher for Routing<'_> {
    fn begin(&mut self, kind: Kind) {
        if let Kind::Own(first) = kind {
            self.reached = first;
        }
    }

    fn next(&mut self, probe: &mut Probe, next: Next) -> Result<()> {
        let is_viewed =
            |(sort, ..): &mut (Next, _, _)| sort.result.address == next.result.home().address;
        if let Some((sort, layer, scores)) = self.sorted.take_if(is_viewed) {
            self.note(sort.place, layer, &scores, next.result.tensor.shape[0]);
        }
        if next.op.is_view() {
            return Ok(());
        }
        let layer = self.layers.of(&next);
        let is_first = self.rows.as_ref().is_none_or(|&(graph, _)| graph != next.place.0);
        if let [Some(table), Some(ids)] = &next.sources[..]
            && is_first
            && next.op.name == "GET_ROWS"
            && !table.home().tensor.weights_in.is_empty()
            && let Some(ids) = values_of(probe, ids)?
        {
            self.follow(next.place.0, &ids);
        }
        if let Some(Some(source)) = next.sources.first().filter(|_| next.op.is_a_sort()) {
            self.running = values_of(probe, source)?.map(|scores| (next, layer, scores));
        }
        Ok(())
    }

    fn computed(&mut self, probe: &mut Probe) -> Result<()> {
        let Some((sort, layer, scores)) = self.running.take() else { return Ok(()) };
        let width = if sort.op.name == "ARGMAX" { 1 } else { sort.result.tensor.shape[0] };
        for flip in self.flips.iter().filter(|flip| flip.at.0 == sort.place) {
            let chosen = probe.read(sort.result.address)?;
            let mut chosen: Vec<i32> = bytemuck::pod_collect_to_vec(&chosen.whole()?);
            let [one, other] = flip.tie.experts.map(|expert| expert as i32);
            for expert in chosen.iter_mut().skip(flip.at.1 * width).take(width) {
                *expert =
                    if [one, other].contains(expert) { one + other - *expert } else { *expert };
            }
            probe.write(sort.result.address, bytemuck::cast_slice(&chosen))?;
        }
        match &*sort.op.name {
            "ARGSORT" => self.sorted = Some((sort, layer, scores)),
            _ => self.note(sort.place, layer, &scores, width),
        }
        Ok(())
    }
}
