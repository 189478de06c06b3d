//! `ulpgate.toml` and `tolerances.toml`.

mod index;
pub mod manifest;
mod matrix;
pub mod pairing;
pub mod script_limits;
pub mod tolerances;

use anyhow::{Result, anyhow, bail};
use serde::Deserialize;
use serde::de::DeserializeOwned;

pub use self::manifest::Manifest;
pub use self::tolerances::Tolerances;

/// The version of every TOML format that this release reads and writes.
pub const VERSION: u32 = 1;

/// Parses a versioned TOML file. An error names its line.
pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T> {
    #[derive(Deserialize)]
    struct Versioned {
        version: Option<u32>,
    }
    let explain = |error: toml::de::Error| {
        let line = error.span().map_or(1, |span| line_of(text, span.start));
        let message = error.message().trim_end();
        // Quoted with escapes, which show a character that only looks like a space.
        let quoted = format!("{:?}", text.lines().nth(line - 1).unwrap_or_default());
        anyhow!("line {line}: {message}{}\n  {quoted:.200}", suggestion_in(message))
    };
    // The version comes first: a later one's keys would otherwise be called unknown.
    match toml::from_str::<Versioned>(text).map_err(explain)?.version {
        Some(VERSION) => toml::from_str(text).map_err(explain),
        Some(other) => bail!("it is version {other}, and this ulpgate reads version {VERSION}"),
        None => bail!("it must begin with `version = {VERSION}`"),
    }
}

pub fn line_of(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
}

/// serde quotes the unknown name, and then the known ones.
fn suggestion_in(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    match quoted.next() {
        Some(unknown) if message.starts_with("unknown") => did_you_mean(unknown, quoted),
        _ => String::new(),
    }
}

/// The end of a message about an unknown name.
pub fn did_you_mean<'a>(unknown: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let distance = |name: &&str| strsim::damerau_levenshtein(&unknown.to_lowercase(), name);
    let nearest = known.into_iter().min_by_key(distance);
    nearest.map(|name| format!("; did you mean `{name}`?")).unwrap_or_default()
}

/// Whether a selector, if there is one, names any of `names`.
fn selects_any(selector: &Option<String>, names: &[&str]) -> bool {
    selector.as_ref().is_none_or(|selector| names.iter().any(|name| selects(selector, name)))
}

/// Whether a selector names `name`: as it stands, or as a pattern with `*` and `?`.
pub fn selects(selector: &str, name: &str) -> bool {
    selector == name
        || (selector.contains(['*', '?'])
            && glob::Pattern::new(selector).is_ok_and(|pattern| pattern.matches(name)))
}
