//! `ulpgate.toml` and `tolerances.toml`.

mod index;
pub mod manifest;
mod matrix;
pub mod pairing;
pub mod script_limits;
pub mod tolerances;

use std::ops::Range;
use std::sync::LazyLock;

use anyhow::{Error, Result, anyhow, bail};
use regex::Regex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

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
    let explain = |error: toml::de::Error| explain(text, error.span(), error.message());
    // The version comes first: a later one's keys would otherwise be called unknown.
    match toml::from_str::<Versioned>(text).map_err(explain)?.version {
        Some(VERSION) => toml::from_str(text).map_err(explain),
        Some(other) => bail!("it is version {other}, and this ulpgate reads version {VERSION}"),
        None => bail!("it must begin with `version = {VERSION}`"),
    }
}

/// An error with its line, but with nothing that may be a value of `env`.
pub fn explain(text: &str, place: Option<Range<usize>>, message: &str) -> Error {
    static ENV: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\benv\b").expect("it is valid"));
    let (line, mut message) =
        (place.map_or(1, |span| line_of(text, span.start)), message.to_owned());
    let so_far: Vec<_> = text.lines().take(line).collect();
    let mut shown = so_far.get(line - 1).copied().unwrap_or_default();
    let table = so_far.iter().rposition(|line| line.trim_start().starts_with('['));
    let may_be_env = so_far[table.unwrap_or(0)..].iter().any(|line| ENV.is_match(line));
    // An unknown key may be `env`, misspelt.
    if may_be_env || message.starts_with("unknown field") {
        shown = shown.find('=').map_or("", |at| &shown[..=at]);
    }
    if may_be_env
        && let Some(rest) = message.strip_prefix("invalid type: ")
        && let Some((found, expected)) = rest.rsplit_once(", expected ")
    {
        let kind = found.split(['`', '"']).next().unwrap_or_default().trim_end();
        message = format!("invalid type: {kind}, expected {expected}");
    }
    if shown.contains(|c: char| c.is_whitespace() && !c.is_ascii()) {
        message =
            format!("{}; TOML's spaces are plain ones, and one here is not", message.trim_end());
    }
    // Quoted with escapes, which show a character that only looks like a space.
    let quoted = if shown.is_empty() { String::new() } else { format!("\n  {shown:?}") };
    let message = message.trim_end();
    anyhow!("line {line}: {message}{}{quoted:.200}", suggestion_in(message))
}

pub fn line_of(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
}

/// How a file spells one of a key's fixed values.
pub fn word_for(value: impl Serialize) -> String {
    toml::Value::try_from(value).ok().and_then(|word| word.try_into().ok()).unwrap_or_default()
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
