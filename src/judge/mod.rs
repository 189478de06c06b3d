//! ULP distance, limits and verdicts: pure functions, no I/O.

mod limit;
mod profile;
mod rounding;
mod tally;
#[cfg(test)]
mod tests;
mod ulp;

pub use limit::Limit;
pub use profile::Profile;
pub use rounding::{Cause, Rounding, summation_bound};
pub use tally::{Deviation, Judgement, Tally};
pub use ulp::{Fp8, UlpWidth, ulp_distance};
