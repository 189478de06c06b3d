//! The values of a tensor, whatever its type and strides.

use anyhow::{Result, ensure};
use half::f16;
use ulpgate_formats::gguf::TensorType;
use ulpgate_quant::blocks::{self, STRIP, Strip};
use ulpgate_quant::level::Level;
use ulpgate_quant::vectorized;

use super::fragment::{Data, Shape, Tensor};

#[derive(Clone, Copy)]
pub struct Operand<'a> {
    pub kind: TensorType,
    pub shape: Shape,
    strides: Shape,
    offset: usize,
    data: &'a Data,
}

/// All values of a tensor, row after row.
pub struct Dense {
    pub shape: Shape,
    pub values: Vec<f64>,
}

/// Every coordinate of a shape, in the order of memory.
pub fn coordinates(shape: Shape) -> impl Iterator<Item = Shape> {
    rows(shape).flat_map(move |[_, i1, i2, i3]| (0..shape[0]).map(move |i0| [i0, i1, i2, i3]))
}

/// The first coordinate of each row.
pub fn rows([_, n1, n2, n3]: Shape) -> impl Iterator<Item = Shape> {
    (0..n1 * n2 * n3).map(move |row| [0, row % n1, row / n1 % n2, row / (n1 * n2)])
}

pub fn index_in(shape: Shape, at: Shape) -> usize {
    at[0] + shape[0] * (at[1] + shape[1] * (at[2] + shape[2] * at[3]))
}

impl<'a> Operand<'a> {
    /// `data` is that of the tensor's owner. `None` for a type that is not known.
    pub fn new(tensor: &Tensor, data: &'a Data) -> Option<Self> {
        let Tensor { shape, strides, offset, .. } = *tensor;
        Some(Self { kind: tensor.kind()?, shape, strides, offset, data })
    }

    fn start_of(&self, row: Shape) -> usize {
        self.offset + (1..4).map(|axis| row[axis] * self.strides[axis]).sum::<usize>()
    }

    /// Whether all of its owner's memory has the same bytes in `other`, but for some packed rows.
    pub fn differs_only_in(&self, other: &Self, rows: &[Shape]) -> Result<bool> {
        let (mut own, other) = (self.data.whole()?.into_owned(), other.data.whole()?);
        for &row in rows {
            let bytes = self.start_of(row)..self.start_of(row) + self.kind.bytes_of(self.shape[0]);
            if let Some((own, other)) = own.get_mut(bytes.clone()).zip(other.get(bytes)) {
                own.copy_from_slice(other);
            }
        }
        Ok(own == *other)
    }

    /// For each value, whether its bytes are still those that the probe fills a result with.
    pub fn unwritten(&self) -> Result<Vec<bool>> {
        let (mut all, kind) = (Vec::new(), self.kind);
        for at in rows(self.shape) {
            self.row_bytes(at, |bytes| {
                for block in bytes.chunks_exact(kind.block_bytes()) {
                    all.extend(std::iter::repeat_n(
                        block.iter().all(|&it| it == 0xff),
                        kind.block_values(),
                    ));
                }
            })?;
        }
        Ok(all)
    }

    /// Calls `each` with the bytes of a row: once, or for each value if they lie apart.
    fn row_bytes(&self, at: Shape, mut each: impl FnMut(&[u8])) -> Result<()> {
        ensure!((1..4).all(|axis| at[axis] < self.shape[axis]), "a node names a row past the last");
        let (start, size) = (self.start_of(at), self.kind.block_bytes());
        if self.strides[0] == size || self.kind.is_quantised() {
            each(&self.data.part(start, self.kind.bytes_of(self.shape[0]))?);
            return Ok(());
        }
        for index in 0..self.shape[0] {
            each(&self.data.part(start + index * self.strides[0], size)?);
        }
        Ok(())
    }

    /// Appends a row. An f32 holds each value of every type but the wide integers and F64.
    pub fn append_row(&self, level: Level, at: Shape, out: &mut Vec<f32>) -> Result<()> {
        self.row_bytes(at, |bytes| {
            let from = out.len();
            out.resize(from + blocks::values_in(self.kind, bytes), 0.0);
            let out = &mut out[from..];
            match self.kind {
                TensorType::F32 => bytemuck::cast_slice_mut(out).copy_from_slice(bytes),
                kind if kind.is_quantised() => {
                    let mut strips = Vec::new();
                    blocks::unpack(level, kind, bytes, &mut strips);
                    vectorized!(level, spread(&strips, out));
                }
                kind => {
                    let values = bytes.chunks_exact(kind.block_bytes()).zip(out);
                    values.for_each(|(bytes, out)| *out = blocks::plain(kind, bytes));
                }
            }
        })
    }

    pub fn gather(&self, rows: impl Iterator<Item = Shape>) -> Result<Vec<f64>> {
        let mut values = Vec::with_capacity(rows.size_hint().0 * self.shape[0]);
        for at in rows {
            self.row_bytes(at, |bytes| match self.kind {
                TensorType::F32 => {
                    let each = bytes.as_chunks().0.iter();
                    values.extend(each.map(|&bytes| f64::from(f32::from_ne_bytes(bytes))));
                }
                TensorType::F16 => {
                    let each = bytes.as_chunks().0.iter();
                    values.extend(
                        each.map(|&bytes| f64::from(f16::from_ne_bytes(bytes).to_f32_const())),
                    );
                }
                kind => values.extend(blocks::exact_terms(kind, bytes).iter().map(|[a, b]| a + b)),
            })?;
        }
        Ok(values)
    }

    pub fn dense(&self) -> Result<Dense> {
        Ok(Dense { shape: self.shape, values: self.gather(rows(self.shape))? })
    }
}

#[inline(always)]
fn spread(strips: &[Strip], out: &mut [f32]) {
    for (strip, out) in strips.iter().zip(out.as_chunks_mut::<STRIP>().0) {
        for (out, &code) in out.iter_mut().zip(&strip.codes) {
            *out = strip.value(code);
        }
    }
}

impl Dense {
    pub fn at(&self, at: Shape) -> f64 {
        self.values[index_in(self.shape, at)]
    }

    /// As if it were repeated along every axis.
    pub fn tiled(&self, at: Shape) -> f64 {
        let within = |axis: usize| match (at[axis], self.shape[axis]) {
            // A division would take most of a simple op's time.
            (place, size) if place < size => place,
            (_, 1) => 0,
            (place, size) => place % size,
        };
        self.at(std::array::from_fn(within))
    }

    pub fn row(&self, [_, i1, i2, i3]: Shape) -> &[f64] {
        &self.values[index_in(self.shape, [0, i1, i2, i3])..][..self.shape[0]]
    }

    pub fn rows(&self) -> impl Iterator<Item = &[f64]> {
        self.values.chunks(self.shape[0].max(1))
    }
}
