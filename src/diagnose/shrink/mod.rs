//! Minimises a failure.
