//! Judges a metric frame by frame, and then its pooled scores.

use anyhow::{Result, bail, ensure};
use ulpgate_formats::output::Scores;
use ulpgate_formats::scores::Score;
use ulpgate_judge::{Limit, Tally, UlpWidth};

use super::series::{Judged, Lack, Place};
use crate::report::{Number, Pooled};

/// What libvmaf prints. A side with other decimals may just hold round numbers, and rounding the
/// other side to those would hide real differences.
const KNOWN_DECIMALS: u32 = 6;

pub fn judge([a, b]: [&Scores; 2], limit: &Limit, names: [&str; 2]) -> Result<Judged> {
    check_frames(&a.frames, &b.frames, names)?;
    let decimals = match (a.decimals, b.decimals) {
        (first, second) if first == second => first,
        (first, second) => {
            first.into_iter().chain(second).min().filter(|&few| few == KNOWN_DECIMALS)
        }
    };
    let limit = Limit { ulp_width: limit.ulp_width.or(Some(UlpWidth::F32)), ..*limit };
    let frames = a.frames.len();
    let tally = Tally::new(&limit, UlpWidth::F32, &[frames as u64]);
    let mut tally = tally.at_decimals(decimals).mapping_each_share();
    let number = |score: &Score| if let Score::Number(value) = score { Some(*value) } else { None };
    tally.begin_row_of(a.values.iter().chain(a.pooled.values()).filter_map(number));
    let place = |index| place_of(index, a);
    let per_frame = a.values.iter().copied().zip(b.values.iter().copied());
    let counterpart = |method| b.pooled.get(method).copied().unwrap_or(Score::Absent);
    let pooled = a.pooled.iter().map(|(method, &score)| (score, counterpart(method)));
    let (mut unverified, mut absent, mut of_frames) = (0, 0, None);
    let lack = |side: usize, index| Lack::of(names[side], place(index).1 + " is ");
    for (index, pair) in per_frame.chain(pooled).enumerate() {
        if index == frames {
            of_frames = Some(tally.counts());
            tally.begin_pooled();
        }
        match pair {
            (Score::Absent, Score::Absent) => {
                absent += u64::from(index < frames && !a.is_ragged);
                tally.skip();
            }
            (Score::Absent, _) => return Err(lack(0, index)),
            (_, Score::Absent) => return Err(lack(1, index)),
            (Score::Word(word), _) | (_, Score::Word(word)) => {
                let ((a, b), [first, second]) = (pair, names);
                ensure!(a == b, "{} is {a} in {first} and {b} in {second}", place(index).1);
                tally.add(word.stand_in(), word.stand_in());
            }
            (Score::Null, Score::Null) => {
                unverified += 1;
                tally.skip();
            }
            (Score::Number(a), Score::Number(b)) => tally.add(a, b),
            (Score::Number(a), Score::Null) => tally.add(a, f64::NAN),
            (Score::Null, Score::Number(b)) => tally.add(f64::NAN, b),
        }
    }
    let pooled = of_frames.map(|before| {
        let [compared, differing, failing] = [0, 1, 2].map(|n| tally.counts()[n] - before[n]);
        let [a, b] = [a, b].map(|side| side.pooled.get("mean").and_then(number).map(Number));
        Pooled { compared, differing, failing, mean: a.zip(b).map(Into::into) }
    });
    let mut found = tally.finish();
    found.profile.iter_mut().for_each(|profile| profile.number_frames(&a.frames));
    // `outliers` may have allowed them.
    let pooled = pooled.map(|it| Pooled { failing: it.failing.min(found.failing), ..it });
    let places =
        [found.worst, found.worst_measured].map(|it| it.map(|worst| place(worst.index as usize)));
    let frames = Some(frames as u64);
    Ok(Judged { found, limit, places, unverified, absent, frames, pooled, decimals })
}

/// For a series of text, whether it differs from frame to frame.
pub fn varies_as_text(scores: &Scores) -> Option<bool> {
    let is_text =
        |score: &&Score| matches!(score, Score::Word(it) if it.as_str().parse::<i128>().is_err());
    let mut texts = scores.values.iter().chain(scores.pooled.values()).filter(is_text);
    texts.next().map(|first| texts.any(|other| other != first))
}

/// The first number.
pub fn first(scores: &Scores) -> Option<(f64, Place)> {
    let mut all = scores.values.iter().chain(scores.pooled.values()).enumerate();
    all.find_map(|(index, score)| match *score {
        Score::Number(value) => Some((value, place_of(index, scores))),
        _ => None,
    })
}

/// Pooled scores follow the frames.
fn place_of(index: usize, scores: &Scores) -> Place {
    match index.checked_sub(scores.frames.len()) {
        None => (Some(scores.frames[index]), format!("frame {}", scores.frames[index])),
        Some(pooled) => (None, format!("pooled {}", scores.pooled.keys()[pooled])),
    }
}

fn check_frames(a: &[u64], b: &[u64], names: [&str; 2]) -> Result<()> {
    let [first, second] = names;
    ensure!(a.len() == b.len(), "{first} has {} frames and {second} has {}", a.len(), b.len());
    if let Some((a, b)) = a.iter().zip(b).find(|(a, b)| a != b) {
        bail!("frame {} is only in {}", a.min(b), if a < b { first } else { second });
    }
    Ok(())
}
