//! Readers and writers of files. This is all of the harness that the engines use.

pub mod gguf;
pub mod output;
pub mod picture;
pub mod positioned;
pub mod scores;
pub mod tensor;
pub mod text;
pub mod video;
mod y4m;
