//! The exit statuses.

/// Everything planned ran and agreed.
pub const AGREED: i32 = 0;
/// A cell is FAIL or ERROR, or nothing was compared.
pub const FAILED: i32 = 1;
/// Usage, configuration, unreadable input, or a named backend that is not there.
pub const COULD_NOT_START: i32 = 2;

/// Under `--bisect`: the commit can be called neither good nor bad.
pub const UNTESTABLE: i32 = 125;
/// Under `--bisect`: the trouble is not the commit's. Git stops at this status and all above it.
pub const END_THE_BISECTION: i32 = 128;
