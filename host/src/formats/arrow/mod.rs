//! Arrow's file format, and its stream.

pub mod stream;
pub mod write;
