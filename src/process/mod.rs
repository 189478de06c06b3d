//! Supervised children and device locks.
