// LEAD: call `engine::vmaf::builds::backends`, and delete this file.
pub use crate::engine::vmaf::builds::backends;
