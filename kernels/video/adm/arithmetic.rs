//! What ADM does to single coefficients, in whichever numbers a variant uses.

use std::ops::{Add, Sub};

/// The square of the cosine of one degree.
pub const ALIGNED_COSINE_SQUARED: f32 = 0.999_695_4;

/// Horizontal, vertical and diagonal detail.
pub type Bands<T> = [T; 3];

/// One row's sums of cubes: of the reference's detail, of the detail that the distorted frame
/// restores, and of what it adds.
pub type RowSums<T> = [Bands<T>; 3];

/// How much a point's detail raises the threshold below which other detail is not seen.
#[derive(Clone, Copy, Default)]
pub struct Mask<T> {
    /// At each of the nine points around it, itself included.
    pub around: T,
    /// At the point itself, in addition.
    pub extra: T,
}

/// The arithmetic of one scale.
pub trait Arithmetic {
    type Value: Copy + Default + Sub<Output = Self::Value>;
    type Threshold: Copy + Default + Add<Output = Self::Threshold>;
    type Sum: Copy + Default + Add<Output = Self::Sum>;

    /// The low and the high pass of four values of a column.
    fn filter_column(&self, values: [Self::Value; 4]) -> [Self::Value; 2];
    /// The same along a row of the columns' results.
    fn filter_row(&self, values: [Self::Value; 4]) -> [Self::Value; 2];
    /// Whether two (horizontal, vertical) details point within one degree of each other.
    fn aligned(&self, reference: [Self::Value; 2], distorted: [Self::Value; 2]) -> bool;
    /// The part of `distorted` that comes from `reference`. Aligned detail may have been amplified.
    fn restore(&self, reference: Self::Value, distorted: Self::Value, aligned: bool)
    -> Self::Value;
    fn mask(&self, detail: Bands<Self::Value>) -> Mask<Self::Threshold>;
}

/// The terms of [`RowSums`].
pub trait Cubes: Arithmetic {
    /// The cube of as much of a weighted detail as exceeds the threshold.
    fn visible_cube(
        &self,
        band: usize,
        detail: Self::Value,
        threshold: Self::Threshold,
    ) -> Self::Sum;
    fn reference_cube(&self, band: usize, detail: Self::Value) -> Self::Sum;
}
