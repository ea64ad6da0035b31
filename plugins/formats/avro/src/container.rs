//! The frame of an object container file: its header, and blocks that each end in the header's sync marker.

use std::io::{self, BufRead, Cursor, Read, Seek};

use jsonmill_avro_decoder::{Schema, read_long};
use jsonmill_sdk::format::InputFile;
use jsonmill_sdk::{Error, Result, Settings};

use crate::codec::{ByteStream, Codec};

const MAGIC: &[u8] = b"Obj\x01";
const SYNC_BYTES: u64 = 16;
const MOST_LONG_BYTES: usize = 10;
/// Most writers make blocks of some 64 KB, but a few put a whole table in one. That waits in a temporary file.
const MOST_HELD_BLOCK_BYTES: u64 = 4 << 20;

pub struct FileHeader {
    pub schema: Schema,
    pub codec: Codec,
    sync_marker: Vec<u8>,
}

/// A block as it stands in the file.
pub struct PackedBlock {
    /// Counted from 1.
    pub number: u64,
    pub records: u64,
    pub length: u64,
    pub bytes: ByteStream,
}

fn cut_short() -> Error {
    Error::fail("the file ends here, so it is cut short or damaged")
}

fn next_bytes(file: &mut InputFile, length: u64) -> Result<Vec<u8>> {
    // The length isn't trusted with more room than a block gets.
    let mut bytes = Vec::with_capacity(length.min(MOST_HELD_BLOCK_BYTES) as usize);
    file.take(length).read_to_end(&mut bytes)?;
    if (bytes.len() as u64) < length { Err(cut_short()) } else { Ok(bytes) }
}

fn next_long(file: &mut InputFile) -> Result<i64> {
    let mut bytes = Vec::new();
    // Each byte but the last has its highest bit set.
    while bytes.last().is_none_or(|&last| last >= 0x80) && bytes.len() < MOST_LONG_BYTES {
        bytes.extend(next_bytes(file, 1)?);
    }
    read_long(&mut &bytes[..]).map_err(|_| Error::fail("a count is too large, so the file is damaged"))
}

fn next_count(file: &mut InputFile) -> Result<u64> {
    let negative = |_| Error::fail("a count is negative, so the file is damaged, or several were joined");
    next_long(file)?.try_into().map_err(negative)
}

fn next_sized_bytes(file: &mut InputFile, settings: &Settings) -> Result<Vec<u8>> {
    let length = next_count(file)?;
    settings.check_size(length)?;
    next_bytes(file, length)
}

impl FileHeader {
    pub fn read(file: &mut InputFile, settings: &Settings) -> Result<FileHeader> {
        let mut magic = Vec::new();
        file.take(MAGIC.len() as u64).read_to_end(&mut magic)?;
        if magic.is_empty() {
            return Err(Error::fail("the file is empty, but even an Avro file of no records has a header"));
        }
        if magic != MAGIC {
            return Err(Error::fail("this is no Avro container file, as those begin with `Obj`"));
        }
        FileHeader::read_metadata(file, settings).map_err(|error| Error::fail(format!("header: {error}")))
    }

    /// The metadata is an Avro map of bytes.
    fn read_metadata(file: &mut InputFile, settings: &Settings) -> Result<FileHeader> {
        let mut schema = None;
        let mut codec = Codec::Null;
        loop {
            let entries = next_long(file)?;
            if entries == 0 {
                break;
            }
            if entries < 0 {
                // Their size in bytes follows a negative count.
                next_count(file)?;
            }
            for _ in 0..entries.unsigned_abs() {
                let key = next_sized_bytes(file, settings)?;
                let value = next_sized_bytes(file, settings)?;
                match &key[..] {
                    b"avro.schema" => {
                        schema = Some(Schema::parse(str::from_utf8(&value).map_err(Error::fail)?, &[])?)
                    }
                    b"avro.codec" => codec = Codec::named(&String::from_utf8_lossy(&value))?,
                    _ => {}
                }
            }
        }
        let schema = schema.ok_or_else(|| Error::fail("it has no schema"))?;
        Ok(FileHeader { schema, codec, sync_marker: next_bytes(file, SYNC_BYTES)? })
    }

    /// `None` at the end of the file.
    pub fn read_block(
        &self,
        file: &mut InputFile,
        number: u64,
        settings: &Settings,
    ) -> Result<Option<PackedBlock>> {
        if file.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let records = next_count(file)?;
        let length = next_count(file)?;
        let bytes: ByteStream = if length <= MOST_HELD_BLOCK_BYTES {
            Box::new(Cursor::new(next_bytes(file, length)?))
        } else {
            let mut copy = tempfile::tempfile_in(&settings.temporary_folder)?;
            io::copy(&mut file.take(length), &mut copy)?;
            copy.rewind()?;
            Box::new(copy)
        };
        if next_bytes(file, SYNC_BYTES)? != self.sync_marker {
            return Err(Error::fail("it doesn't end in the file's sync marker, so the file is damaged"));
        }
        Ok(Some(PackedBlock { number, records, length, bytes }))
    }
}
