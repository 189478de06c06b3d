//! Clients of the gate that say why something fails, or whether it could.

pub mod bench;
pub mod calibrate;
mod pairs;
pub mod selftest;
pub mod shrink;
pub mod sweep;
