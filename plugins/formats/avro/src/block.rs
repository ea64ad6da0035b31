//! Turns a block into records, and holds only a window of what it unpacks to.

use std::io::Read;

use jsonmill_avro_decoder::{DecodeError, Decoded, Decoder, MOST_EMPTY_VALUES};
use jsonmill_sdk::format::FileRecords;
use jsonmill_sdk::{Error, Result, Settings, Value};

use crate::codec::{ByteStream, damaged};
use crate::container::{FileHeader, PackedBlock};

const WINDOW_BYTES: usize = 256 << 10;

pub struct OpenBlock {
    records_left: u64,
    unpacked: ByteStream,
    window: Vec<u8>,
    /// Where the next record begins in the window.
    next: usize,
    json: String,
}

impl OpenBlock {
    pub fn new(block: PackedBlock, header: &FileHeader, settings: &Settings) -> Result<OpenBlock> {
        let mut open = OpenBlock {
            records_left: block.records,
            unpacked: header.codec.unpack(block.bytes, settings)?,
            window: Vec::new(),
            next: 0,
            json: String::new(),
        };
        open.widen()?;
        Ok(open)
    }

    /// Adds records until `out` is full, and says whether the block has more.
    pub fn read(&mut self, header: &FileHeader, settings: &Settings, out: &mut FileRecords) -> Result<bool> {
        let mut decoder = Decoder::new(&header.schema, settings);
        while self.records_left > 0 {
            if out.is_full() {
                return Ok(true);
            }
            match self.decode(&mut decoder, settings)? {
                Decoded::Whole => out.document(&self.json)?,
                Decoded::Lossy(error) => out.reject(error, &[Value::String(&self.json)])?,
            }
            self.records_left -= 1;
        }
        // Reading on to the end also has the codec verify its checksum.
        if self.next < self.window.len() || self.widen()? {
            return Err(Error::fail("it holds more data than its count of records, so the file is damaged"));
        }
        Ok(false)
    }

    fn decode(&mut self, decoder: &mut Decoder, settings: &Settings) -> Result<Decoded> {
        loop {
            let mut rest = &self.window[self.next..];
            let available = rest.len();
            match decoder.decode(&mut rest, &mut self.json) {
                Ok(_) if rest.len() == available && self.records_left > MOST_EMPTY_VALUES => {
                    return Err(Error::fail(format!(
                        "it declares more than {MOST_EMPTY_VALUES} records of no bytes"
                    )));
                }
                Ok(decoded) => {
                    self.next = self.window.len() - rest.len();
                    return Ok(decoded);
                }
                Err(error @ DecodeError::EndsEarly) => {
                    settings.check_size(available as u64)?;
                    if !self.widen()? {
                        return Err(Error::fail(error));
                    }
                }
                Err(error) => return Err(Error::fail(error)),
            }
        }
    }

    /// Drops the records that are done, reads on, and says whether there was more.
    fn widen(&mut self) -> Result<bool> {
        self.window.drain(..self.next);
        self.next = 0;
        // A record that doesn't fit is decoded anew each time. Doubling keeps the total work linear.
        let wanted = self.window.len().max(WINDOW_BYTES);
        let read =
            self.unpacked.by_ref().take(wanted as u64).read_to_end(&mut self.window).map_err(damaged)?;
        Ok(read > 0)
    }
}
