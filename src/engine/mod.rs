//! How to prepare and call each kind of engine, and how to read what it gives.
//!
//! A kind is a folder that implements [`backend::Engine`], and a variant of [`Kind`].

mod asked;
mod backend;
pub mod builds;
pub mod bundled;
mod choices;
mod command;
pub mod ggml;
mod inspection;
mod kind;
pub mod libvmaf;
mod prepare;
mod reads;
mod setup;
mod sides;
pub mod tensors;
pub mod vmaf;

pub use self::asked::check_case;
pub use self::backend::{Absence, Backend, Inspection, Job, WrongBackend};
pub use self::bundled::BuildKeys;
pub use self::choices::Choices;
pub use self::kind::{AllKeys, Kind};
pub use self::prepare::prepare;
pub use self::reads::{paths_in, with_shards};
pub use self::sides::{Built, are_the_same_files, is_of_a_venv};
