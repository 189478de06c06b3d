//! A wrong node, as the report holds it.

use ulpgate_ggml::findings::{Measured, Row};
pub use ulpgate_ggml::wording::place;
use ulpgate_ggml::wording::{self, Numbers};

use crate::report::wording::{figure, percent};
use crate::report::{Divergence, Number};

/// `kept` is the reproducer's path and the command that replays it.
pub fn divergence(row: &Row, first: &Measured, kept: Option<[String; 2]>) -> Divergence {
    let numbers = Numbers { figure: |it| figure(Number(it)), percent: |it| percent(Number(it)) };
    let lines = wording::divergence(row, first, kept.as_ref(), &numbers);
    let [reproducer, replay] = kept.map_or([None, None], |kept| kept.map(Some));
    Divergence { node: first.node.clone(), reproducer, replay, lines }
}
