//! Hunts for failures.
