//! A tensor's values in row-major order, whatever the file's order and endianness.

use anyhow::{Context, Result, ensure};
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};
use tempfile::TempDir;

use super::strided::Gatherer;
use super::{Deferred, Element, Place, Shared, Tensor};
use crate::positioned::PositionedFile;

/// Every element, exactly.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Values<'a> {
    /// Floats of up to 32 bits.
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

    pub fn to_f64(self) -> Vec<f64> {
        match self {
            Self::F32(values) => values.iter().map(|&value| value.into()).collect(),
            Self::F64(values) => values.to_vec(),
            Self::Int(values) => values.iter().map(|&value| value as f64).collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

pub struct Reader {
    source: Source,
    element: Element,
    big_endian: bool,
    position: u64,
    len: u64,
    /// Words rather than bytes, so that it is aligned for every element.
    raw: Vec<u64>,
    floats: Vec<f32>,
    integers: Vec<i128>,
    /// Declared after `source`, so that the file is closed before it is deleted.
    _folder: Option<TempDir>,
}

enum Source {
    RowMajor { from: Bytes, offset: u64 },
    Strided(Gatherer),
}

pub(super) enum Bytes {
    Memory(Shared),
    File(PositionedFile),
}

impl Bytes {
    pub fn size(&self) -> u64 {
        match self {
            Self::Memory(all) => (**all).as_ref().len() as u64,
            Self::File(file) => file.size(),
        }
    }

    pub fn read_exact_at(&self, out: &mut [u8], offset: u64) -> Result<()> {
        match self {
            Self::Memory(all) => {
                out.copy_from_slice(&(**all).as_ref()[offset as usize..][..out.len()])
            }
            Self::File(file) => file.read_exact_at(out, offset)?,
        }
        Ok(())
    }
}

impl Reader {
    pub(super) fn new(tensor: &Tensor) -> Result<Self> {
        let source = match &tensor.place {
            Place::Memory(all) => Source::of(tensor, Bytes::Memory(all.clone()))?,
            Place::File(path) => Source::of(tensor, Bytes::File(PositionedFile::open(path)?))
                .with_context(|| path.display().to_string())?,
            Place::Deferred(deferred) => return Self::of_deferred(tensor, deferred),
        };
        Ok(Self {
            source,
            element: tensor.element,
            big_endian: tensor.layout.big_endian,
            position: 0,
            len: tensor.len(),
            raw: Vec::new(),
            floats: Vec::new(),
            integers: Vec::new(),
            _folder: None,
        })
    }

    fn of_deferred(tensor: &Tensor, Deferred(make): &Deferred) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let made = make(&folder.path().join("tensor.npy"))?;
        ensure!(
            (made.len(), made.element) == (tensor.len(), tensor.element),
            "{} came out with another size or type than described",
            tensor.name
        );
        Ok(Self { _folder: Some(folder), ..made.reader()? })
    }

    /// The next `most` elements, or all that remain, as they are stored but in little-endian order.
    pub(super) fn next_bytes(&mut self, most: usize) -> Result<&[u8]> {
        let length = self.load(most, false)?;
        Ok(&cast_slice(&self.raw)[..length])
    }

    /// Fills `raw` in the byte order asked for, and returns its length in bytes.
    fn load(&mut self, most: usize, big_endian: bool) -> Result<usize> {
        let first = self.position;
        let count = (self.len - first).min(most as u64) as usize;
        self.position += count as u64;
        let size = self.element.size();
        self.raw.resize((count * size).div_ceil(8), 0);
        let bytes = &mut cast_slice_mut::<u64, u8>(&mut self.raw)[..count * size];
        match &mut self.source {
            Source::RowMajor { from, offset } => {
                from.read_exact_at(bytes, *offset + first * size as u64)?
            }
            Source::Strided(gatherer) => gatherer.fill(bytes)?,
        }
        if self.big_endian != big_endian {
            match size {
                2 => reverse_each::<2>(bytes),
                4 => reverse_each::<4>(bytes),
                8 => reverse_each::<8>(bytes),
                _ => {}
            }
        }
        Ok(bytes.len())
    }

    /// Likewise the bits of a 16-bit type.
    pub fn next_halves(&mut self, most: usize) -> Result<&[u16]> {
        let length = self.load(most, cfg!(target_endian = "big"))?;
        Ok(&cast_slice(&self.raw)[..length / 2])
    }

    /// The next `most` elements, or all that remain.
    pub fn next(&mut self, most: usize) -> Result<Values<'_>> {
        let length = self.load(most, cfg!(target_endian = "big"))?;
        let bytes = &mut cast_slice_mut::<u64, u8>(&mut self.raw)[..length];
        let integers = &mut self.integers;
        Ok(match self.element {
            Element::F32 => Values::F32(cast_slice(bytes)),
            Element::F64 => Values::F64(cast_slice(bytes)),
            Element::F16 => widen_floats(cast_slice::<_, f16>(bytes), &mut self.floats),
            Element::Bf16 => widen_floats(cast_slice::<_, bf16>(bytes), &mut self.floats),
            Element::Small(small) => {
                let table = small.table();
                self.floats.clear();
                self.floats.extend(bytes.iter().map(|&byte| table[usize::from(byte)]));
                Values::F32(&self.floats)
            }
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
    fn of(tensor: &Tensor, from: Bytes) -> Result<Self> {
        let (end, offset, size) = (tensor.end()?, tensor.layout.offset, from.size());
        ensure!(
            end <= size,
            "it is cut short: tensor {} ends at byte {end} of {size}",
            tensor.name
        );
        Ok(match &tensor.layout.steps {
            Some(steps) => Self::Strided(Gatherer::new(from, offset, steps, tensor.element.size())),
            None => Self::RowMajor { from, offset },
        })
    }
}

fn reverse_each<const SIZE: usize>(bytes: &mut [u8]) {
    bytes.as_chunks_mut::<SIZE>().0.iter_mut().for_each(|element| element.reverse());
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
