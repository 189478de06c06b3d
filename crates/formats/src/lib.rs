//! Readers and writers of files. They give named series, and no verdicts.

pub mod digest;
pub mod files;
pub mod gguf;
mod memory;
mod notes;
pub mod output;
pub mod picture;
mod pixel_format;
pub mod positioned;
pub mod scores;
pub mod tensor;
pub mod text;
pub mod video;
mod y4m;
