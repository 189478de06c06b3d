//! The groups of flags that several commands have. A command takes only the groups that it reads.

mod bisect;
mod cells;
mod engines;
mod input;
mod limits;
mod metric_rules;
mod reports;

pub use self::bisect::{BisectFlag, Mistake};
pub use self::cells::{CellFlags, ScopeFlags, on_every_pair};
pub use self::engines::{EngineFlags, GateFlags, JudgeFlags};
pub use self::input::{ClipFlags, InputFlags, case_of};
pub use self::limits::{FileFlag, LimitFlags};
pub use self::metric_rules::MetricFlags;
pub use self::reports::{Delivery, ReportFlags, Reports, write_by_ending};

/// Lists these flags first, and keeps all others for `--help`, so that `-h` fits one screen.
pub fn common(ids: &'static [&str]) -> impl Fn(clap::Arg) -> clap::Arg {
    |arg| match ids.iter().position(|id| arg.get_id() == id) {
        Some(place) => arg.help_heading(None).display_order(place),
        None if arg.is_positional() => arg,
        None => arg.hide_short_help(true),
    }
}

/// A list takes commas, spaces between arguments, and spaces inside one quoted argument.
pub fn words(list: &[String]) -> Vec<String> {
    let words = list.iter().flat_map(|item| item.split(is_a_separator));
    words.filter(|word| !word.is_empty()).map(Into::into).collect()
}

pub fn is_a_separator(character: char) -> bool {
    character == ',' || character.is_whitespace()
}
