use crate::video::frame::Plane;

pub fn squared_error(reference: &Plane, distorted: &Plane) -> u64 {
    let pairs = reference.samples.iter().zip(&distorted.samples);
    pairs.map(|(&a, &b)| u64::from(a.abs_diff(b)).pow(2)).sum()
}
