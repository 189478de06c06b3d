//! The types of a tensor's elements.

use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use half::f16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Element {
    /// The FP8 with no infinities, whose largest value is 448.
    E4m3,
    E5m2,
    F16,
    Bf16,
    F32,
    F64,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    Bool,
}

impl Element {
    pub const ALL: [Self; 15] = {
        use Element::*;
        [E4m3, E5m2, F16, Bf16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64, Bool]
    };

    /// In bytes.
    pub fn size(self) -> usize {
        match self {
            Self::E4m3 | Self::E5m2 | Self::I8 | Self::U8 | Self::Bool => 1,
            Self::F16 | Self::Bf16 | Self::I16 | Self::U16 => 2,
            Self::F32 | Self::I32 | Self::U32 => 4,
            Self::F64 | Self::I64 | Self::U64 => 8,
        }
    }

    /// The value of each byte, for an FP8.
    pub fn table(self) -> Option<&'static [f32; 256]> {
        static E4M3: LazyLock<[f32; 256]> = LazyLock::new(|| std::array::from_fn(e4m3));
        static E5M2: LazyLock<[f32; 256]> =
            LazyLock::new(|| std::array::from_fn(|byte| f16::from_bits((byte as u16) << 8).into()));
        match self {
            Self::E4m3 => Some(&E4M3),
            Self::E5m2 => Some(&E5M2),
            _ => None,
        }
    }

    /// For an FP8, the byte whose value is nearest.
    pub fn nearest_byte(self, value: f64) -> Option<u8> {
        let table = self.table()?;
        let distance = |&byte: &u8| match f64::from(table[usize::from(byte)]) {
            own if own.to_bits() == value.to_bits() || (own.is_nan() && value.is_nan()) => -1.0,
            own => (own - value).abs(),
        };
        (0..=u8::MAX).min_by(|a, b| distance(a).total_cmp(&distance(b)))
    }
}

/// Its bits, moved to their places in an f16, give its value over 2^8, subnormals included.
fn e4m3(byte: usize) -> f32 {
    let (sign, magnitude) = (byte as u16 & 0x80, byte as u16 & 0x7f);
    let scaled = f16::from_bits(sign << 8 | magnitude << 7);
    if magnitude == 0x7f { f32::NAN } else { f32::from(scaled) * 256.0 }
}

/// Recordings store these names.
impl fmt::Display for Element {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.pad(match self {
            Self::E4m3 => "f8_e4m3",
            Self::E5m2 => "f8_e5m2",
            Self::F16 => "f16",
            Self::Bf16 => "bf16",
            Self::F32 => "f32",
            Self::F64 => "f64",
            Self::I8 => "i8",
            Self::I16 => "i16",
            Self::I32 => "i32",
            Self::I64 => "i64",
            Self::U8 => "u8",
            Self::U16 => "u16",
            Self::U32 => "u32",
            Self::U64 => "u64",
            Self::Bool => "bool",
        })
    }
}

/// A type as a file or a user names it. A complex number is two elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct Dtype {
    pub element: Element,
    pub is_complex: bool,
}

impl Dtype {
    /// In bytes.
    pub fn size(self) -> u64 {
        (self.element.size() as u64) << u8::from(self.is_complex)
    }
}

impl From<Element> for Dtype {
    fn from(element: Element) -> Self {
        Self { element, is_complex: false }
    }
}

impl FromStr for Dtype {
    type Err = anyhow::Error;

    /// Takes the names of safetensors, and those of NumPy and PyTorch.
    fn from_str(name: &str) -> Result<Self> {
        let name = name.to_lowercase();
        let words = [("float", "f"), ("uint", "u"), ("int", "i"), ("complex", "c")];
        let short =
            words.iter().fold(name.clone(), |name, (long, short)| name.replace(long, short));
        let complex = |element| Some(Self { element, is_complex: true });
        let known = match &*short {
            "c32" => complex(Element::F16),
            "c64" => complex(Element::F32),
            "c128" => complex(Element::F64),
            "e4m3" | "f8_e4m3fn" => Some(Element::E4m3.into()),
            "e5m2" => Some(Element::E5m2.into()),
            _ => Element::ALL.into_iter().find(|known| known.to_string() == short).map(Self::from),
        };
        known.with_context(|| {
            format!(
                "the type {name:.40} is not read; e4m3, e5m2, f16, bf16, f32, f64, c32, c64, c128, \
                 i8 to i64, u8 to u64 and bool are"
            )
        })
    }
}

impl TryFrom<String> for Dtype {
    type Error = anyhow::Error;

    fn try_from(name: String) -> Result<Self> {
        name.parse()
    }
}

impl fmt::Display for Dtype {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.is_complex { write!(out, "c{}", self.size() * 8) } else { self.element.fmt(out) }
    }
}
