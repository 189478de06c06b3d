use crate::video::frame::Plane;

/// The square in single precision, which rounds past 12 bits. It is still a whole number.
#[inline(always)]
pub fn square(value: u16) -> u64 {
    u64::from((f32::from(value) * f32::from(value)) as u32)
}

pub fn sums(plane: &Plane) -> [u64; 2] {
    let values = || plane.samples.iter().copied();
    [values().map(u64::from).sum(), values().map(square).sum()]
}
