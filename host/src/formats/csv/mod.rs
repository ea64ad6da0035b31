//! CSV and TSV.

pub mod read;
pub mod write;
