//! Small images of two frames and of their difference, for a report to carry.

use anyhow::{Context, Result};
use data_encoding::BASE64;
use ulpgate_formats::picture::{Layout, Plane, png};
use ulpgate_judge::Region;

use crate::report::picture::{Previews, Sample, View};

const LONGEST_SIDE: usize = 320;
const CLOSE_UP: usize = 32;

/// A difference above `most` is drawn as past the limit.
pub fn of(layout: &Layout, frames: [&[u8]; 2], worst: &Sample, most: u16) -> Result<Previews> {
    let (planes, peak, largest) =
        (layout.planes(), layout.format.peak(), worst.a.abs_diff(worst.b));
    let own = planes.iter().find(|plane| worst.plane.starts_with(plane.name));
    let (across, down) = own.context("the worst sample is in no plane")?.shifts;
    let around = |centre: usize, length: usize| {
        let first = centre.saturating_sub(CLOSE_UP / 2).min(length.saturating_sub(CLOSE_UP));
        (first, length.min(first + CLOSE_UP) - 1)
    };
    let (left, right) = around(worst.x << across, layout.width);
    let (top, bottom) = around(worst.y << down, layout.height);
    let near = Region { left, top, right, bottom };
    let all = Region { left: 0, top: 0, right: layout.width - 1, bottom: layout.height - 1 };
    let painter = Painter { planes, frames, peak, most, largest };
    let close_up = (near != all).then(|| painter.view(near)).transpose()?;
    Ok(Previews { frame: worst.frame, whole: painter.view(all)?, close_up })
}

struct Painter<'a> {
    planes: Vec<Plane>,
    frames: [&'a [u8]; 2],
    peak: u16,
    most: u16,
    largest: u16,
}

impl Painter<'_> {
    fn view(&self, region: Region) -> Result<View> {
        let sides = [region.right + 1 - region.left, region.bottom + 1 - region.top];
        let scale = sides[0].max(sides[1]).div_ceil(LONGEST_SIDE);
        let [width, height] = sides.map(|side| side.div_ceil(scale));
        // Each pixel of the view stands for a square of the frame's.
        let squares = || {
            (0..width * height).map(|at| {
                let (left, top) =
                    (region.left + at % width * scale, region.top + at / width * scale);
                let (right, bottom) = (left + scale - 1, top + scale - 1);
                Region {
                    left,
                    top,
                    right: right.min(region.right),
                    bottom: bottom.min(region.bottom),
                }
            })
        };
        let uri = |pixels: Vec<[u8; 3]>| -> Result<String> {
            Ok(format!("data:image/png;base64,{}", BASE64.encode(&png::encode(width, &pixels)?)))
        };
        let [a, b] = self
            .frames
            .map(|frame| uri(squares().map(|square| self.colour(frame, square)).collect()));
        let difference = uri(squares().map(|square| self.difference(square)).collect())?;
        Ok(View { region, width, height, a: a?, b: b?, difference })
    }

    /// YUV is taken for BT.601 of limited range, which is near enough to know a picture by.
    fn colour(&self, frame: &[u8], square: Region) -> [u8; 3] {
        let level = |name: char| {
            let plane = self.planes.iter().find(|plane| plane.name == name)?;
            let (sum, count) = places(plane, square).fold((0, 0), |(sum, count), (x, y)| {
                (sum + u32::from(plane.sample(frame, x, y)), count + 1)
            });
            Some(sum as f32 / count as f32 * 255.0 / f32::from(self.peak))
        };
        let levels = match [level('Y'), level('U'), level('V')] {
            [Some(y), Some(u), Some(v)] => {
                let (y, u, v) = (1.164 * (y - 16.0), u - 128.0, v - 128.0);
                [y + 1.596 * v, y - 0.392 * u - 0.813 * v, y + 2.017 * u]
            }
            [Some(grey), ..] => [grey; 3],
            _ => ['R', 'G', 'B'].map(|name| level(name).unwrap_or(0.0)),
        };
        levels.map(|level| level.round() as u8)
    }

    fn difference(&self, square: Region) -> [u8; 3] {
        let [a, b] = self.frames;
        let of_planes = self.planes.iter().flat_map(|plane| {
            places(plane, square)
                .map(|(x, y)| plane.sample(a, x, y).abs_diff(plane.sample(b, x, y)))
        });
        let abs = of_planes.max().unwrap_or(0);
        // The least difference must still be plain to see.
        let level = (128 + 127 * u32::from(abs) / u32::from(self.largest)) as u8;
        match abs {
            0 => [0; 3],
            _ if abs > self.most => [level, level / 5, level / 5],
            _ => [level / 5, level / 2, level],
        }
    }
}

/// The samples of a plane that lie under these pixels.
fn places(plane: &Plane, pixels: Region) -> impl Iterator<Item = (usize, usize)> {
    let (Region { left, top, right, bottom }, (across, down)) = (pixels, plane.shifts);
    let row = move |y| (left >> across..=right >> across).map(move |x| (x, y));
    (top >> down..=bottom >> down).flat_map(row)
}
