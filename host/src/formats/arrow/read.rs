//! Opens an Arrow file or stream.

use std::error::Error;
use std::io::{BufReader, Read};
use std::sync::Arc;

use arrow_array::RecordBatchIterator;
use arrow_ipc::reader::FileReader;

use super::stream::WholeStream;
use crate::formats::joined_files;
use crate::input::arrow_batches::RecordBatches;
use crate::store::RangeReader;

/// What a file starts with, and a stream doesn't.
const FILE_MAGIC: &[u8] = b"ARROW1";

/// Its batches have only the wanted columns.
pub fn open(file: RangeReader, is_wanted: &dyn Fn(&str) -> bool) -> Result<RecordBatches, Box<dyn Error>> {
    let mut start = Vec::new();
    file.clone().take(FILE_MAGIC.len() as u64).read_to_end(&mut start)?;
    let batches: RecordBatches = if start == FILE_MAGIC {
        joined_files::check_arrow(&*file.ranges)?;
        Box::new(FileReader::try_new(BufReader::new(file), None)?)
    } else {
        Box::new(WholeStream::open(file)?)
    };
    let schema = batches.schema();
    let kept: Vec<usize> =
        (0..schema.fields().len()).filter(|&at| is_wanted(schema.field(at).name())).collect();
    let schema = Arc::new(schema.project(&kept)?);
    Ok(Box::new(RecordBatchIterator::new(batches.map(move |batch| batch?.project(&kept)), schema)))
}
