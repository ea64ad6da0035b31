//! An Arrow stream that is read to its end marker, and no further.
//!
//! The library takes the end of the file for the end of the stream, so one that is cut between two batches
//! would just be shorter. It also stops at the first marker, so of joined streams only one would be read.

use std::io::{self, BufReader, Read};

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_ipc::reader::StreamReader;
use arrow_schema::{ArrowError, SchemaRef};

use crate::store::RangeReader;
use crate::store::compressed::skip_zeros;

pub struct WholeStream(StreamReader<Watched>);

struct Watched {
    bytes: BufReader<RangeReader>,
    has_run_out: bool,
}

impl Read for Watched {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.bytes.read(buffer)?;
        self.has_run_out |= read == 0 && !buffer.is_empty();
        Ok(read)
    }
}

impl WholeStream {
    pub fn open(file: RangeReader) -> Result<WholeStream, ArrowError> {
        StreamReader::try_new(Watched { bytes: BufReader::new(file), has_run_out: false }, None)
            .map(WholeStream)
    }

    fn check_end(&mut self) -> Result<(), ArrowError> {
        let file = self.0.get_mut();
        let problem = if file.has_run_out {
            "the stream lacks its end marker: it was cut, or its writer wasn't closed"
        } else if skip_zeros(&mut file.bytes)?.has_more {
            "more data follows the stream's end marker; give each stream a file of its own"
        } else {
            return Ok(());
        };
        Err(ArrowError::IpcError(problem.to_owned()))
    }
}

impl Iterator for WholeStream {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next().or_else(|| self.check_end().err().map(Err))
    }
}

impl RecordBatchReader for WholeStream {
    fn schema(&self) -> SchemaRef {
        self.0.schema()
    }
}
