//! The built-in file formats, each with its reader and its writer.

pub mod arrow;
pub mod columnar;
pub mod csv;
mod joined_files;
pub mod json;
pub mod parquet;
pub mod text;
