//! Parquet.

pub mod read;
mod thrift;
pub mod write;
