// LEAD: declare `pub mod doctor;` in `engine/bundled/mod.rs`, import from there, and delete this.
#[path = "../engine/bundled/doctor/mod.rs"]
mod bundled;

pub use self::bundled::*;
