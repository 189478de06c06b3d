//! The three error maps, at one pixel.

/// Structure error, added edges and lost edges; then the fourth power of each.
pub type Errors = [f32; 6];

pub const STABILISER: f32 = 0.0009;

/// Errors are summed in `f32` down runs of this many rows, and then run by run down each column.
/// The first run starts [`super::blur::LAG`] rows above the plane.
pub const RUN: usize = 16;

/// One minus SSIM, from the blurs of both sides, of their squares and of their product.
#[inline(always)]
pub fn structure_error([x, y, xx, yy, xy]: [f32; 5]) -> f32 {
    let luminance = 1.0 - (x - y) * (x - y);
    let shared = 2.0 * (xy - x * y) + STABILISER;
    let spread = (xx - x * x) + (yy - y * y) + STABILISER;
    // 1 - luminance * shared / spread, which the fork takes in double, without its cancellation.
    let error = ((spread - shared) + (1.0 - luminance) * shared) / spread;
    if error > 0.0 { error } else { 0.0 }
}

/// `pixels` and `blurred` hold the reference and then the distorted side.
#[inline(always)]
pub fn errors(structure: f32, pixels: [f32; 2], blurred: [f32; 2]) -> Errors {
    let (edge, distorted_edge) = ((pixels[0] - blurred[0]).abs(), (pixels[1] - blurred[1]).abs());
    let growth = (distorted_edge - edge) / (1.0 + edge);
    let added = if growth > 0.0 { growth } else { 0.0 };
    let lost = added - growth;
    [structure, added, lost, fourth_power(structure), fourth_power(added), fourth_power(lost)]
}

#[inline(always)]
fn fourth_power(error: f32) -> f32 {
    (error * error) * (error * error)
}

/// A plane's sums from its columns', left to right.
pub fn sum_columns(columns: impl Iterator<Item = Errors>) -> [f64; 6] {
    columns.fold([0.0; 6], |sums, column| std::array::from_fn(|n| sums[n] + f64::from(column[n])))
}
