//! What was found of a run, as the report holds it.

use ulpgate_ggml::findings::{Measured, Row};
use ulpgate_ggml::wording::{self, Numbers};
pub use ulpgate_ggml::wording::{Kept, drift, place, ties};

use crate::report::wording::{figure, percent};
use crate::report::{Divergence, Number};

const NUMBERS: Numbers =
    Numbers { figure: |it| figure(Number(it)), percent: |it| percent(Number(it)) };

/// The engine's magnitudes stop at the largest number, which JSON can hold.
pub fn finite(size: f64) -> Number {
    Number(if size < f64::MAX { size } else { f64::INFINITY })
}

pub fn divergence(row: &Row, first: &Measured, kept: Option<Kept>) -> Divergence {
    let lines = wording::divergence(row, first, kept.as_ref(), &NUMBERS);
    let (reproducer, replay) = kept.map(|kept| (kept.files[0].clone(), kept.replay)).unzip();
    Divergence { node: first.node.clone(), reproducer, replay, lines }
}
