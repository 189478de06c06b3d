//! The user's own command line, narrowed to one cell.

use std::ffi::OsString;
use std::path::Path;

use crate::files::identity;
use crate::process::quote;
use crate::report::{Cell, Status};

/// Flags that select cells or write files, with whether each takes a list.
const DROPPED: [(&str, bool); 11] = [
    ("--backends", true),
    ("--features", true),
    ("--model", false),
    ("--case", false),
    ("--partition", false),
    ("--record", false),
    ("--against", false),
    ("--json-out", false),
    ("--md-out", false),
    ("--junit-out", false),
    ("--html-out", false),
];

/// This process's arguments, less those that [`DROPPED`] names and less `positionals`.
pub fn own_command(positionals: &[String]) -> Vec<OsString> {
    let is_left_out = |argument: &OsString| {
        matches!(
            argument.to_string_lossy().split('=').next(),
            Some("--verbose" | "-v" | "--bisect")
        )
    };
    let mut arguments = std::env::args_os().skip(1).filter(|it| !is_left_out(it)).peekable();
    let mut kept = vec![own_program()];
    kept.extend(arguments.next());
    while let Some(argument) = arguments.next() {
        let text = argument.to_string_lossy();
        let (flag, has_value) =
            text.split_once('=').map_or((&*text, false), |(flag, _)| (flag, true));
        let is_value = |next: &OsString| !next.to_string_lossy().starts_with('-');
        match DROPPED.iter().find(|(name, _)| *name == flag) {
            Some(_) if has_value => {}
            Some((_, true)) => while arguments.next_if(is_value).is_some() {},
            Some((_, false)) => _ = arguments.next(),
            None if positionals.iter().any(|positional| *positional == text) => {}
            None => {
                let takes_value = text.starts_with('-') && !has_value && !is_switch(flag);
                kept.push(argument);
                kept.extend(arguments.next_if(|next| takes_value && is_value(next)));
            }
        }
    }
    kept
}

/// The shortest name by which a shell in this directory finds this program.
fn own_program() -> OsString {
    let Ok(own) = std::env::current_exe() else { return "ulpgate".into() };
    if which::which("ulpgate").is_ok_and(|found| identity(&found) == identity(&own)) {
        return "ulpgate".into();
    }
    let here = std::env::current_dir().unwrap_or_default();
    own.strip_prefix(here).map_or(own.clone(), |inside| Path::new(".").join(inside)).into()
}

fn is_switch(flag: &str) -> bool {
    matches!(flag, "--provision" | "--extended" | "--no-cache" | "--no-baselines" | "--full")
}

/// `command` with the flags that select a cell, on two backends.
pub fn line(command: &[OsString], flags: &[String], [a, b]: [&str; 2]) -> String {
    let backends = if a == b { a.to_owned() } else { format!("{a},{b}") };
    let added = flags.iter().cloned().chain(["--backends".into(), backends]);
    quote(command.iter().cloned().chain(added.map(OsString::from)).collect::<Vec<_>>())
}

/// A `compare` narrowed to the first tensor or the worst score that fails, or else to `features`.
pub fn of_metric(command: &[OsString], features: &[String], cell: &Cell) -> String {
    let score = cell.worst_metric().filter(|it| it.pooled.is_some()).map(|it| &it.name);
    let name = cell.first_divergence.as_ref().or(score).filter(|_| cell.status == Status::Fail);
    // `--features` would split such a name.
    let name = name.filter(|name| !name.contains(|c: char| c == ',' || c.is_whitespace()));
    let names = name.map_or(features, std::slice::from_ref).iter();
    quote(command.iter().cloned().chain(names.map(|name| format!("--features={name}").into())))
}
