//! Outputs that show a kernel's misses: poison inside, and more of it at both ends.

use anyhow::{Result, bail};
use bytemuck::{Pod, bytes_of};

use crate::device::{Address, Buffer, Device};

/// In elements. It is more than a work-group writes.
const GUARD: usize = 1024;

/// A type with a value that no kernel writes.
pub trait Poison: Pod {
    const POISON: Self;

    #[inline(always)]
    fn is_poison(&self) -> bool {
        bytes_of(self) == bytes_of(&Self::POISON)
    }
}

impl Poison for f32 {
    /// A signalling NaN, which arithmetic never yields and no narrower type widens to.
    const POISON: Self = f32::from_bits(0x7FA5_C3E1);
}

/// A kernel may write any byte, so only the ends of an output of bytes can be checked.
impl Poison for u8 {
    const POISON: Self = 0xA5;
}

impl Poison for i8 {
    const POISON: Self = Self::MIN;
}

impl Poison for i16 {
    const POISON: Self = Self::MIN;
}

impl Poison for i32 {
    const POISON: Self = Self::MIN;
}

pub struct Guarded<T>(Vec<T>);

impl<T: Poison> Guarded<T> {
    pub fn new(count: usize) -> Self {
        Self(vec![T::POISON; count + 2 * GUARD])
    }

    pub fn inside(&mut self) -> &mut [T] {
        let end = self.0.len() - GUARD;
        &mut self.0[GUARD..end]
    }

    /// The values, if all of them were written and nothing else was.
    pub fn checked(self) -> Result<Vec<T>> {
        let values = self.within_ends()?;
        if let Some(first) = values.iter().position(T::is_poison) {
            let (missed, count) =
                (values.iter().filter(|value| value.is_poison()).count(), values.len());
            bail!("the kernel left {missed} of {count} elements unwritten, from element {first}");
        }
        Ok(values)
    }

    /// The values, written or not, if nothing else was.
    pub fn within_ends(mut self) -> Result<Vec<T>> {
        let count = self.inside().len();
        let written = |value: &T| !value.is_poison();
        if let Some(at) = self.0[..GUARD].iter().rposition(written) {
            bail!("the kernel wrote {} before the start of its output", GUARD - at);
        }
        if let Some(at) = self.0[GUARD + count..].iter().position(written) {
            bail!("the kernel wrote element {} of an output of {count}", count + at);
        }
        self.0.truncate(GUARD + count);
        self.0.drain(..GUARD);
        Ok(self.0)
    }

    /// Runs a host kernel that has one output.
    pub fn filled(count: usize, kernel: impl FnOnce(&mut [T])) -> Result<Vec<T>> {
        let mut output = Self::new(count);
        kernel(output.inside());
        output.checked()
    }
}

/// A [`Guarded`] in a device's memory.
pub struct OnDevice<'a, T> {
    device: &'a Device,
    buffer: Buffer,
    host: Guarded<T>,
}

impl<'a, T: Poison> OnDevice<'a, T> {
    pub fn new(device: &'a Device, count: usize) -> Result<Self> {
        let host = Guarded::new(count);
        Ok(Self { device, buffer: device.buffer_of(&host.0)?, host })
    }

    pub fn address(&self) -> Address {
        self.buffer.address().plus(GUARD * size_of::<T>())
    }

    pub fn checked(self) -> Result<Vec<T>> {
        self.downloaded()?.checked()
    }

    pub fn within_ends(self) -> Result<Vec<T>> {
        self.downloaded()?.within_ends()
    }

    fn downloaded(mut self) -> Result<Guarded<T>> {
        self.device.download(&self.buffer, &mut self.host.0)?;
        Ok(self.host)
    }

    /// Runs a pass that has one output.
    pub fn filled(
        device: &'a Device,
        count: usize,
        pass: impl FnOnce(Address) -> Result<()>,
    ) -> Result<Vec<T>> {
        let output = Self::new(device, count)?;
        pass(output.address())?;
        output.checked()
    }
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use super::*;

    /// Writes `range` of an output of 10, counted from the start of its front guard.
    fn writing(range: Range<usize>) -> Result<Vec<f32>> {
        let mut output = Guarded::new(10);
        output.0[range].fill(f32::NAN);
        output.checked()
    }

    #[test]
    fn only_a_kernel_that_writes_exactly_its_output_passes() {
        assert_eq!(writing(GUARD..GUARD + 10).unwrap().len(), 10);
        for (range, cause) in [
            (GUARD..GUARD + 9, "left 1 of 10 elements unwritten, from element 9"),
            (GUARD + 1..GUARD + 10, "from element 0"),
            (GUARD..GUARD + 11, "wrote element 10 of an output of 10"),
            (GUARD - 1..GUARD + 10, "wrote 1 before the start"),
        ] {
            let error = writing(range).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
