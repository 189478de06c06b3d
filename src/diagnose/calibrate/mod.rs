//! Proposes limits.
