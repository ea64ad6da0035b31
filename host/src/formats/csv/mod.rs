//! CSV and TSV. A new key goes into `options`, and from there to `read` or `write`.

mod options;
mod plain_cells;
mod read;
mod write;

use options::{CsvWriteOptions, ReadOptions, WriteOptions};
use read::CsvInput;
use write::{CsvOutput, TsvOutput};

use super::Formats;
use crate::job::formats::Format;

pub fn add_to(formats: &mut Formats) {
    let Formats { inputs, outputs } = formats;
    inputs.add(Format::new::<ReadOptions>("csv", &["csv"], Box::new(CsvInput)));
    inputs.add(Format::new::<ReadOptions>(read::TSV, &["tsv"], Box::new(CsvInput)));
    outputs.add(Format::new::<CsvWriteOptions>("csv", &["csv"], Box::new(CsvOutput)));
    outputs.add(Format::new::<WriteOptions>("tsv", &["tsv"], Box::new(TsvOutput)));
}
