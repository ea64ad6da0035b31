//! Parquet.

pub(super) mod read;
mod thrift;
mod write;

use write::{ParquetOutput, WriteOptions};

use super::Formats;
use super::columnar::{ColumnarInput, ReadOptions};
use crate::job::formats::Format;

pub fn add_to(formats: &mut Formats) {
    let Formats { inputs, outputs } = formats;
    inputs.add(Format::new::<ReadOptions>(read::PARQUET, &["parquet"], Box::new(ColumnarInput)));
    outputs.add(Format::new::<WriteOptions>("parquet", &["parquet"], Box::new(ParquetOutput)));
}
