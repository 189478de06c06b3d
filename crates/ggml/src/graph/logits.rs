//! What a run gives, and how far that is from another run's.

use std::path::Path;

use anyhow::{Result, ensure};
use ulpgate_formats::files::write_atomically;
use ulpgate_formats::tensor::{Element, write_npy_header};

/// Models give tokens that they never choose the lowest f32, or minus infinity.
const MASK: f32 = 1e30;

/// A row for each token, or one for all where a model pools its embeddings.
#[derive(Clone, Default)]
pub struct Logits {
    pub rows: Vec<Vec<f32>>,
    pub are_embeddings: bool,
}

impl Logits {
    /// Other values in the same shape.
    pub fn like(&self, bytes: &[u8]) -> Result<Self> {
        let values: Vec<f32> = bytemuck::pod_collect_to_vec(bytes);
        ensure!(values.len() == self.rows.len() * self.width(), "the logits differ in shape");
        Ok(Self { rows: values.chunks(self.width()).map(Into::into).collect(), ..*self })
    }

    pub fn width(&self) -> usize {
        self.rows.first().map_or(1, Vec::len)
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        write_atomically(path, |out| {
            write_npy_header(out, Element::F32, &[self.rows.len() as u64, self.width() as u64])?;
            Ok(self.rows.iter().try_for_each(|row| out.write_all(bytemuck::cast_slice(row)))?)
        })
    }

    /// For each row, the length of its difference from `other`'s, as a share of that one's length.
    pub fn distances(&self, other: &Self) -> Vec<f64> {
        let of_row = |(own, other): (&Vec<f32>, &Vec<f32>)| {
            let is_plain = |&(a, b): &(&f32, &f32)| a.abs() < MASK && b.abs() < MASK;
            let pairs = || own.iter().zip(other);
            if pairs().any(|pair| !is_plain(&pair) && pair.0 != pair.1) {
                return f64::MAX;
            }
            let length = |value: fn(f32, f32) -> f32| {
                let values = pairs().filter(is_plain).map(|(&a, &b)| f64::from(value(a, b)));
                let (count, sum) =
                    values.clone().fold((0.0, 0.0), |(n, sum), x| (n + 1.0, sum + x));
                // What is added to all of a token's logits changes no probability.
                let mean = if self.are_embeddings { 0.0 } else { sum / count };
                values.map(|x| (x - mean).powi(2)).sum::<f64>().sqrt()
            };
            match length(|a, b| a - b) {
                0.0 => 0.0,
                apart => (apart / length(|_, b| b)).min(f64::MAX),
            }
        };
        self.rows.iter().zip(&other.rows).map(of_row).collect()
    }
}
