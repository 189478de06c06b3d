//! Times backends.
