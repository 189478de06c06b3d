//! ULP distance, limits, masks and decoys: pure functions, no I/O.

mod decoys;
mod footprint;
mod judgement;
mod limit;
mod mask;
mod picture;
mod profile;
mod rounding;
mod rows;
mod tally;
#[cfg(test)]
mod tests;
mod ulp;

pub use decoys::{Decoy, Decoys, SampleDecoys};
pub use footprint::{Footprint, Pattern, Region, Side};
pub use judgement::{Deviation, Judgement};
pub use limit::Limit;
pub use mask::{MaskLevels, MaskSearch, Masks, judge_around_masks};
pub use picture::{PlaneTally, SampleLimit, psnr};
pub use profile::Profile;
pub use rounding::{Cause, Rounding, roundoff, summation_bound, summation_deviation};
pub use rows::{RowFindings, RowSize};
pub use tally::{Half, Tally};
pub use ulp::{SmallFloat, UlpWidth, ulp_distance};
