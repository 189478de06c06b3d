//! The npy files of one operation on one tensor, written a piece at a time.

use std::io::Write;

use anyhow::{Result, ensure};
use bytemuck::Pod;
use ulpgate_formats::gguf::operation::Part;
use ulpgate_formats::tensor::{Element, write_npy_header};

use super::estimate::Estimate;

pub struct Array<'a> {
    out: Box<dyn Write + 'a>,
    bytes_left: u64,
}

impl<'a> Array<'a> {
    pub fn new(mut out: impl Write + 'a, part: &Part, element: Element) -> Result<Self> {
        write_npy_header(&mut out, element, &part.shape)?;
        Ok(Self { out: Box::new(out), bytes_left: part.values() * element.size() as u64 })
    }

    pub fn put<T: Pod>(&mut self, values: &[T]) -> Result<()> {
        let bytes = size_of_val(values) as u64;
        ensure!(bytes <= self.bytes_left, "an operation gave more values than its shape holds");
        self.bytes_left -= bytes;
        Ok(self.out.write_all(bytemuck::cast_slice(values))?)
    }

    pub fn finish(mut self) -> Result<()> {
        ensure!(self.bytes_left == 0, "an operation gave fewer values than its shape holds");
        Ok(self.out.flush()?)
    }
}

/// Writes the values to the first of `arrays` and their bounds to the second.
pub fn put_estimates(arrays: &mut [Array], estimates: &[Estimate]) -> Result<()> {
    arrays[0].put(&estimates.iter().map(|estimate| estimate.value).collect::<Vec<_>>())?;
    arrays[1].put(&estimates.iter().map(|estimate| estimate.bound).collect::<Vec<_>>())
}
