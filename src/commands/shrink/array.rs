//! Cuts an npy array along each of its axes.

use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use half::f16;
use ulpgate_formats::tensor::{self, Element, Values, write_npy_header};

use super::search::{Axis, Cut};
use super::{Cutter, span};
use crate::case::Input;
use crate::files::write_atomically;

/// An array in memory, row-major and little-endian.
#[derive(Clone, Debug)]
pub struct Array {
    pub element: Element,
    pub shape: Vec<u64>,
    pub bytes: Vec<u8>,
}

impl Array {
    /// Reads the shape of an npy file, and its first `most` values.
    pub fn read(path: &Path, most: usize) -> Result<Self> {
        let tensor = tensor::open(path)?.pop().context("it holds no array")?;
        let is_plain = !tensor.is_complex && !matches!(tensor.element, Element::Small(_));
        ensure!(is_plain, "{}: complex and FP8 inputs cannot be cut or drawn", path.display());
        let (element, mut reader, mut bytes) = (tensor.element, tensor.reader()?, Vec::new());
        let size = element.size();
        while bytes.len() / size < most {
            match reader.next((most - bytes.len() / size).min(1 << 16))? {
                values if values.is_empty() => break,
                Values::F32(values) if element == Element::F16 => {
                    bytes.extend(values.iter().flat_map(|&v| f16::from_f32(v).to_le_bytes()));
                }
                Values::F32(values) => bytes.extend(values.iter().flat_map(|v| v.to_le_bytes())),
                Values::F64(values) => bytes.extend(values.iter().flat_map(|v| v.to_le_bytes())),
                Values::Int(values) => {
                    bytes
                        .extend(values.iter().flat_map(|v| v.to_le_bytes().into_iter().take(size)));
                }
            }
        }
        Ok(Self { element, shape: tensor.shape, bytes })
    }

    pub fn save(&self, stem: &Path) -> Result<Input> {
        let path = std::path::absolute(stem.with_extension("npy"))?;
        write_atomically(&path, |out| {
            write_npy_header(out, self.element, &self.shape)?;
            Ok(out.write_all(&self.bytes)?)
        })?;
        Ok(Input::File(path))
    }
}

/// The stretches of a row-major array's items that lie within a cut, in order.
pub fn stretches(shape: &[usize], cut: &[Range<usize>]) -> Vec<Range<usize>> {
    let mut found = Vec::from_iter(std::iter::once(0..1));
    for (&length, kept) in shape.iter().zip(cut) {
        let within = |outer: usize| outer * length + kept.start..outer * length + kept.end;
        found = found.into_iter().flatten().map(within).collect();
    }
    found
}

impl Cutter for Array {
    fn axes(&self) -> Vec<Axis> {
        self.shape.iter().map(|&length| Axis::of(length as usize)).collect()
    }

    fn write(&self, cut: &Cut, stem: &Path) -> Result<Input> {
        let (size, mut bytes) = (self.element.size(), Vec::new());
        let large: Vec<_> = self.shape.iter().map(|&length| length as usize).collect();
        for stretch in stretches(&large, cut) {
            bytes.extend(&self.bytes[stretch.start * size..stretch.end * size]);
        }
        let shape = cut.iter().map(|kept| kept.len() as u64).collect();
        Self { element: self.element, shape, bytes }.save(stem)
    }

    fn describe(&self, cut: &Cut) -> String {
        let shape: Vec<_> = cut.iter().map(Range::len).collect();
        let spans: Vec<_> =
            cut.iter().zip(&self.shape).map(|(k, &n)| span(k, n as usize)).collect();
        format!("{} {shape:?}: {}", self.element, spans.join(", "))
    }
}
