//! A number that survives JSON even when it is not finite.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// A JSON number, or one of the strings `NaN`, `inf` and `-inf`.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct Number(pub f64);

impl Serialize for Number {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        if self.0.is_finite() { out.serialize_f64(self.0) } else { out.collect_str(&self.0) }
    }
}

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "a number")]
        enum Spelling {
            Finite(f64),
            Named(String),
        }
        match Spelling::deserialize(input)? {
            Spelling::Finite(value) => Ok(Self(value)),
            Spelling::Named(name) => name.parse().map(Self).map_err(de::Error::custom),
        }
    }
}
