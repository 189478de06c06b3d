//! The interface for Rust programs: a manifest as tests, and the judge on two slices.

mod tests_of;

use std::fmt;

pub use self::tests_of::Tests;
use crate::judge::{Judgement, Limit, Tally, UlpWidth};

/// Why a comparison or a suite could not start. Its message names the cause.
#[derive(Debug)]
pub struct Error(String);

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

mod sealed {
    use super::{Judgement, Limit};

    pub trait Sealed: Sized {
        fn judge(reference: &[Self], candidate: &[Self], limit: &Limit) -> Judgement;
    }
}

/// `f32` or `f64`.
pub trait Float: sealed::Sealed {}

macro_rules! float {
    ($type:ty, $width:expr) => {
        impl Float for $type {}

        impl sealed::Sealed for $type {
            fn judge(reference: &[Self], candidate: &[Self], limit: &Limit) -> Judgement {
                let mut tally = Tally::new(limit, $width, &[reference.len() as u64]);
                tally.add_floats(reference, candidate);
                tally.finish()
            }
        }
    };
}
float!(f32, UlpWidth::F32);
float!(f64, UlpWidth::F64);

/// Judges `candidate` against `reference` by the gate's own rules. Slices of different lengths are
/// an error, and two empty ones do not pass.
///
/// ```
/// use ulpgate::{Limit, UlpWidth, judge};
///
/// let limit = Limit::exact().or_ulp(2.0, UlpWidth::F32);
/// assert!(judge(&[1.0f32, 2.0], &[1.0, 2.0000002], &limit)?.passed());
///
/// let found = judge(&[1.0f32, 2.0], &[1.0, f32::NAN], &limit)?;
/// assert_eq!((found.passed(), found.worst.unwrap().index), (false, 1));
/// assert!(judge(&[1.0f32, 2.0], &[1.0], &limit).is_err());
/// # Ok::<(), ulpgate::Error>(())
/// ```
pub fn judge<T: Float>(
    reference: &[T],
    candidate: &[T],
    limit: &Limit,
) -> Result<Judgement, Error> {
    let (length, other) = (reference.len(), candidate.len());
    if length != other {
        return Err(Error(format!("the reference has {length} values and the candidate {other}")));
    }
    crate::config::tolerances::check_limit(limit).map_err(|error| Error(error.to_string()))?;
    Ok(T::judge(reference, candidate, limit))
}
