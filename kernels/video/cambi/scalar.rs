use std::ops::Range;

use super::plan::Plan;
use super::visibility::Visibility;
use super::{FLAT_RADIUS, Pooled, in_parts, mode, ten_bit};
use crate::video::frame::Plane;

pub fn pool(luma: &Plane, plan: &Plan, visibility: &Visibility) -> Pooled {
    let mut levels = Plane::from_fn(plan.columns.len(), plan.rows.len(), |x, y| {
        ten_bit(luma[(plan.columns[x] as usize, plan.rows[y] as usize)], plan.depth)
    });
    if plan.smoothed {
        levels = smooth(&levels);
    }
    let mut flat = flatness(&levels, plan.flat_threshold);
    std::array::from_fn(|scale| {
        if scale > 0 || plan.halved {
            (levels, flat) = (halve(&levels), halve(&flat));
        }
        levels = mode_filter(&levels);
        let mut scores = scores(&levels, &flat, plan.radius, visibility);
        let kept = plan.scales[scale].kept as usize;
        scores.select_nth_unstable_by(kept - 1, |a, b| b.total_cmp(a));
        scores[..kept].iter().copied().map(in_parts).sum()
    })
}

/// A window is cut off at the frame's edge.
fn around(centre: usize, radius: usize, size: usize) -> Range<usize> {
    centre.saturating_sub(radius)..size.min(centre + radius + 1)
}

/// The next column and row; the last ones are their own.
fn next(levels: &Plane, x: usize, y: usize) -> (usize, usize) {
    ((x + 1).min(levels.width - 1), (y + 1).min(levels.height - 1))
}

fn smooth(levels: &Plane) -> Plane {
    Plane::from_fn(levels.width, levels.height, |x, y| {
        let (right, below) = next(levels, x, y);
        (levels[(x, y)] + levels[(right, y)] + levels[(x, below)] + levels[(right, below)]) / 4
    })
}

fn flatness(levels: &Plane, threshold: u16) -> Plane<bool> {
    let (width, height) = (levels.width, levels.height);
    let even = Plane::from_fn(width, height, |x, y| {
        let (right, below) = next(levels, x, y);
        u16::from(levels[(x, y)] == levels[(right, y)] && levels[(x, y)] == levels[(x, below)])
    });
    let across: Plane = Plane::from_fn(width, height, |x, y| {
        even.row(y)[around(x, FLAT_RADIUS, width)].iter().sum()
    });
    Plane::from_fn(width, height, |x, y| {
        around(y, FLAT_RADIUS, height).map(|row| across[(x, row)]).sum::<u16>() > threshold
    })
}

fn halve<T: Copy + Default>(plane: &Plane<T>) -> Plane<T> {
    Plane::from_fn(plane.width.div_ceil(2), plane.height.div_ceil(2), |x, y| plane[(2 * x, 2 * y)])
}

/// Across, then down. The first and last rows are left as they are.
fn mode_filter(levels: &Plane) -> Plane {
    let (width, height) = (levels.width, levels.height);
    let across = Plane::from_fn(width, height, |x, y| match x == 0 || x == width - 1 {
        true => levels[(x, y)],
        false => mode(levels[(x - 1, y)], levels[(x, y)], levels[(x + 1, y)]),
    });
    Plane::from_fn(width, height, |x, y| match y == 0 || y == height - 1 {
        true => levels[(x, y)],
        false => mode(across[(x, y - 1)], across[(x, y)], across[(x, y + 1)]),
    })
}

/// Slides a histogram of the window's flat pixels along each row.
fn scores(levels: &Plane, flat: &Plane<bool>, radius: usize, visibility: &Visibility) -> Vec<f32> {
    let mut scores = Vec::with_capacity(levels.samples.len());
    for y in 0..levels.height {
        let flat_levels_in = |x: usize| {
            let rows = around(y, radius, levels.height).filter(move |&row| flat[(x, row)]);
            rows.map(move |row| usize::from(levels[(x, row)]))
        };
        let mut histogram = [0; 1025];
        let mut counted = 0..0;
        for x in 0..levels.width {
            if !flat[(x, y)] {
                scores.push(0.0);
                continue;
            }
            let window = around(x, radius, levels.width);
            let leaving = counted.start..window.start.min(counted.end);
            let entering = counted.end.max(window.start)..window.end;
            leaving.flat_map(flat_levels_in).for_each(|level| histogram[level] -= 1);
            entering.flat_map(flat_levels_in).for_each(|level| histogram[level] += 1);
            counted = window;
            scores.push(score(levels[(x, y)], &histogram, visibility));
        }
    }
    scores
}

/// The best that any visible step, up or down, scores.
fn score(level: u16, histogram: &[u16], visibility: &Visibility) -> f32 {
    let count = |offset: isize| {
        let index = usize::from(level).checked_add_signed(offset);
        index.and_then(|index| histogram.get(index)).copied().unwrap_or(0)
    };
    let visible = (1..)
        .zip(&*visibility.steps)
        .filter(|(_, step)| (step.darkest..=step.brightest).contains(&level));
    visible
        .map(|(size, step)| visibility.score(step, count(0), count(size).max(count(-size))))
        .fold(0.0, f32::max)
}
