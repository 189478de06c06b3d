//! A tensor's values in row-major order, whatever the file's order and endianness.

use std::sync::Arc;

use anyhow::{Result, ensure};
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};
use tempfile::TempPath;

use super::fortran::Transposer;
use super::{Element, Place, Tensor};
use crate::formats::positioned::PositionedFile;

/// Every element, exactly.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Values<'a> {
    /// f16, bf16 and f32.
    F32(&'a [f32]),
    F64(&'a [f64]),
    /// Integers, and booleans as 0 and 1.
    Int(&'a [i128]),
}

impl Values<'_> {
    pub fn len(&self) -> usize {
        match self {
            Self::F32(values) => values.len(),
            Self::F64(values) => values.len(),
            Self::Int(values) => values.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

pub struct Reader {
    source: Source,
    element: Element,
    swap_bytes: bool,
    position: u64,
    len: u64,
    /// Words rather than bytes, so that it is aligned for every element.
    raw: Vec<u64>,
    floats: Vec<f32>,
    integers: Vec<i128>,
    /// Declared after `source`, so that the file is closed before it is deleted.
    _unpacked: Option<TempPath>,
}

enum Source {
    Memory(Arc<Vec<f64>>),
    RowMajor { file: PositionedFile, offset: u64 },
    Fortran(Transposer),
}

impl Reader {
    pub(super) fn new(tensor: &Tensor) -> Result<Self> {
        let mut unpacked = None;
        let source = match &tensor.place {
            Place::Memory(values) => {
                ensure!(values.len() as u64 == tensor.len(), "{}: wrong shape", tensor.name);
                Source::Memory(values.clone())
            }
            Place::File(path) => Source::of(tensor, PositionedFile::open(path)?)?,
            Place::Compressed(member) => {
                Source::of(tensor, PositionedFile::open(unpacked.insert(member.unpack()?))?)?
            }
        };
        Ok(Self {
            source,
            element: tensor.element,
            swap_bytes: tensor.layout.big_endian != cfg!(target_endian = "big"),
            position: 0,
            len: tensor.len(),
            raw: Vec::new(),
            floats: Vec::new(),
            integers: Vec::new(),
            _unpacked: unpacked,
        })
    }

    /// The next `most` elements, or all that remain.
    pub fn next(&mut self, most: usize) -> Result<Values<'_>> {
        let first = self.position;
        let count = (self.len - first).min(most as u64) as usize;
        self.position += count as u64;
        let size = self.element.size();
        self.raw.resize((count * size).div_ceil(8), 0);
        let bytes = &mut cast_slice_mut::<u64, u8>(&mut self.raw)[..count * size];
        match &mut self.source {
            Source::Memory(values) => return Ok(Values::F64(&values[first as usize..][..count])),
            Source::RowMajor { file, offset } => {
                file.read_exact_at(bytes, *offset + first * size as u64)?
            }
            Source::Fortran(transposer) => transposer.fill(bytes)?,
        }
        if self.swap_bytes {
            bytes.chunks_exact_mut(size).for_each(<[u8]>::reverse);
        }
        let integers = &mut self.integers;
        Ok(match self.element {
            Element::F32 => Values::F32(cast_slice(bytes)),
            Element::F64 => Values::F64(cast_slice(bytes)),
            Element::F16 => widen_floats(cast_slice::<_, f16>(bytes), &mut self.floats),
            Element::Bf16 => widen_floats(cast_slice::<_, bf16>(bytes), &mut self.floats),
            Element::I8 => widen::<i8>(bytes, integers),
            Element::I16 => widen::<i16>(bytes, integers),
            Element::I32 => widen::<i32>(bytes, integers),
            Element::I64 => widen::<i64>(bytes, integers),
            Element::U8 => widen::<u8>(bytes, integers),
            Element::U16 => widen::<u16>(bytes, integers),
            Element::U32 => widen::<u32>(bytes, integers),
            Element::U64 => widen::<u64>(bytes, integers),
            Element::Bool => {
                bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
                widen::<u8>(bytes, integers)
            }
        })
    }
}

impl Source {
    fn of(tensor: &Tensor, file: PositionedFile) -> Result<Self> {
        let (end, offset) = (tensor.end()?, tensor.layout.offset);
        ensure!(
            end <= file.size(),
            "{}: it is cut short: tensor {} ends at byte {end} of {}",
            file.path().display(),
            tensor.name,
            file.size()
        );
        let axes: Vec<u64> = tensor.shape.iter().copied().filter(|&axis| axis != 1).collect();
        Ok(if tensor.layout.fortran_order && axes.len() > 1 && !tensor.is_empty() {
            Self::Fortran(Transposer::new(file, offset, axes, tensor.element.size()))
        } else {
            Self::RowMajor { file, offset }
        })
    }
}

fn widen_floats<'a, T>(halves: &[T], floats: &'a mut Vec<f32>) -> Values<'a>
where
    [T]: HalfFloatSliceExt,
{
    floats.resize(halves.len(), 0.0);
    halves.convert_to_f32_slice(floats);
    Values::F32(floats)
}

fn widen<'a, T: Pod + Into<i128>>(bytes: &[u8], integers: &'a mut Vec<i128>) -> Values<'a> {
    integers.clear();
    integers.extend(cast_slice::<u8, T>(bytes).iter().map(|&value| value.into()));
    Values::Int(integers)
}
