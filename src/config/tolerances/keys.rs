//! A limit as the keys of a table: which there are, and what each may hold.

use std::fmt;
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use indexmap::IndexMap;
use serde::de::{DeserializeSeed, Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use toml::{Table, Value};
use ulpgate_judge::Limit;

use super::Entry;

/// What a limit states, as `tolerances.toml` would.
pub fn keys_of(limit: &Limit) -> Table {
    Table::try_from(limit).expect("a limit is a flat table")
}

pub fn numbers_of(limit: &Limit) -> IndexMap<String, f64> {
    let number = |value: Value| value.as_float().or(value.as_integer().map(|whole| whole as f64));
    keys_of(limit).into_iter().filter_map(|(key, value)| Some((key, number(value)?))).collect()
}

pub fn check_limit(limit: &Limit) -> Result<()> {
    const MOST_TOP_K: u32 = 100_000;
    for (name, value) in numbers_of(limit) {
        let (is_sound, range) = match name.as_str() {
            "cosine" => (value > -1.0 && value <= 1.0, "above -1, and at most 1".into()),
            "top_k_agreement" => (value > 0.0 && value <= 1.0, "a share above 0, at most 1".into()),
            "outliers" => ((0.0..1.0).contains(&value), "a share from 0, and below 1".into()),
            "top_k" => ((1.0..=MOST_TOP_K.into()).contains(&value), format!("1 to {MOST_TOP_K}")),
            _ => {
                (value.is_finite() && value.is_sign_positive(), "a finite number, 0 or more".into())
            }
        };
        ensure!(is_sound, "`{name}` must be {range}");
    }
    ensure!(
        limit.top_k.is_some() || limit.top_k_agreement.or(limit.top_k_tie).is_none(),
        "`top_k_agreement` and `top_k_tie` need `top_k`"
    );
    ensure!(
        limit.outliers.is_none()
            || limit.bounds_values()
            || !(limit.bounds_series() || limit.psnr.is_some()),
        "`outliers` needs a limit on each value, such as `atol`; it excuses no whole-series limit"
    );
    Ok(())
}

/// Reads an entry a key at a time. Left to itself, serde would pass over an unknown key beside a
/// flattened struct, and lose the line of a wrong value.
pub(super) struct Strict(pub Entry);

static KEYS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let schema = schemars::schema_for!(Entry);
    let keys = schema.get("properties").and_then(|keys| keys.as_object());
    keys.into_iter().flat_map(|keys| keys.keys().cloned()).collect()
});

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Key(String);

impl TryFrom<String> for Key {
    type Error = String;

    fn try_from(key: String) -> Result<Self, String> {
        match KEYS.contains(&key) {
            true => Ok(Self(key)),
            false => Err(format!("unknown field `{key}`, expected one of `{}`", KEYS.join("`, `"))),
        }
    }
}

fn entry_of<E: Error>(table: Table) -> Result<Entry, E> {
    table.try_into().map_err(|error: toml::de::Error| E::custom(error.message()))
}

impl<'de> DeserializeSeed<'de> for Key {
    type Value = Table;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Table, D::Error> {
        let alone = Table::from_iter([(self.0, Value::deserialize(input)?)]);
        entry_of(alone.clone()).map(|_| alone)
    }
}

impl<'de> Deserialize<'de> for Strict {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct Keys;
        impl<'de> Visitor<'de> for Keys {
            type Value = Strict;

            fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                out.write_str("a table of limits")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Strict, A::Error> {
                let mut all = Table::new();
                while let Some(key) = map.next_key::<Key>()? {
                    all.extend(map.next_value_seed(key)?);
                }
                entry_of(all).map(Strict)
            }
        }
        input.deserialize_map(Keys)
    }
}
