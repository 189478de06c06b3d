//! The exit statuses.

/// Everything planned ran and agreed.
pub const AGREED: i32 = 0;
/// A cell is FAIL or ERROR, or nothing was compared.
pub const FAILED: i32 = 1;
/// Usage, configuration, unreadable input, or a named backend that is not there.
pub const COULD_NOT_START: i32 = 2;
