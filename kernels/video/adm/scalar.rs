use std::array;

use super::arithmetic::{Arithmetic, Bands, Cubes, Mask, RowSums};
use super::layout::{Layout, taps_from};
use crate::video::frame::Plane;

/// The sums of every counted row, from the finest scale to the coarsest.
pub fn measure<A: Cubes>(
    scales: &[A],
    layouts: &[Layout],
    (reference, distorted): (&Plane, &Plane),
    centre: impl Fn(u16) -> A::Value,
) -> Vec<RowSums<A::Sum>> {
    let mut images = [reference, distorted].map(|plane| map(plane, &centre));
    let mut sums = Vec::new();
    for (scale, layout) in scales.iter().zip(layouts) {
        let [reference, distorted] = images.map(|image| transform(scale, &image));
        let details = [&reference, &distorted].map(|side| map(side, |(_, detail)| detail));
        sums.extend(compare(scale, layout, &details[0], &details[1]));
        images = [&reference, &distorted].map(|side| map(side, |(low, _)| low));
    }
    sums
}

fn map<T: Copy, U: Copy + Default>(plane: &Plane<T>, convert: impl Fn(T) -> U) -> Plane<U> {
    Plane::from_fn(plane.width, plane.height, |x, y| convert(plane[(x, y)]))
}

/// One level of the wavelet transform: the image at half its size, and the detail that this loses.
fn transform<A: Arithmetic>(
    scale: &A,
    image: &Plane<A::Value>,
) -> Plane<(A::Value, Bands<A::Value>)> {
    let columns = Plane::from_fn(image.width, image.height.div_ceil(2), |x, y| {
        scale.filter_column(taps_from(2 * y, image.height).map(|y| image[(x, y)]))
    });
    Plane::from_fn(image.width.div_ceil(2), columns.height, |x, y| {
        let taps = taps_from(2 * x, image.width).map(|x| columns[(x, y)]);
        let [low, vertical] = scale.filter_row(taps.map(|[low, _]| low));
        let [horizontal, diagonal] = scale.filter_row(taps.map(|[_, high]| high));
        (low, [horizontal, vertical, diagonal])
    })
}

/// Splits the distorted detail into what is restored and what is added. Each masks the other.
fn compare<A: Cubes>(
    scale: &A,
    layout: &Layout,
    reference: &Plane<Bands<A::Value>>,
    distorted: &Plane<Bands<A::Value>>,
) -> Vec<RowSums<A::Sum>> {
    let restored = Plane::<Bands<_>>::from_fn(reference.width, reference.height, |x, y| {
        let (reference, distorted) = (reference[(x, y)], distorted[(x, y)]);
        let aligned = scale.aligned([reference[0], reference[1]], [distorted[0], distorted[1]]);
        array::from_fn(|band| scale.restore(reference[band], distorted[band], aligned))
    });
    let added = Plane::<Bands<_>>::from_fn(reference.width, reference.height, |x, y| {
        array::from_fn(|band| distorted[(x, y)][band] - restored[(x, y)][band])
    });
    let masks = [&added, &restored].map(|part| map(part, |detail| scale.mask(detail)));

    let sum_row = |y| {
        let mut sums = RowSums::<A::Sum>::default();
        for x in layout.x.counted() {
            let [by_added, by_restored] = masks.each_ref().map(|masks| threshold::<A>(masks, x, y));
            for band in 0..3 {
                let cubes = [
                    scale.reference_cube(band, reference[(x, y)][band]),
                    scale.visible_cube(band, restored[(x, y)][band], by_added),
                    scale.visible_cube(band, added[(x, y)][band], by_restored),
                ];
                for (sums, cube) in sums.iter_mut().zip(cubes) {
                    sums[band] = sums[band] + cube;
                }
            }
        }
        sums
    };
    layout.y.counted().map(sum_row).collect()
}

fn threshold<A: Arithmetic>(masks: &Plane<Mask<A::Threshold>>, x: usize, y: usize) -> A::Threshold {
    let [left, middle, right] = taps_from(x, masks.width).map(|x| {
        let [above, beside, below] = taps_from(y, masks.height).map(|y| masks[(x, y)].around);
        above + beside + below
    });
    left + middle + right + masks[(x, y)].extra
}
