//! Plants faults.
