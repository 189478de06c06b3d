//! The floats of a byte or less, as the OCP's FP8 and Microscaling specifications define them.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::sync::LazyLock;

use anyhow::Result;

use super::{Element, Place, Tensor};

/// Each value takes a byte of its own, unless a file has packed them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Small {
    /// With no infinities, and a largest value of 448.
    E4m3,
    E5m2,
    /// These two have a NaN in the place of -0, and no infinities.
    E4m3Fnuz,
    E5m2Fnuz,
    /// A power of two, with no sign and no zero.
    E8m0,
    E2m3,
    E3m2,
    E2m1,
}

impl Small {
    pub const ALL: [Self; 8] = {
        use Small::*;
        [E4m3, E5m2, E4m3Fnuz, E5m2Fnuz, E8m0, E2m3, E3m2, E2m1]
    };

    /// Its name, its bits, those of its fraction, and its exponent's bias.
    fn facts(self) -> (&'static str, u32, u32, i32) {
        match self {
            Self::E4m3 => ("f8_e4m3", 8, 3, 7),
            Self::E5m2 => ("f8_e5m2", 8, 2, 15),
            Self::E4m3Fnuz => ("f8_e4m3fnuz", 8, 3, 8),
            Self::E5m2Fnuz => ("f8_e5m2fnuz", 8, 2, 16),
            Self::E8m0 => ("f8_e8m0", 8, 0, 127),
            Self::E2m3 => ("f6_e2m3", 6, 3, 1),
            Self::E3m2 => ("f6_e3m2", 6, 2, 3),
            Self::E2m1 => ("f4_e2m1", 4, 1, 1),
        }
    }

    pub fn name(self) -> &'static str {
        self.facts().0
    }

    pub fn bits(self) -> u32 {
        self.facts().1
    }

    pub fn steps_per_binade(self) -> f64 {
        f64::from(1 << self.facts().2)
    }

    pub fn least_normal(self) -> f64 {
        2f64.powi(i32::from(self != Self::E8m0) - self.facts().3)
    }

    /// The value of each byte. One that sets more bits than the type has is NaN.
    pub fn table(self) -> &'static [f32; 256] {
        static TABLES: LazyLock<[[f32; 256]; 8]> =
            LazyLock::new(|| Small::ALL.map(|it| std::array::from_fn(|n| it.value(n as u32))));
        &TABLES[self as usize]
    }

    fn value(self, byte: u32) -> f32 {
        let (_, bits, fraction_bits, _) = self.facts();
        let (sign, code) = (byte >> (bits - 1), byte % (1 << (bits - 1)));
        let (exponent, fraction) = (code >> fraction_bits, code % (1 << fraction_bits));
        let share = f64::from(fraction) / self.steps_per_binade();
        let size = match (self, byte, code) {
            (Self::E8m0, 0xff, _) | (Self::E4m3Fnuz | Self::E5m2Fnuz, 0x80, _) => return f32::NAN,
            (Self::E4m3, _, 0x7f) | (Self::E5m2, _, 0x7d..) => return f32::NAN,
            _ if sign > 1 => return f32::NAN,
            (Self::E8m0, ..) => return (self.least_normal() * 2f64.powi(byte as i32)) as f32,
            (Self::E5m2, _, 0x7c) => f64::INFINITY,
            _ if exponent == 0 => share,
            _ => (1.0 + share) * 2f64.powi(exponent as i32 - 1),
        };
        (size * self.least_normal()) as f32 * if sign == 1 { -1.0 } else { 1.0 }
    }

    pub fn nearest_byte(self, value: f64) -> u8 {
        let distance = |&byte: &u8| match f64::from(self.table()[usize::from(byte)]) {
            own if own.to_bits() == value.to_bits() || (own.is_nan() && value.is_nan()) => -1.0,
            own => (own - value).abs(),
        };
        (0..=u8::MAX).min_by(|a, b| distance(a).total_cmp(&distance(b))).unwrap_or_default()
    }

    /// Values with no gaps between them, from the lowest bit up. The last byte is filled with zeros.
    pub(super) fn packed(self, bytes: &[u8]) -> Vec<u8> {
        let bits = self.bits() as usize;
        let group = |values: &[u8]| {
            let word = values.iter().rev().fold(0, |word, &value| word << bits | u32::from(value));
            word.to_le_bytes().into_iter().take((values.len() * bits).div_ceil(8))
        };
        bytes.chunks(24 / bits).flat_map(group).collect()
    }
}

impl Tensor {
    /// The values that are packed into this tensor's bytes.
    pub(super) fn unpacked(self, small: Small, shape: Vec<u64>) -> Self {
        let (element, bits) = (Element::Small(small), small.bits());
        let (name, own_shape) = (self.name.clone(), shape.clone());
        let unpack = move |to: &Path| {
            let (mut reader, mut out) = (self.reader()?, BufWriter::new(File::create(to)?));
            while let bytes @ [_, ..] = reader.next_bytes(3 << 14)? {
                for group in bytes.chunks(3) {
                    let word = group.iter().rev().fold(0, |word, &it| word << 8 | u32::from(it));
                    let value = |place: u32| ((word >> (place * bits)) % (1 << bits)) as u8;
                    out.write_all(&[0, 1, 2, 3, 4, 5].map(value)[..24 / bits as usize])?;
                }
            }
            out.flush()?;
            Result::Ok(Self::stored_at("", own_shape.clone(), element, to, 0))
        };
        Self::new(name, shape, element, Place::deferred(unpack))
    }

    /// PyTorch counts the bytes of an FP4 tensor, each of which holds two values of a row.
    pub fn in_nibbles(self, has_nibbles: bool) -> Self {
        if !has_nibbles {
            return self;
        }
        let mut shape = self.shape.clone();
        let last = shape.pop().unwrap_or(1);
        shape.push(last.saturating_mul(2));
        self.unpacked(Small::E2m1, shape)
    }
}
