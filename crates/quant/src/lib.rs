//! ggml's tensor types as numbers, for the bundled kernels and the f64 twins alike.
//!
//! What a kernel calls for each value is `#[inline]`: no other function is inlined across crates.

pub mod blocks;
pub mod estimate;
pub mod level;
