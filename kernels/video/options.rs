//! Extractor options: declared once for all twins, and spelled into keys as libvmaf does.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};

#[derive(Clone, Copy, Debug)]
enum Kind {
    Flag(bool),
    Number { default: f64, least: f64, most: f64, whole: bool },
    Choice(&'static [&'static str]),
}

#[derive(Clone, Copy, Debug)]
pub struct OptionSpec {
    name: &'static str,
    /// How a value other than the default shows in the metrics' keys, if it does.
    suffix: Option<&'static str>,
    kind: Kind,
}

impl OptionSpec {
    const fn new(name: &'static str, kind: Kind) -> Self {
        Self { name, suffix: None, kind }
    }

    pub const fn flag(name: &'static str, default: bool) -> Self {
        Self::new(name, Kind::Flag(default))
    }

    pub const fn real(name: &'static str, default: f64, least: f64, most: f64) -> Self {
        Self::new(name, Kind::Number { default, least, most, whole: false })
    }

    pub const fn whole(name: &'static str, default: i32, least: i32, most: i32) -> Self {
        let (default, least, most) = (default as f64, least as f64, most as f64);
        Self::new(name, Kind::Number { default, least, most, whole: true })
    }

    /// The first choice is the default.
    pub const fn choice(name: &'static str, choices: &'static [&'static str]) -> Self {
        Self::new(name, Kind::Choice(choices))
    }

    /// Makes the option part of the keys, under a short name that also sets it.
    pub const fn in_key(self, suffix: &'static str) -> Self {
        Self { suffix: Some(suffix), ..self }
    }

    fn default(&self) -> Value {
        match self.kind {
            Kind::Flag(default) => Value::Flag(default),
            Kind::Number { default, .. } => Value::Number(default),
            Kind::Choice(choices) => Value::Choice(choices[0]),
        }
    }

    fn parse(&self, text: &str) -> Result<Value> {
        Ok(match self.kind {
            Kind::Flag(_) => Value::Flag(text.parse().ok().context("it must be true or false")?),
            Kind::Number { default, least, most, whole } => {
                let number: f64 = text.parse().ok().context("it must be a number")?;
                ensure!(!whole || number.fract() == 0.0, "it must be a whole number");
                let allowed = number == default || (least..=most).contains(&number);
                ensure!(allowed, "it must be from {} to {}", general(least), general(most));
                Value::Number(number)
            }
            Kind::Choice(choices) => Value::Choice(
                choices
                    .iter()
                    .find(|&&choice| choice == text)
                    .with_context(|| format!("it must be one of {}", choices.join(", ")))?,
            ),
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Value {
    Flag(bool),
    Number(f64),
    Choice(&'static str),
}

/// Every option of one extractor, with its value. Asking for one that was never declared, or
/// as another kind, is a mistake in that extractor and panics.
#[derive(Clone, Debug, PartialEq)]
pub struct Options {
    values: BTreeMap<&'static str, Value>,
    /// What follows each metric's name, such as `_mmxv_18`.
    pub key_suffix: String,
}

impl Options {
    pub fn parse(specs: &[OptionSpec], settings: &[(String, String)]) -> Result<Self> {
        let mut values: BTreeMap<_, _> = specs.iter().map(|s| (s.name, s.default())).collect();
        for (name, text) in settings {
            let Some(spec) = specs.iter().find(|s| s.name == name || s.suffix == Some(name)) else {
                let known: Vec<_> = values.into_keys().collect();
                let known = if known.is_empty() { "none".into() } else { known.join(", ") };
                bail!("unknown option `{name}`; its options: {known}");
            };
            values.insert(spec.name, spec.parse(text).with_context(|| format!("{name}={text}"))?);
        }
        let mut changed: Vec<_> = specs.iter().filter(|s| values[s.name] != s.default()).collect();
        changed.sort_by_key(|spec| spec.name);
        let spell = |spec: &&OptionSpec| {
            spec.suffix.map(|suffix| match values[spec.name] {
                Value::Flag(_) => format!("_{suffix}"),
                Value::Number(number) => format!("_{suffix}_{}", general(number)),
                Value::Choice(choice) => format!("_{suffix}_{choice}"),
            })
        };
        let key_suffix = changed.iter().filter_map(spell).collect();
        Ok(Self { values, key_suffix })
    }

    pub fn flag(&self, name: &str) -> bool {
        let Value::Flag(flag) = self.values[name] else { panic!("{name} is not a flag") };
        flag
    }

    pub fn real(&self, name: &str) -> f64 {
        let Value::Number(number) = self.values[name] else { panic!("{name} is not a number") };
        number
    }

    pub fn whole(&self, name: &str) -> i32 {
        self.real(name) as i32
    }

    pub fn choice(&self, name: &str) -> &'static str {
        let Value::Choice(choice) = self.values[name] else { panic!("{name} is not a choice") };
        choice
    }
}

/// C's `%g`, which libvmaf's keys use.
fn general(number: f64) -> String {
    let scientific = format!("{number:.5e}");
    let (digits, exponent) = scientific.split_once('e').unwrap_or((&scientific, "0"));
    let exponent: i32 = exponent.parse().unwrap_or(0);
    if (-4..6).contains(&exponent) {
        return scientific.parse().unwrap_or(number).to_string();
    }
    format!("{}e{exponent:+03}", digits.trim_end_matches('0').trim_end_matches('.'))
}

#[cfg(test)]
mod tests {
    use super::*;

    const SPECS: &[OptionSpec] = &[
        OptionSpec::real("weight", 1.0, 0.0, 5.0).in_key("w"),
        OptionSpec::flag("centred", false).in_key("c"),
        OptionSpec::flag("debug", false),
    ];

    fn suffix(settings: &[(&str, &str)]) -> Result<String, String> {
        let settings: Vec<_> = settings.iter().map(|&(k, v)| (k.into(), v.into())).collect();
        Options::parse(SPECS, &settings).map(|o| o.key_suffix).map_err(|e| format!("{e:#}"))
    }

    #[test]
    fn changed_options_join_the_key_in_the_order_of_their_names() {
        assert_eq!(suffix(&[("w", "0.50"), ("centred", "true")]).unwrap(), "_c_w_0.5");
        assert_eq!(suffix(&[("weight", "1.0"), ("debug", "true")]).unwrap(), "");
    }

    #[test]
    fn unknown_and_impossible_options_are_refused() {
        assert!(suffix(&[("wait", "1")]).unwrap_err().contains("unknown option `wait`"));
        assert!(suffix(&[("weight", "nan")]).unwrap_err().contains("from 0 to 5"));
        assert!(suffix(&[("debug", "1")]).unwrap_err().contains("true or false"));
    }

    #[test]
    fn numbers_are_spelled_as_c_does() {
        let spelled = [18.0, 0.06, 1080.0, 1.0 / 3.0, 1e-5, 2.5e6].map(general);
        assert_eq!(spelled, ["18", "0.06", "1080", "0.333333", "1e-05", "2.5e+06"]);
    }
}
