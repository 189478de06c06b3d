//! Where in a plane the differences lie, and whether they keep to a shape that names their cause.

use std::collections::HashSet;
use std::ops::Range;

use serde::{Deserialize, Serialize};

/// The sizes of codecs' blocks, and the widths of vector loops.
const SIZES: [usize; 5] = [4, 8, 16, 32, 64];
const DEEPEST_EDGE: usize = 32;
/// No loop filter changes more samples on each side of a block's border.
const WIDEST_REACH: usize = 7;
/// A grid is named only if scattered differences would fit it less often than this.
const CHANCE: f64 = 0.01;

/// A box of samples. Both ends count: `right` is its last column and `bottom` its last row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Region {
    pub left: usize,
    pub top: usize,
    pub right: usize,
    pub bottom: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    Left,
    Right,
    Top,
    Bottom,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "kind")]
pub enum Pattern {
    /// The last `columns`, which a loop that takes `step` samples at a time leaves over.
    Tail { columns: usize, step: usize },
    /// Within `depth` samples of these sides.
    Edge { sides: Vec<Side>, depth: usize },
    /// Whole blocks of a grid.
    Blocks { size: usize, count: usize },
    /// Within `reach` samples of the borders between a grid's blocks.
    Grid { size: usize, reach: usize },
}

/// The samples of a plane whose mark is `least` or more.
pub struct Footprint<'a> {
    marks: &'a [u8],
    least: u8,
    width: usize,
    height: usize,
    pub region: Region,
}

impl<'a> Footprint<'a> {
    /// `None` if it has no sample.
    pub fn of(marks: &'a [u8], width: usize, least: u8) -> Option<Self> {
        let is_marked = |mark: &u8| *mark >= least;
        let of_row = |(y, row): (usize, &[u8])| {
            let (left, right) = (row.iter().position(is_marked)?, row.iter().rposition(is_marked)?);
            Some(Region { left, top: y, right, bottom: y })
        };
        let region = marks.chunks(width).enumerate().filter_map(of_row).reduce(|all, row| {
            let (left, right) = (all.left.min(row.left), all.right.max(row.right));
            Region { left, right, top: all.top, bottom: row.bottom }
        })?;
        Some(Self { marks, least, width, height: marks.len() / width, region })
    }

    pub fn pattern(&self) -> Option<Pattern> {
        // One or two samples lie in any shape.
        self.samples().nth(2)?;
        self.tail().or_else(|| self.edge()).or_else(|| self.blocks()).or_else(|| self.grid())
    }

    fn samples(&self) -> impl Iterator<Item = (usize, usize)> {
        let Region { left, top, right, bottom } = self.region;
        self.within(left..right + 1, top..bottom + 1)
    }

    fn within(&self, xs: Range<usize>, ys: Range<usize>) -> impl Iterator<Item = (usize, usize)> {
        let all = ys.flat_map(move |y| xs.clone().map(move |x| (x, y)));
        all.filter(|(x, y)| self.marks[y * self.width + x] >= self.least)
    }

    /// Whether it spans half of the width, and half of the height.
    fn spread(&self) -> [bool; 2] {
        let Region { left, top, right, bottom } = self.region;
        [2 * (right - left + 1) >= self.width, 2 * (bottom - top + 1) >= self.height]
    }

    fn tail(&self) -> Option<Pattern> {
        let Region { left, right, .. } = self.region;
        let step = SIZES.into_iter().find(|step| self.width - self.width % step <= left)?;
        let columns = self.width % step;
        let fills_it = right + 1 == self.width || left == self.width - columns;
        let is_most_of_it = 2 * (self.width - left) > columns;
        (self.width > step && fills_it && is_most_of_it && self.spread()[1])
            .then_some(Pattern::Tail { columns, step })
    }

    fn edge(&self) -> Option<Pattern> {
        const SIDES: [Side; 4] = [Side::Left, Side::Right, Side::Top, Side::Bottom];
        let depths = |(x, y): (usize, usize)| [x + 1, self.width - x, y + 1, self.height - y];
        let deepest = |length: usize| (length / 4).clamp(1, DEEPEST_EDGE);
        let Region { left, top, right, bottom } = self.region;
        let (near, far) = (depths((left, top)), depths((right, bottom)));
        let touches = [near[0], far[1], near[2], far[3]].map(|depth| depth == 1);
        let alone = [far[0], near[1], far[2], near[3]];
        let is_along = |side: usize| touches[side] && self.spread()[1 - side / 2];
        let fits = |&side: &usize| {
            is_along(side) && alone[side] <= deepest([self.width, self.height][side / 2])
        };
        if let Some(side) = (0..4).filter(fits).min_by_key(|&side| alone[side]) {
            return Some(Pattern::Edge { sides: vec![SIDES[side]], depth: alone[side] });
        }
        let most = deepest(self.width.min(self.height));
        let depth = self.samples().try_fold(0, |depth, sample| {
            let own = depths(sample).into_iter().min()?;
            (own <= most).then_some(own.max(depth))
        })?;
        // A sample in a corner speaks for neither of its sides.
        let is_only_near = |side: usize, sample| {
            (0..4).all(|other| (depths(sample)[other] <= depth) == (other == side))
        };
        let own = (0..4).filter(|&side| self.samples().any(|sample| is_only_near(side, sample)));
        let own: Vec<_> = own.collect();
        let is_covered = |sample| own.iter().any(|&side| depths(sample)[side] <= depth);
        (own.iter().all(|&side| is_along(side)) && self.samples().all(is_covered))
            .then(|| Pattern::Edge { sides: own.iter().map(|&side| SIDES[side]).collect(), depth })
    }

    fn blocks(&self) -> Option<Pattern> {
        SIZES.into_iter().rev().find_map(|size| {
            let spans = |length: usize| {
                (0..length).step_by(size).map(move |start| start..length.min(start + size))
            };
            let (mut count, mut all) = (0, 0);
            for ys in spans(self.height) {
                for xs in spans(self.width) {
                    let marked = self.within(xs.clone(), ys.clone()).count();
                    // A wrong block may have right samples by chance, though no whole border.
                    let columns = [xs.start, xs.end - 1].map(|x| (x..x + 1, ys.clone()));
                    let rows = [ys.start, ys.end - 1].map(|y| (xs.clone(), y..y + 1));
                    let mut borders = columns.into_iter().chain(rows);
                    let is_full = 5 * marked > 4 * xs.len() * ys.len()
                        && borders.all(|(xs, ys)| self.within(xs, ys).next().is_some());
                    if marked > 0 && !is_full {
                        return None;
                    }
                    (count, all) = (count + usize::from(is_full), all + 1);
                }
            }
            (count < all).then_some(Pattern::Blocks { size, count })
        })
    }

    /// Of the grids that fit, the one that covers least of the plane.
    fn grid(&self) -> Option<Pattern> {
        let directions = [[true, false], [false, true], [true, true]];
        let all = SIZES.into_iter().flat_map(|size| directions.map(|lines| (size, lines)));
        let fitting = all.filter_map(|(size, lines)| self.on_lines(size, lines));
        fitting.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, pattern)| pattern)
    }

    /// `directions` says whether the grid has upright lines, and level ones.
    fn on_lines(&self, size: usize, directions: [bool; 2]) -> Option<(f64, Pattern)> {
        let distances = |(x, y): (usize, usize)| {
            let distance = |at: usize| (at % size + 1).min(size - at % size);
            [(x, directions[0]), (y, directions[1])]
                .map(|(at, has_lines)| if has_lines { distance(at) } else { usize::MAX })
        };
        let reach = self.samples().try_fold(0, |reach, sample| {
            let own = distances(sample).into_iter().min()?;
            (own < size / 2 && own <= WIDEST_REACH).then_some(own.max(reach))
        })?;
        let line = |(x, y)| match distances((x, y)).map(|distance| distance <= reach) {
            [true, false] => Some((0, (x + size / 2) / size)),
            [false, true] => Some((1, (y + size / 2) / size)),
            _ => None,
        };
        let lines: HashSet<_> = self.samples().filter_map(line).collect();
        let spared = 1.0 - 2.0 * reach as f64 / size as f64;
        let covered = 1.0 - if directions == [true; 2] { spared * spared } else { spared };
        (lines.len() >= 3 && covered.powi(lines.len() as i32) < CHANCE)
            .then_some((covered, Pattern::Grid { size, reach }))
    }
}

#[cfg(test)]
mod tests {
    use super::Side::*;
    use super::*;

    fn pattern(width: usize, is_marked: impl Fn(usize, usize) -> bool) -> Option<Pattern> {
        let marks = (0..width * 96).map(|at| u8::from(is_marked(at % width, at / width)));
        Footprint::of(&marks.collect::<Vec<_>>(), width, 1).unwrap().pattern()
    }

    #[test]
    fn each_shape_is_named() {
        let edge = |sides: &[Side], depth| Some(Pattern::Edge { sides: sides.into(), depth });
        assert_eq!(pattern(203, |x, _| x >= 192), Some(Pattern::Tail { columns: 11, step: 16 }));
        assert_eq!(pattern(128, |x, _| x >= 126), edge(&[Right], 2));
        assert_eq!(pattern(203, |_, y| y == 95), edge(&[Bottom], 1));
        assert_eq!(pattern(203, |x, y| x < 2 || y < 1), edge(&[Left, Top], 2));
        assert_eq!(
            pattern(128, |x, y| x % 127 * (y % 95) == 0),
            edge(&[Left, Right, Top, Bottom], 1)
        );
        let blocks = |x, y| matches!((x / 16, y / 16), (2, 1) | (5, 4));
        assert_eq!(pattern(128, blocks), Some(Pattern::Blocks { size: 16, count: 2 }));
        let grid = |size, reach| Some(Pattern::Grid { size, reach });
        assert_eq!(pattern(128, |x, y| x % 8 == 0 || y % 8 == 0), grid(8, 1));
        assert_eq!(pattern(128, |x, _| (x + 2) % 16 < 4), grid(16, 2));
    }

    #[test]
    fn what_has_no_shape_gets_no_name() {
        assert_eq!(pattern(203, |_, _| true), None);
        assert_eq!(pattern(203, |x, y| (x, y) == (202, 0)), None);
        assert_eq!(pattern(203, |x, y| (37..70).contains(&x) && (21..50).contains(&y)), None);
        assert_eq!(pattern(203, |x, y| x == 64 || y == 32), None);
        for one_in in [2, 10, 300, 2000] {
            let scattered = |x: usize, y: usize| {
                let hash = blake3::hash(&[x as u8, y as u8]);
                u16::from_le_bytes([hash.as_bytes()[0], hash.as_bytes()[1]]).is_multiple_of(one_in)
            };
            assert_eq!(pattern(203, scattered), None, "one in {one_in}");
        }
    }
}
