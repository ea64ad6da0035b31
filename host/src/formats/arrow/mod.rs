//! Arrow's file format, and its stream.

pub(super) mod read;
mod stream;
mod write;

use write::{ArrowOutput, WriteOptions};

use super::Formats;
use super::columnar::{ColumnarInput, ReadOptions};
use crate::job::formats::Format;

pub fn add_to(formats: &mut Formats) {
    let Formats { inputs, outputs } = formats;
    // The first bytes tell a file from a stream, so one format reads both.
    inputs.add(Format::new::<ReadOptions>("arrow", &["arrow", "arrows", "feather"], Box::new(ColumnarInput)));
    outputs.add(Format::new::<WriteOptions>("arrow", &["arrow", "feather"], Box::new(ArrowOutput::File)));
    outputs.add(Format::new::<WriteOptions>("arrows", &["arrows"], Box::new(ArrowOutput::Stream)));
}
