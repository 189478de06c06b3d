use super::speed::{DECIMATION, Speed};
use crate::video::float_vif::picture::Picture;
use crate::video::frame::Plane;

/// The decimated picture less its local mean.
pub fn detail(speed: &Speed, picture: &Picture) -> Plane<f32> {
    let small = speed.antialias.decimate(&speed.sampler.plane(picture), DECIMATION);
    let means = speed.local_mean.decimate(&small, 1);
    Plane::from_fn(small.width, small.height, |x, y| small[(x, y)] - means[(x, y)])
}
