//! Score logs.
