//! ULP distance, limits and verdicts: pure functions, no I/O.

mod limit;
mod mask;
mod profile;
mod rounding;
mod rows;
mod tally;
#[cfg(test)]
mod tests;
mod ulp;

pub use limit::Limit;
pub use mask::Masks;
pub use profile::Profile;
pub use rounding::{Cause, Rounding, summation_bound};
pub use rows::{RowFindings, RowSize};
pub use tally::{Deviation, Judgement, Tally};
pub use ulp::{Fp8, UlpWidth, ulp_distance};
