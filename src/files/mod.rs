//! Where ulpgate keeps things, and how it writes them.

pub mod console;
mod names;
mod outputs;
mod snapshot;
mod trimming;

pub use ulpgate_formats::digest;
pub use ulpgate_formats::files::*;

pub use self::names::{Naming, file_name};
pub use self::outputs::{ensure_apart, is_a_stream};
pub use self::snapshot::{Snapshot, current_digest, is_of_the_system};
pub use self::trimming::{on_disk, trim};
