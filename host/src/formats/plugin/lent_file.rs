//! A file that a plugin's reader pulls its bytes from.

use std::sync::{Arc, Mutex};

use jsonmill_runtime::driver::formats::LentBytes;
use jsonmill_runtime::lock;

use crate::input::InputFiles;
use crate::input::text::{Decoding, Window};
use crate::store::Ranges;
use crate::{Control, Error, Result};

/// Enough that a call for each block costs nothing, and little to waste after a seek.
const BLOCK_BYTES: usize = 128 << 10;

pub struct LentFile {
    pub name: String,
    bytes: Bytes,
    control: Arc<Control>,
    /// The first error of the host's own. It counts even if the reader has taken it for the end of the file.
    failure: Mutex<Option<Error>>,
}

enum Bytes {
    InOrder(Box<Mutex<Window>>),
    InAnyOrder(Arc<dyn Ranges>),
}

impl LentFile {
    pub fn open(files: &InputFiles, file: usize, seeks: bool, control: &Arc<Control>) -> Result<LentFile> {
        let bytes = if seeks {
            Bytes::InAnyOrder(files.open_ranges(file, control)?)
        } else {
            let window = Window::open(&files.entries[file].address, Decoding::Bytes, control)?;
            Bytes::InOrder(Box::new(Mutex::new(window)))
        };
        Ok(LentFile {
            name: files.name(file).to_owned(),
            bytes,
            control: control.clone(),
            failure: Mutex::default(),
        })
    }

    pub fn check(&self) -> Result<()> {
        match &*lock(&self.failure) {
            Some(failure) => Err(failure.clone()),
            None => Ok(()),
        }
    }

    /// The job's error for one of the reader's. If the host had failed before, that is the cause.
    pub fn blame(&self, error: jsonmill_sdk::Error) -> Error {
        self.check().err().unwrap_or_else(|| Error::reading(&self.name, error))
    }

    /// Reads what the reader has left of a stream, since only its end shows whether it was damaged.
    pub fn finish(&self) -> Result<()> {
        self.check()?;
        if let Bytes::InOrder(window) = &self.bytes {
            lock(window).skip_until(u64::MAX, |_| None)?;
        }
        Ok(())
    }

    fn read_block(&self, offset: u64) -> Result<Vec<u8>> {
        self.control.check()?;
        match &self.bytes {
            Bytes::InOrder(window) => {
                let mut window = lock(window);
                window.fill(BLOCK_BYTES)?;
                let block = window.bytes().to_vec();
                window.skip(block.len())?;
                Ok(block)
            }
            Bytes::InAnyOrder(ranges) => {
                let mut block = vec![0; BLOCK_BYTES];
                let read =
                    ranges.read_at(offset, &mut block).map_err(|error| Error::reading(&self.name, error))?;
                block.truncate(read);
                Ok(block)
            }
        }
    }

    fn note_failure(&self, error: Error) -> jsonmill_sdk::Error {
        jsonmill_sdk::Error::fail(lock(&self.failure).get_or_insert(error))
    }
}

impl LentBytes for LentFile {
    fn block_at(&self, offset: u64) -> jsonmill_sdk::Result<Vec<u8>> {
        self.read_block(offset).map_err(|error| self.note_failure(error))
    }

    fn length(&self) -> jsonmill_sdk::Result<u64> {
        let Bytes::InAnyOrder(ranges) = &self.bytes else {
            return Err(jsonmill_sdk::Error::fail("the length of a stream is not known"));
        };
        ranges.length().map_err(|error| self.note_failure(Error::reading(&self.name, error)))
    }
}
