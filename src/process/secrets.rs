//! The values of a manifest's `env`. Any may be a token, so none is printed or written.

use std::ffi::OsStr;
use std::sync::{PoisonError, RwLock, RwLockReadGuard};

/// A shorter value is a switch such as `1`, and hides nothing.
const SHORTEST: usize = 3;
/// A shorter value may be part of an ordinary word or number by chance.
const SHORTEST_TOKEN: usize = 8;

struct Secret {
    backend: String,
    name: String,
    value: String,
}

/// One list for the process, so that a copy of a variable in any command is known for what it is.
static SECRETS: RwLock<Vec<Secret>> = RwLock::new(Vec::new());

fn all() -> RwLockReadGuard<'static, Vec<Secret>> {
    SECRETS.read().unwrap_or_else(PoisonError::into_inner)
}

/// Keeps a variable of a backend out of printed commands, and of what children print.
pub fn register(backend: &str, name: &str, value: &str) {
    let is_known = all().iter().any(|known| known.name == name && known.value == value);
    if value.len() >= SHORTEST && !is_known {
        let secret = Secret { backend: backend.into(), name: name.into(), value: value.into() };
        SECRETS.write().unwrap_or_else(PoisonError::into_inner).push(secret);
    }
}

/// Where a printed command takes a value from. Both texts are safe in any shell.
pub(super) struct Source {
    pub variable: String,
    /// What the shell says if the variable is not set.
    pub advice: String,
}

/// `None` for a value that is no secret.
pub(super) fn source_of(name: &OsStr, value: &OsStr) -> Option<Source> {
    let all = all();
    let namesakes = || all.iter().filter(|known| name == &*known.name);
    let secret = namesakes().find(|known| value == &*known.value)?;
    let word = |text: &str| text.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    let (backend, own) = (word(&secret.backend), word(&secret.name));
    // The shell may hold another value under its own name, and the command would then run unseen
    // with that one.
    let is_taken = namesakes().count() > 1 || std::env::var_os(name).is_some_and(|it| it != value);
    let variable = match is_taken || !own.starts_with(|c: char| c.is_ascii_alphabetic()) {
        true => format!("ULPGATE_{}_{own}", backend.to_uppercase()),
        false => own.clone(),
    };
    Some(Source { variable, advice: format!("set it to env.{own} of backend {backend}") })
}

/// The text with `${NAME}` in the place of each value.
pub fn hide(text: &str) -> String {
    hide_from(SHORTEST, text)
}

/// Like [`hide`], for a name that rules select by, which a short value such as `cuda0` may be.
pub fn hide_tokens(name: &str) -> String {
    hide_from(SHORTEST_TOKEN, name)
}

fn hide_from(shortest: usize, text: &str) -> String {
    let (all, mut places) = (all(), Vec::new());
    for Secret { name, value, .. } in all.iter().filter(|known| known.value.len() >= shortest) {
        // An engine may print a value as JSON, or one of several lines on its own.
        let json = serde_json::Value::from(&**value).to_string();
        let lines = value.lines().map(str::trim).filter(|line| line.len() >= SHORTEST_TOKEN);
        let mut forms = Vec::from_iter(lines.chain([value, &json[1..json.len() - 1]]));
        forms.dedup();
        for (start, form) in forms.into_iter().flat_map(|form| text.match_indices(form)) {
            let end = start + form.len();
            let is_a_part = goes_on(text[..start].chars().rev()) || goes_on(text[end..].chars());
            if form.len() >= SHORTEST_TOKEN || !is_a_part {
                places.push((start, std::cmp::Reverse(end), name));
            }
        }
    }
    places.sort_unstable();
    let (mut hidden, mut done) = (String::with_capacity(text.len()), 0);
    for (start, std::cmp::Reverse(end), name) in places {
        if start >= done {
            hidden.extend([&text[done..start], "${", name, "}"]);
        }
        done = done.max(end);
    }
    hidden + &text[done..]
}

/// Whether these characters continue a word or a number.
fn goes_on(mut beside: impl Iterator<Item = char>) -> bool {
    match beside.next() {
        Some('.') => beside.next().is_some_and(|c| c.is_ascii_digit()),
        next => next.is_some_and(|c| c.is_alphanumeric() || c == '_'),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_hidden_and_other_text_stays_whole() {
        register("b", "KEY", "first-line-of-it\nsecond \"line\" of it");
        register("b", "PIN", "7391");
        register("b", "ON", "1");
        for (printed, shown) in [
            ("x=first-line-of-it\r\nsecond \"line\" of it!", "x=${KEY}\r\n${KEY}!"),
            (r#"{"k": "first-line-of-it\nsecond \"line\" of it"}"#, r#"{"k": "${KEY}"}"#),
            ("1: pin 7391. 0.7391 7391.5 17391", "1: pin ${PIN}. 0.7391 7391.5 17391"),
        ] {
            assert_eq!(hide(printed), shown);
        }
        assert_eq!(hide_tokens("card 7391, first-line-of-it"), "card 7391, ${KEY}");
    }
}
