use std::array;

use super::Ssimulacra2;
use super::blur::{self, ECHO, LAG};
use super::colour::linear;
use super::errors::{Errors, RUN, errors, structure_error, sum_columns};
use super::score::{ScaleSums, weighs_structure};
use crate::video::frame::{Frame, Plane};

type Image = Plane<[f32; 3]>;

pub fn measure(metric: &Ssimulacra2, frame: &Frame<Plane>) -> Vec<ScaleSums> {
    let mut sides = [&frame.reference, &frame.distorted].map(|side| linear_rgb(metric, side));
    let mut scales = Vec::new();
    for (scale, &(width, height)) in metric.sizes.iter().enumerate() {
        let xyb = sides
            .each_ref()
            .map(|rgb| Plane::from_fn(width, height, |x, y| metric.colour.xyb(rgb[(x, y)])));
        scales.push(array::from_fn(|channel| {
            let pairs = |x, y| [xyb[0][(x, y)][channel], xyb[1][(x, y)][channel]];
            sum_errors(&Plane::from_fn(width, height, pairs), weighs_structure(scale, channel))
        }));
        sides = sides.each_ref().map(halve);
    }
    scales
}

fn linear_rgb(metric: &Ssimulacra2, [luma, cb, cr]: &[Plane; 3]) -> Image {
    let (across, down) = metric.chroma_shifts;
    Plane::from_fn(luma.width, luma.height, |x, y| {
        let chroma = (x >> across, y >> down);
        let encoded = metric.colour.encoded_rgb([luma[(x, y)], cb[chroma], cr[chroma]]);
        encoded.map(|encoded| linear(metric.curve(), encoded))
    })
}

/// The mean of each two by two pixels. An odd side repeats its last pixel.
fn halve(image: &Image) -> Image {
    Plane::from_fn(image.width.div_ceil(2), image.height.div_ceil(2), |x, y| {
        let (right, below) = ((2 * x + 1).min(image.width - 1), (2 * y + 1).min(image.height - 1));
        let block = [(2 * x, 2 * y), (right, 2 * y), (2 * x, below), (right, below)];
        array::from_fn(|channel| block.iter().map(|&at| image[at][channel]).sum::<f32>() * 0.25)
    })
}

fn sum_errors(pairs: &Plane<[f32; 2]>, with_structure: bool) -> [f64; 6] {
    let means = [blurred(pairs, |[x, _]| x), blurred(pairs, |[_, y]| y)];
    let products = with_structure.then(|| {
        [
            blurred(pairs, |[x, _]| x * x),
            blurred(pairs, |[_, y]| y * y),
            blurred(pairs, |[x, y]| x * y),
        ]
    });
    let errors_at = |at: (usize, usize)| {
        let (x, y) = (means[0][at], means[1][at]);
        let structure =
            |[xx, yy, xy]: &[Plane<f32>; 3]| structure_error([x, y, xx[at], yy[at], xy[at]]);
        errors(products.as_ref().map_or(0.0, structure), pairs[at], [x, y])
    };
    let add = |sums: Errors, terms: Errors| array::from_fn(|n| sums[n] + terms[n]);
    let mut columns = vec![Errors::default(); pairs.width];
    for start in (0..pairs.height + LAG).step_by(RUN) {
        let rows = start.saturating_sub(LAG)..pairs.height.min(start + RUN - LAG);
        for (x, column) in columns.iter_mut().enumerate() {
            *column = add(*column, rows.clone().map(|y| errors_at((x, y))).fold([0.0; 6], add));
        }
    }
    sum_columns(columns.into_iter())
}

fn blurred(pairs: &Plane<[f32; 2]>, term: impl Fn([f32; 2]) -> f32) -> Plane<f32> {
    let terms = Plane::from_fn(pairs.width, pairs.height, |x, y| term(pairs[(x, y)]));
    blur_rows_and_transpose(&blur_rows_and_transpose(&terms))
}

fn blur_rows_and_transpose(plane: &Plane<f32>) -> Plane<f32> {
    let mut out = Plane::from_fn(plane.height, plane.width, |_, _| 0.0);
    for y in 0..plane.height {
        let sample = |x: usize| plane.row(y).get(x).copied().unwrap_or(0.0);
        let (mut last, mut before) = ([0.0; 3], [0.0; 3]);
        for x in 0..plane.width + LAG {
            let fed = x.checked_sub(ECHO).map_or(0.0, sample) + sample(x);
            (last, before) = (blur::step(fed, last, before), last);
            if x >= LAG {
                out[(y, x - LAG)] = blur::total(last);
            }
        }
    }
    out
}
