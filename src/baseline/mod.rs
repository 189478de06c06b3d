//! Blessed results.
