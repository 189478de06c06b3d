//! Other arrangements of a tensor's values. Nothing is copied until they are read.

use std::fs::File;

use anyhow::{Context, Result, ensure};

use super::{Place, Tensor};

/// An axis as it is stored. The stride is in elements.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Step {
    pub len: u64,
    pub stride: u64,
}

/// The strides of values that follow each other, for `axes` from the fastest on.
pub(super) fn packed<'a>(axes: impl Iterator<Item = &'a u64>) -> Vec<u64> {
    let stride =
        |next: &mut u64, &len: &u64| Some(std::mem::replace(next, next.saturating_mul(len)));
    axes.scan(1, stride).collect()
}

pub(super) fn row_major(shape: &[u64]) -> Vec<u64> {
    packed(shape.iter().rev()).into_iter().rev().collect()
}

impl Tensor {
    /// Values that lie `strides` elements apart along each axis, rather than in row-major order.
    pub fn with_strides(mut self, strides: &[u64]) -> Self {
        let steps = |strides: &[u64]| -> Vec<_> {
            let all = self.shape.iter().zip(strides).map(|(&len, &stride)| Step { len, stride });
            all.filter(|step| step.len != 1).collect()
        };
        let (own, usual) = (steps(strides), steps(&row_major(&self.shape)));
        self.layout.steps = (own != usual && !self.is_empty()).then_some(own);
        self
    }

    /// Gives each complex number of a tensor a last axis of two: its real and imaginary parts.
    pub fn in_parts(mut self, is_complex: bool) -> Self {
        if is_complex {
            self.shape.push(2);
            if let Some(steps) = &mut self.layout.steps {
                steps.iter_mut().for_each(|step| step.stride = step.stride.saturating_mul(2));
                steps.push(Step { len: 2, stride: 1 });
            }
        }
        Self { is_complex, ..self }
    }

    pub fn squeezed(mut self) -> Self {
        self.shape.retain(|&axis| axis != 1);
        self
    }

    pub fn reshaped(self, shape: &[i64]) -> Result<Self> {
        Ok(Self { shape: fitted(shape, self.len())?, ..self })
    }

    /// As NumPy's `transpose`, except that any axes after those in `order` stay in place.
    pub fn transposed(self, order: &[usize]) -> Result<Self> {
        let rank = self.shape.len();
        let is_order = order.len() <= rank && (0..order.len()).all(|axis| order.contains(&axis));
        ensure!(is_order, "{order:?} is no order of the axes of {:?}", self.shape);
        let order: Vec<_> = order.iter().copied().chain(order.len()..rank).collect();
        let permuted = |all: &[u64]| order.iter().map(|&axis| all[axis]).collect::<Vec<_>>();
        let shape = permuted(&self.shape);
        let is_complex = self.is_complex && order.last() == Some(&rank.saturating_sub(1));
        if let Some(strides) = self.strides() {
            return Ok(Self { shape, is_complex, ..self }.with_strides(&permuted(&strides)));
        }
        Ok(Self { is_complex, ..self.copied(shape, move |copy| copy.transposed(&order)) })
    }

    /// The first `length` values of each row.
    pub fn trimmed(self, length: u64) -> Result<Self> {
        let mut shape = self.shape.clone();
        let last = shape.iter_mut().nth_back(usize::from(self.is_complex));
        *last.filter(|own| **own >= length).with_context(|| {
            format!("the rows of {:?} have fewer than {length} values", self.shape)
        })? = length;
        Ok(match self.strides() {
            _ if shape == self.shape => self,
            Some(strides) => Self { shape, ..self }.with_strides(&strides),
            None => self.copied(shape, move |copy| copy.trimmed(length)),
        })
    }

    /// What `arrange` makes of a plain copy, which is to have `shape`.
    fn copied(
        self,
        shape: Vec<u64>,
        arrange: impl Fn(Self) -> Result<Self> + Send + Sync + 'static,
    ) -> Self {
        let described = Self { shape, ..self.clone() };
        described.made_by(move |path| {
            self.write_values(&mut File::create(path)?)?;
            let copy = Self::stored_at(&self.name, self.shape.clone(), self.element, path, 0);
            arrange(Self { is_complex: self.is_complex, ..copy })
        })
    }

    /// `None` where strides cannot describe it: it is packed, or was reshaped across its steps.
    fn strides(&self) -> Option<Vec<u64>> {
        let steps = match (&self.place, &self.layout.steps) {
            (Place::Deferred(_), _) => return None,
            (_, None) => return Some(row_major(&self.shape)),
            (_, Some(steps)) => steps,
        };
        let mut steps = steps.iter();
        let stride = |&len: &u64| match len {
            1 => Some(0),
            _ => steps.next().filter(|step| step.len == len).map(|step| step.stride),
        };
        self.shape.iter().map(stride).collect()
    }
}

/// `shape` for `len` elements. As in NumPy, one axis may be -1 and take what the others leave.
pub(super) fn fitted(shape: &[i64], len: u64) -> Result<Vec<u64>> {
    let stated: Vec<_> = shape.iter().filter_map(|&axis| u64::try_from(axis).ok()).collect();
    let known = stated.iter().fold(1, |count: u64, &axis| count.saturating_mul(axis));
    let rest = match shape.len() - stated.len() {
        0 => (known == len).then_some(1),
        1 if shape.contains(&-1) => len.checked_div(known).filter(|rest| rest * known == len),
        _ => None,
    };
    let rest = rest.with_context(|| format!("{len} values do not fit the shape {shape:?}"))?;
    Ok(shape.iter().map(|&axis| axis.try_into().unwrap_or(rest)).collect())
}
