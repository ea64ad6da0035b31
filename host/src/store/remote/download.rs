//! Reads a file of a store plugin, by ranges of bytes.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::sync::{Arc, Mutex, OnceLock};

use jsonmill_sdk::connector::Object;

use super::link::{BLOCK_BYTES, Link};
use crate::parallel::lock;
use crate::store::content::RemoteFile;
use crate::store::{Content, Ranges};

/// Enough for a header, or for the records that tell a format.
const FIRST_BLOCK_BYTES: u64 = 512 << 10;
/// Each block is this many times what has been read so far.
const GROWTH: u64 = 4;

pub fn content(link: Arc<Link>, object: Object) -> io::Result<Content> {
    Ok(Content::Remote(Box::new(Download { link, object, fetched: 0, block: io::Cursor::default() })))
}

impl RemoteFile for Download {
    fn into_stream(self: Box<Self>) -> Box<dyn Read + Send> {
        self
    }

    fn into_ranges(self: Box<Self>) -> io::Result<Arc<dyn Ranges>> {
        let Download { link, object, .. } = *self;
        let blocks = (0..object.bytes.div_ceil(Cached::BLOCK_BYTES)).map(|_| Mutex::new(false)).collect();
        Ok(Arc::new(Cached {
            link,
            object,
            copy: Mutex::new(tempfile::tempfile()?),
            blocks,
            failure: OnceLock::new(),
        }))
    }
}

/// Reads forwards. The blocks grow, so that a look at the start is cheap.
struct Download {
    link: Arc<Link>,
    object: Object,
    fetched: u64,
    block: io::Cursor<Vec<u8>>,
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.block.position() == self.block.get_ref().len() as u64 && self.fetched < self.object.bytes {
            let wanted = (self.fetched * GROWTH).clamp(FIRST_BLOCK_BYTES, BLOCK_BYTES);
            let end = self.object.bytes.min(self.fetched + wanted);
            self.block = io::Cursor::new(self.link.fetch(&self.object, self.fetched..end)?);
            self.fetched = end;
        }
        self.block.read(buffer)
    }
}

/// For the formats that jump about: each block is fetched once, into a sparse temporary file.
struct Cached {
    link: Arc<Link>,
    object: Object,
    copy: Mutex<File>,
    /// Whether each has been fetched.
    blocks: Vec<Mutex<bool>>,
    failure: OnceLock<String>,
}

impl Cached {
    /// Smaller than a download's, since a reader may want only a few columns.
    const BLOCK_BYTES: u64 = 2 << 20;
}

impl Ranges for Cached {
    fn length(&self) -> io::Result<u64> {
        Ok(self.object.bytes)
    }

    fn failure(&self) -> Option<io::Error> {
        self.failure.get().cloned().map(io::Error::other)
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(block) = self.blocks.get((offset / Cached::BLOCK_BYTES) as usize) else { return Ok(0) };
        let start = offset - offset % Cached::BLOCK_BYTES;
        let end = self.object.bytes.min(start + Cached::BLOCK_BYTES);
        let mut is_fetched = lock(block);
        if !*is_fetched {
            let fetched = self.link.fetch(&self.object, start..end);
            let bytes = fetched.inspect_err(|error| _ = self.failure.set(error.to_string()))?;
            let mut copy = lock(&self.copy);
            copy.seek(io::SeekFrom::Start(start))?;
            io::Write::write_all(&mut *copy, &bytes)?;
            *is_fetched = true;
        }
        let length = buffer.len().min(end.saturating_sub(offset) as usize);
        lock(&self.copy).read_at(offset, &mut buffer[..length])
    }
}
