//! The request as the user gave it, from which the commands that we print are made.

use std::any::TypeId;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, CommandFactory};

use super::Cli;
use super::flags::is_a_separator;
use crate::files::identity;
use crate::process::quote;

/// The flags that choose cells or write files, which a command for one cell does not repeat.
const OF_THE_WHOLE_RUN: &str = "backends features model case filters partition record against accept_weakening bisect \
                                json_out md_out junit_out html_out verbose";

#[derive(Clone, Debug, Default)]
pub struct Invocation {
    pub command: String,
    given: Vec<Given>,
}

/// One use of a flag, or the arguments that need none.
#[derive(Clone, Debug, Default)]
struct Given {
    /// The name of its field.
    id: String,
    flag: Option<String>,
    values: Vec<OsString>,
    are_paths: bool,
}

impl Invocation {
    pub fn of(cli: &clap::Command, matches: &ArgMatches) -> Self {
        let Some((command, matches)) = matches.subcommand() else { return Self::default() };
        let own = cli.find_subcommand(command).into_iter().flat_map(clap::Command::get_arguments);
        let is_given = |arg: &&Arg| {
            matches.value_source(arg.get_id().as_str()) == Some(ValueSource::CommandLine)
        };
        let mut given: Vec<_> = own.filter(is_given).collect();
        given.sort_by_key(|arg| matches.index_of(arg.get_id().as_str()));
        let given = given.into_iter().flat_map(|arg| {
            let uses = matches.get_raw_occurrences(arg.get_id().as_str()).into_iter().flatten();
            uses.map(|values| Given::of(arg, values.collect()))
        });
        Self { command: command.into(), given: given.collect() }
    }

    /// What can be told of a command line that does not parse: each flag with the word after it.
    pub fn of_refused(cli: &clap::Command, arguments: impl Iterator<Item = OsString>) -> Self {
        let (mut command, mut given) = (None, Vec::<Given>::new());
        for word in arguments {
            let flag = word.to_str().and_then(|it| it.strip_prefix("--"));
            let blank = Given { are_paths: true, ..Given::default() };
            if let Some(flag) = flag {
                let (name, value) =
                    flag.split_once('=').map_or((flag, None), |it| (it.0, Some(it.1)));
                let values = value.into_iter().map(Into::into).collect();
                given.push(Given { id: name.replace('-', "_"), values, ..blank });
            } else if let Some(known) = cli.find_subcommand(&word).filter(|_| command.is_none()) {
                command = Some(known);
            } else if let Some(last) = given.last_mut().filter(|last| last.values.is_empty()) {
                last.values.push(word);
            } else {
                given.push(Given { values: vec![word], ..blank });
            }
        }
        let takes =
            |id: &str| command.is_some_and(|it| it.get_arguments().any(|arg| arg.get_id() == id));
        given.iter_mut().filter(|it| !takes(&it.id)).for_each(|it| it.id.clear());
        Self { command: command.map_or("", clap::Command::get_name).into(), given }
    }

    pub fn has(&self, id: &str) -> bool {
        self.given.iter().any(|given| given.id == id)
    }

    /// Each path that it names, after the name of its field.
    pub fn paths(&self) -> impl Iterator<Item = (&str, &Path)> {
        let given = self.given.iter().filter(|given| given.are_paths);
        given.flat_map(|given| given.values.iter().map(|value| (&*given.id, Path::new(value))))
    }

    /// The same request, with no cell chosen and no file written.
    pub fn unselected(&self) -> Self {
        self.clone().without(OF_THE_WHOLE_RUN)
    }

    /// Leaves out the flags of these fields.
    pub fn without(mut self, ids: &str) -> Self {
        self.given.retain(|given| !ids.split_whitespace().any(|id| id == given.id));
        self
    }

    /// Another command with those of the flags that it takes too.
    pub fn for_command(mut self, command: &str) -> Self {
        let cli = Cli::command();
        let own: Vec<_> =
            cli.find_subcommand(command).into_iter().flat_map(|it| it.get_arguments()).collect();
        self.given.retain(|given| own.iter().any(|arg| arg.get_id() == &given.id));
        Self { command: command.into(), ..self }
    }

    pub fn with(mut self, flag: &str, value: impl AsRef<OsStr>) -> Self {
        let (flag, values) = (Some(flag.into()), vec![value.as_ref().into()]);
        self.given.push(Given { flag, values, ..Given::default() });
        self
    }

    pub fn with_filter(mut self, filter: &str) -> Self {
        self.given.push(Given { values: vec![filter.into()], ..Given::default() });
        self
    }

    pub fn on_backends(self, [a, b]: [&str; 2]) -> Self {
        match [a, b] {
            _ if a == b => self.with("backends", a),
            // A name that stands alone is never split.
            _ if [a, b].concat().contains(is_a_separator) => {
                self.with("backends", a).with("backends", b)
            }
            _ => self.with("backends", format!("{a},{b}")),
        }
    }

    /// For a shell in the current folder.
    pub fn line(&self) -> String {
        let (plain, flags): (Vec<_>, Vec<_>) = self.given.iter().partition(|it| it.flag.is_none());
        let plain: Vec<_> = plain.into_iter().flat_map(|given| given.values.clone()).collect();
        let flags: Vec<_> = flags.into_iter().flat_map(Given::words).collect();
        // A list would take the plain arguments after it for its own.
        let rest = match plain.iter().any(|word| looks_like_a_flag(word)) {
            true => [flags, vec!["--".into()], plain].concat(),
            false => [plain, flags].concat(),
        };
        quote([vec![own_program(), (&self.command).into()], rest].concat())
    }
}

impl Given {
    fn of(arg: &Arg, values: Vec<&OsStr>) -> Self {
        let spellings = arg.get_long_and_visible_aliases().unwrap_or_default();
        let values = match arg.get_value_delimiter() {
            _ if !arg.get_action().takes_values() || values.is_empty() => Vec::new(),
            Some(comma) => vec![values.join(comma.to_string().as_ref())],
            None => values.into_iter().map(Into::into).collect(),
        };
        Self {
            id: arg.get_id().to_string(),
            flag: spellings.into_iter().min_by_key(|it| it.len()).map(Into::into),
            values,
            are_paths: arg.get_value_parser().type_id() == TypeId::of::<PathBuf>(),
        }
    }

    fn words(&self) -> Vec<OsString> {
        let flag = OsString::from(format!("--{}", self.flag.as_deref().unwrap_or_default()));
        match &self.values[..] {
            [only] if looks_like_a_flag(only) => vec![[&*flag, only].join("=".as_ref())],
            values => [&[flag], values].concat(),
        }
    }
}

fn looks_like_a_flag(word: &OsStr) -> bool {
    word.as_encoded_bytes().starts_with(b"-")
}

/// A pattern for a name, which no list of names splits and no terminal changes.
pub fn pattern_of(name: &str, is_in_a_list: bool) -> String {
    name.replace(|it: char| it.is_control() || (is_in_a_list && is_a_separator(it)), "?")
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
