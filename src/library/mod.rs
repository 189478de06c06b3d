//! The interface for Rust programs: a manifest as tests, and the judge on two slices.

pub mod tensors;
pub mod test_run;
mod tests_of;

use std::convert::Infallible;
use std::fmt;

use ulpgate_judge::{Judgement, Limit, Tally, UlpWidth, judge_around_masks};

pub use self::tests_of::Tests;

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
    use ulpgate_judge::{Judgement, Limit};

    pub trait Sealed: Sized {
        fn judge(sides: [&[Self]; 2], row_length: usize, limit: &Limit) -> Judgement;
    }
}

/// `f32` or `f64`.
pub trait Float: sealed::Sealed {}

macro_rules! float {
    ($type:ty, $width:expr) => {
        impl Float for $type {}

        impl sealed::Sealed for $type {
            fn judge([a, b]: [&[Self]; 2], row_length: usize, limit: &Limit) -> Judgement {
                let shape = [a.len() / row_length, row_length].map(|axis| axis as u64);
                let pass = |levels| {
                    let tally = Tally::new(limit, $width, &shape);
                    let mut tally = tally.in_rows(shape[1], [$width; 2], levels);
                    for (a, b) in a.chunks(row_length).zip(b.chunks(row_length)) {
                        tally.begin_row_of(a.iter().map(|&value| f64::from(value)));
                        tally.add_floats(a, b);
                    }
                    Ok::<_, Infallible>(tally)
                };
                let Ok(found) = judge_around_masks(pass, |search| {
                    search.add(0, a);
                    search.add(1, b);
                    Ok(())
                });
                found
            }
        }
    };
}
float!(f32, UlpWidth::F32);
float!(f64, UlpWidth::F64);

/// Judges `candidate` against `reference` by the gate's own rules. Two empty slices do not pass.
/// Slices of different lengths are an error, and so is an agreement that proves nothing: one with a
/// reference of zeros, or under a limit that would pass zeros or the reference out of order.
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
    judge_rows(reference, candidate, reference.len().max(1), limit)
}

/// As [`judge()`], for a matrix in row-major order: `kl`, `top_k`, `cosine` and `rms` go row by row.
///
/// ```
/// use ulpgate::{Limit, judge_rows};
///
/// let limit = Limit::exact().and_kl(0.01).and_top_k(1, 1.0);
/// let logits = [1.0f32, 2.0, 5.0, 4.0, 0.0, 1.0];
/// assert!(judge_rows(&logits, &[2.0, 3.0, 6.0, 4.0, 0.1, 1.0], 3, &limit)?.passed());
///
/// let found = judge_rows(&logits, &[1.0, 2.0, 5.0, 0.0, 4.0, 1.0], 3, &limit)?;
/// assert_eq!((found.passed(), found.top_k_agreement), (false, Some(0.5)));
/// # Ok::<(), ulpgate::Error>(())
/// ```
pub fn judge_rows<T: Float>(
    reference: &[T],
    candidate: &[T],
    row_length: usize,
    limit: &Limit,
) -> Result<Judgement, Error> {
    let (length, other) = (reference.len(), candidate.len());
    if length != other {
        return Err(Error(format!("the reference has {length} values and the candidate {other}")));
    }
    if row_length == 0 || length % row_length != 0 {
        return Err(Error(format!("{length} values do not make rows of {row_length}")));
    }
    crate::config::tolerances::check_limit(limit).map_err(|error| Error(error.to_string()))?;
    let found = T::judge([reference, candidate], row_length, limit);
    let is_empty = found.passed() && found.constant == Some(0.0) && !limit.allow_constant;
    let zeros =
        "the reference is all zeros, which proves nothing; set `allow_constant` if it is meant";
    let why = found.misfit(limit).or_else(|| found.decoys.blindness(limit));
    why.or(is_empty.then(|| zeros.into())).map_or(Ok(found), |why| Err(Error(why)))
}
