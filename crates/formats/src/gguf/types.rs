//! The types of a GGUF tensor, with ggml's numbers and block sizes.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Error, Result};
use serde::{Deserialize, Serialize};

macro_rules! tensor_types {
    ($($name:ident = $id:literal: $values:literal in $bytes:literal,)*) => {
        #[allow(non_camel_case_types, reason = "the names are ggml's")]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(try_from = "String")]
        pub enum TensorType {
            $($name = $id,)*
        }

        impl TensorType {
            pub const ALL: &[Self] = &[$(Self::$name,)*];

            /// As ggml spells it, in capitals.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$name => stringify!($name),)*
                }
            }

            /// The number of values in a block. A row is a whole number of blocks.
            #[inline(always)]
            pub const fn block_values(self) -> usize {
                match self {
                    $(Self::$name => $values,)*
                }
            }

            #[inline(always)]
            pub const fn block_bytes(self) -> usize {
                match self {
                    $(Self::$name => $bytes,)*
                }
            }
        }
    };
}

tensor_types! {
    F32 = 0: 1 in 4,
    F16 = 1: 1 in 2,
    Q4_0 = 2: 32 in 18,
    Q4_1 = 3: 32 in 20,
    Q5_0 = 6: 32 in 22,
    Q5_1 = 7: 32 in 24,
    Q8_0 = 8: 32 in 34,
    Q8_1 = 9: 32 in 36,
    Q2_K = 10: 256 in 84,
    Q3_K = 11: 256 in 110,
    Q4_K = 12: 256 in 144,
    Q5_K = 13: 256 in 176,
    Q6_K = 14: 256 in 210,
    Q8_K = 15: 256 in 292,
    IQ2_XXS = 16: 256 in 66,
    IQ2_XS = 17: 256 in 74,
    IQ3_XXS = 18: 256 in 98,
    IQ1_S = 19: 256 in 50,
    IQ4_NL = 20: 32 in 18,
    IQ3_S = 21: 256 in 110,
    IQ2_S = 22: 256 in 82,
    IQ4_XS = 23: 256 in 136,
    I8 = 24: 1 in 1,
    I16 = 25: 1 in 2,
    I32 = 26: 1 in 4,
    I64 = 27: 1 in 8,
    F64 = 28: 1 in 8,
    IQ1_M = 29: 256 in 56,
    BF16 = 30: 1 in 2,
    TQ1_0 = 34: 256 in 54,
    TQ2_0 = 35: 256 in 66,
    MXFP4 = 39: 32 in 17,
    NVFP4 = 40: 64 in 36,
    Q1_0 = 41: 128 in 18,
    Q2_0 = 42: 64 in 18,
    F8_E4M3 = 43: 1 in 1,
}

impl TensorType {
    pub const fn id(self) -> u32 {
        self as u32
    }

    #[inline(always)]
    pub const fn is_quantised(self) -> bool {
        self.block_values() > 1
    }

    /// The size of `values` values, which must be a whole number of blocks.
    #[inline(always)]
    pub const fn bytes_of(self, values: usize) -> usize {
        values / self.block_values() * self.block_bytes()
    }
}

impl fmt::Display for TensorType {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.pad(self.name())
    }
}

impl FromStr for TensorType {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let found = Self::ALL.iter().find(|known| known.name().eq_ignore_ascii_case(name));
        found.copied().with_context(|| format!("{name:?} is none of the types {:?}", Self::ALL))
    }
}

impl TryFrom<String> for TensorType {
    type Error = Error;

    fn try_from(name: String) -> Result<Self> {
        name.parse()
    }
}

/// A type as a file states it. Forks and newer versions of ggml have numbers of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum StoredType {
    Known(TensorType),
    Unknown(u32),
}

impl StoredType {
    pub fn from_id(id: u32) -> Self {
        let known = TensorType::ALL.iter().find(|known| known.id() == id);
        known.map_or(Self::Unknown(id), |&known| Self::Known(known))
    }

    pub fn id(self) -> u32 {
        match self {
            Self::Known(known) => known.id(),
            Self::Unknown(id) => id,
        }
    }
}

impl fmt::Display for StoredType {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Known(known) => known.fmt(out),
            Self::Unknown(id) => out.pad(&format!("type_{id}")),
        }
    }
}
