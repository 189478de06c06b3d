//! Ops over a sliding window: pools and convolutions.

use anyhow::{Result, ensure};
use ulpgate_formats::gguf::TensorType;
use ulpgate_quant::estimate::Estimate;

use super::{HALF_U, Node, U, unknown};
use crate::graph::fit::Fit;
use crate::graph::operand::Dense;

/// How a window moves along the first two axes.
struct Sliding {
    stride: [i32; 2],
    padding: [i32; 2],
    dilation: [i32; 2],
}

impl Sliding {
    /// From the first six parameters.
    fn of(node: &Node<'_>) -> Self {
        let [stride, padding, dilation] = [0, 2, 4].map(|at| [node.whole(at), node.whole(at + 1)]);
        Self { stride, padding, dilation }
    }

    /// The value under one tap of the window at `at`, unless that is in the padding.
    fn under(
        &self,
        image: &Dense,
        at: [usize; 2],
        tap: [usize; 2],
        plane: [usize; 2],
    ) -> Option<f64> {
        let [x, y] = [0, 1].map(|axis| {
            let moved = at[axis] as i64 * i64::from(self.stride[axis]);
            let place = moved + tap[axis] as i64 * i64::from(self.dilation[axis]);
            let place = usize::try_from(place - i64::from(self.padding[axis])).ok();
            place.filter(|&place| place < image.shape[axis])
        });
        Some(image.at([x?, y?, plane[0], plane[1]]))
    }
}

fn taps([width, height]: [usize; 2]) -> impl Iterator<Item = [usize; 2]> {
    (0..width * height).map(move |tap| [tap % width, tap / width])
}

pub fn pool(node: &Node<'_>) -> Result<Fit> {
    let (image, is_mean, is_flat) =
        (node.values(0)?, node.one_of(0, &[0, 1])? == 1, node.name() == "POOL_1D");
    let pair = |index: usize, across: i32| match is_flat {
        true => [node.whole(1 + index), across],
        false => [node.whole(1 + 2 * index), node.whole(2 + 2 * index)],
    };
    let size = pair(0, 1).map(|size| size.max(0) as usize);
    let sliding = Sliding { stride: pair(1, 1), padding: pair(2, 0), dilation: [1; 2] };
    node.each(|[x, y, i2, i3]| {
        let values = || taps(size).filter_map(|tap| sliding.under(&image, [x, y], tap, [i2, i3]));
        // Only the mean over two axes counts the padding.
        let count = if is_flat { values().count() } else { size[0] * size[1] };
        match is_mean {
            true => Estimate::sum(values().map(|value| value / count as f64), 6.0),
            false => Estimate::exactly(values().fold(f32::MIN.into(), f64::max)),
        }
    })
}

/// Each window as a row, so that a convolution becomes a product.
pub fn columns(node: &Node<'_>) -> Result<Fit> {
    let (kernel, mut image, mut sliding) =
        (node.operand(0)?.shape, node.values(1)?, Sliding::of(node));
    let is_flat = node.one_of(6, &[0, 1])? == 0;
    if is_flat {
        (image.shape, sliding.padding[1]) =
            ([image.shape[0], 1, image.shape[1], image.shape[2]], 0);
    }
    let (width, height) = (kernel[0], if is_flat { 1 } else { kernel[1] });
    node.each(|[index, x, i2, i3]| {
        let (y, batch) = if is_flat { (0, i2) } else { (i2, i3) };
        let (tap, channel) = ([index % width, index / width % height], index / width / height);
        Estimate::exactly(sliding.under(&image, [x, y], tap, [channel, batch]).unwrap_or(0.0))
    })
}

/// An input is rounded to the kernel's type, and by a GPU's matrix units to 16 bits.
fn roundings(node: &Node<'_>) -> Result<f64> {
    Ok(match node.operand(0)?.kind {
        TensorType::F32 if !node.is_on_gpu() => 2.0,
        TensorType::BF16 => 32.0 * HALF_U / U,
        _ => 4.0 * HALF_U / U,
    })
}

pub fn convolve(node: &Node<'_>) -> Result<Fit> {
    let (kernel, image, sliding) = (node.values(0)?, node.values(1)?, &Sliding::of(node));
    let (is_by_channel, roundings) = (node.name() == "CONV_2D_DW", roundings(node)?);
    let (kernel, image) = (&kernel, &image);
    node.each(|[x, y, out, batch]| {
        let terms = (0..kernel.shape[2]).flat_map(|within| {
            taps([kernel.shape[0], kernel.shape[1]]).filter_map(move |tap| {
                let channel = if is_by_channel { out } else { within };
                let value = sliding.under(image, [x, y], tap, [channel, batch])?;
                Some(value * kernel.at([tap[0], tap[1], within, out]))
            })
        });
        Estimate::sum(terms, roundings)
    })
}

/// The inputs whose windows reach `place`, each with the tap that does.
fn reaching(
    place: usize,
    stride: usize,
    taps: usize,
    inputs: usize,
) -> impl Iterator<Item = [usize; 2]> {
    let all = (place % stride..taps.min(place + 1)).step_by(stride);
    all.map(move |tap| [(place - tap) / stride, tap]).filter(move |&[input, _]| input < inputs)
}

fn stride_of(node: &Node<'_>) -> Result<usize> {
    ensure!(node.whole(0) > 0, unknown("a stride below 1"));
    Ok(node.whole(0) as usize)
}

/// The transposed convolution over one axis.
pub fn spread(node: &Node<'_>) -> Result<Fit> {
    // No padding and no dilation.
    node.one_of(1, &[0])?;
    node.one_of(2, &[1])?;
    let (kernel, signal, stride, roundings) =
        (node.values(0)?, node.values(1)?, stride_of(node)?, roundings(node)?);
    let (kernel, signal) = (&kernel, &signal);
    node.each(|[place, out, ..]| {
        let terms =
            reaching(place, stride, kernel.shape[0], signal.shape[0]).flat_map(|[input, tap]| {
                (0..kernel.shape[2])
                    .map(move |it| kernel.at([tap, out, it, 0]) * signal.at([input, it, 0, 0]))
            });
        Estimate::sum(terms, roundings)
    })
}

/// Adds up windows that are given as rows.
pub fn overlap(node: &Node<'_>) -> Result<Fit> {
    let (windows, stride, padding) =
        (node.values(0)?, stride_of(node)?, node.whole(2).max(0) as usize);
    let taps = windows.shape[0] / node.shape()[1];
    node.each(|[place, out, ..]| {
        let terms = reaching(place + padding, stride, taps, windows.shape[1]);
        Estimate::sum(terms.map(|[input, tap]| windows.at([out * taps + tap, input, 0, 0])), 0.0)
    })
}
