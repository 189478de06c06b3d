use std::array;

use super::gaussian::Gaussian;
use super::picture::Picture;
use super::{FloatVif, RowSums, SCALES};
use crate::video::frame::Plane;

pub fn sum_scales(vif: &FloatVif, pictures: &[Picture; 2]) -> [RowSums; SCALES] {
    let mut planes = pictures.each_ref().map(|picture| vif.sampler.plane(picture));
    array::from_fn(|scale| {
        let filter = &vif.filters[scale];
        if scale > 0 {
            planes = planes.each_ref().map(|plane| filter.decimate(plane, 2));
        }
        (0..planes[0].height).map(|y| sum_row(vif, filter, &planes, y)).collect()
    })
}

fn sum_row(vif: &FloatVif, filter: &Gaussian, [r, d]: &[Plane<f32>; 2], y: usize) -> [f32; 2] {
    let size = (r.width, r.height);
    let mean = |of: &Plane<f32>| filter.blur_row(size, y, |x, y| of[(x, y)]);
    let product =
        |a: &Plane<f32>, b: &Plane<f32>| filter.blur_row(size, y, |x, y| a[(x, y)] * b[(x, y)]);
    let moments = [mean(r), mean(d), product(r, r), product(d, d), product(r, d)];
    (0..r.width)
        .map(|x| vif.channel.information(moments.each_ref().map(|row| row[x])))
        .fold([0.0; 2], |[kept, offered], terms| [kept + terms[0], offered + terms[1]])
}
