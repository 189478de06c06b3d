//! The types of a tensor's elements.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result};

use super::Small;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Element {
    Small(Small),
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
    pub fn all() -> impl Iterator<Item = Self> {
        use Element::*;
        let others = [F16, Bf16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64, Bool];
        super::Small::ALL.map(Small).into_iter().chain(others)
    }

    /// In bytes.
    pub fn size(self) -> usize {
        match self {
            Self::Small(_) | Self::I8 | Self::U8 | Self::Bool => 1,
            Self::F16 | Self::Bf16 | Self::I16 | Self::U16 => 2,
            Self::F32 | Self::I32 | Self::U32 => 4,
            Self::F64 | Self::I64 | Self::U64 => 8,
        }
    }
}

/// Recordings store these names.
impl fmt::Display for Element {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.pad(match self {
            Self::Small(small) => small.name(),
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
    /// Whether each byte holds two FP4 values.
    pub has_nibbles: bool,
}

impl Dtype {
    /// In bytes.
    pub fn size(self) -> u64 {
        (self.element.size() as u64) << u8::from(self.is_complex)
    }
}

impl From<Element> for Dtype {
    fn from(element: Element) -> Self {
        Self { element, is_complex: false, has_nibbles: false }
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
        let complex = |element| Some(Self { is_complex: true, ..Self::from(element) });
        // PyTorch's endings say that a type is finite, or has no sign.
        let plain = short.trim_end_matches("fnu").trim_end_matches("fn");
        let is_named = |known: &Element| {
            let own = known.to_string();
            own == plain || own.split_once('_').is_some_and(|(_, layout)| layout == plain)
        };
        let known = match &*short {
            "c32" => complex(Element::F16),
            "c64" => complex(Element::F32),
            "c128" => complex(Element::F64),
            "f4_e2m1fn_x2" => Some(Self { has_nibbles: true, ..Element::U8.into() }),
            _ => Element::all().find(is_named).map(Self::from),
        };
        known.with_context(|| {
            format!(
                "the type {name:.40} is not read; f16, bf16, f32, f64, c32, c64, c128, i8 to i64, \
                 u8 to u64, bool, e4m3, e5m2, e4m3fnuz, e5m2fnuz, e8m0, e2m3, e3m2 and e2m1 are"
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
