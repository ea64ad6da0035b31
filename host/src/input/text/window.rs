//! The unread bytes of a stream, and the buffers that leave it.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, Write};
use std::ops::{Deref, DerefMut, Range};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jsonmill_abi::Text;

use super::stream::{Decoding, Stream};
use crate::job::extension::Compression;
use crate::store::{Address, Ranges, archive};
use crate::{Control, Error, Result};

/// About what goes through the whole job in one piece. It and all made from it fit a core's cache.
pub const CHUNK_BYTES: usize = 384 << 10;
/// How long a pipe may take to fill a chunk before what has come flows on.
const GATHERING: Duration = Duration::from_millis(10);

/// A thread has this many chunks in hand at most. A buffer that has grown for one long record isn't kept.
const MOST_SPARES: usize = 4;
const LARGEST_SPARE: usize = 8 * CHUNK_BYTES;

thread_local!(static SPARE: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) });

/// Bytes whose memory is used again, so that it is neither zeroed nor faulted in for each chunk.
pub struct Buffer {
    memory: Vec<u8>,
    range: Range<usize>,
}

impl Buffer {
    /// The contents are arbitrary.
    pub fn new(length: usize) -> Buffer {
        let mut memory = SPARE.with_borrow_mut(Vec::pop).unwrap_or_default();
        if memory.len() < length {
            memory = vec![0; length];
        }
        Buffer { memory, range: 0..length }
    }

    /// Gives the bytes back if they are not UTF-8.
    pub fn into_text(self) -> Result<Text, Arc<Buffer>> {
        let shared = Arc::new(self);
        Text::checked(shared.clone(), |buffer| simdutf8::basic::from_utf8(buffer).ok()).ok_or(shared)
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.memory[self.range.clone()]
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.memory[self.range.clone()]
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let _ = SPARE.try_with(|spare| {
            if spare.borrow().len() < MOST_SPARES && self.memory.len() <= LARGEST_SPARE {
                spare.borrow_mut().push(std::mem::take(&mut self.memory));
            }
        });
    }
}

/// Where bytes that were passed over can be read again.
#[derive(Clone)]
pub struct Backing {
    pub file: Arc<dyn Ranges>,
    pub start: u64,
}

impl Backing {
    pub fn read(&self, offset: u64, length: usize) -> io::Result<Buffer> {
        let mut buffer = Buffer::new(length);
        self.file.read_exact_at(self.start + offset, &mut buffer).map(|()| buffer)
    }
}

/// The bytes of a stream that have been read and not yet taken. A format looks at them, and takes whole records.
pub struct Window {
    pub name: String,
    pub control: Arc<Control>,
    stream: Stream,
    data: Buffer,
    pub ended: bool,
    /// The offset of its first byte: in a plain file, or else in the text.
    pub position: u64,
    /// Records that start at or after this offset belong to another window.
    pub until: u64,
    /// It may not start where a record does.
    pub is_on_trial: bool,
    /// Whether what it reads from a plain file counts as progress.
    pub counts_bytes: bool,
    /// Takes a copy of all that leaves the window.
    spool: Option<Arc<File>>,
}

impl Window {
    pub fn new(name: &str, stream: Stream, control: &Arc<Control>) -> Window {
        Window {
            name: name.to_owned(),
            control: control.clone(),
            position: if let Stream::Plain { offset, .. } = stream { offset } else { 0 },
            stream,
            data: Buffer::new(0),
            ended: false,
            until: u64::MAX,
            is_on_trial: false,
            counts_bytes: true,
            spool: None,
        }
    }

    pub fn open(address: &Address, decoding: Decoding, control: &Arc<Control>) -> Result<Window> {
        let is_named_compressed = Compression::of_path(&address.name).is_some();
        let opened =
            address.open().and_then(|content| Stream::open(content, is_named_compressed, decoding, control));
        let stream = opened.map_err(|error| Error::reading(&address.name, error))?;
        Ok(Window::new(&address.name, stream, control))
    }

    pub fn plain_file(&self) -> Option<Arc<dyn Ranges>> {
        if let Stream::Plain { file, .. } = &self.stream { Some(file.clone()) } else { None }
    }

    /// How far into the window a record of the next chunk may start.
    #[inline]
    pub fn room(&self) -> usize {
        self.until.saturating_sub(self.position).min(CHUNK_BYTES as u64) as usize
    }

    /// Whether it is known to have no more records.
    pub fn is_done(&self) -> bool {
        self.position >= self.until || (self.ended && self.data.is_empty())
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.data
    }

    pub fn is_pipe(&self) -> bool {
        self.stream.is_pipe()
    }

    /// Reads until `wanted` bytes are here or the stream ends. A pipe that has given something and
    /// then pauses gives less.
    pub fn fill(&mut self, wanted: usize) -> Result<()> {
        if self.data.len() >= wanted || self.ended {
            return Ok(());
        }
        if self.data.range.start + wanted > self.data.memory.len() {
            let mut larger = Buffer::new(wanted.max(CHUNK_BYTES));
            larger.range = 0..self.data.len();
            larger.copy_from_slice(&self.data);
            self.data = larger;
        }
        let mut first_came = None::<Instant>;
        while self.data.len() < wanted && !self.ended {
            self.control.check()?;
            let Buffer { memory, range } = &mut self.data;
            let patience = first_came.map_or(Control::POLL, |_| GATHERING);
            match self.stream.read(&mut memory[range.end..range.start + wanted], patience) {
                // This is no end of the file: what is left in the window may be half a record.
                Ok(None | Some(0)) if self.control.is_draining() && self.stream.is_pipe() => {
                    return if first_came.is_some() { Ok(()) } else { Err(Error::halted()) };
                }
                Ok(Some(0)) => self.ended = true,
                Ok(Some(read)) => {
                    range.end += read;
                    if self.counts_bytes && matches!(self.stream, Stream::Plain { .. }) {
                        self.control.count_bytes(read);
                    }
                    if first_came.is_none() && self.stream.is_pipe() {
                        first_came = Some(Instant::now());
                    }
                }
                Ok(None) => {}
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(Error::reading(&self.name, error)),
            }
            if first_came.is_some_and(|instant| instant.elapsed() >= GATHERING) {
                break;
            }
        }
        Ok(())
    }

    /// Refuses an archive, of which every record would be rejected. The message says only what the signature proves.
    pub fn refuse_archives(&mut self) -> Result<()> {
        self.fill(archive::SIGNATURE_BYTES)?;
        let problem = if archive::has_zip_signature(self.bytes()) {
            "it is a zip archive; set `members` to read the files in it, or `format` if it is a workbook or the like"
        } else if archive::has_tar_signature(self.bytes()) {
            "it is a tar archive; set `members` to read the files in it"
        } else {
            return Ok(());
        };
        Err(Error::reading(&self.name, problem))
    }

    /// Fills a chunk from a file. A pipe may have given whole records already, so it isn't waited for.
    pub fn top_up(&mut self) -> Result<()> {
        if self.is_pipe() || self.is_on_trial || self.is_done() { Ok(()) } else { self.fill(CHUNK_BYTES) }
    }

    /// Reads more than is here now, unless the stream has ended.
    pub fn grow(&mut self) -> Result<()> {
        self.fill((self.data.len() + 1).next_power_of_two().max(CHUNK_BYTES))
    }

    pub fn skip(&mut self, length: usize) -> Result<()> {
        if let Some(spool) = &self.spool {
            (&**spool).write_all(&self.data[..length]).map_err(Error::spooling)?;
        }
        self.data.range.start += length;
        self.position += length as u64;
        Ok(())
    }

    /// Takes `length` bytes, and a copy of `overlap` more that stay. The smaller side is copied.
    pub fn take(&mut self, length: usize, overlap: usize) -> Result<Buffer> {
        let taken = self.data.range.start..self.data.range.start + length + overlap;
        self.skip(length)?;
        if self.data.len() > length {
            let mut copy = Buffer::new(taken.len());
            copy.copy_from_slice(&self.data.memory[taken]);
            return Ok(copy);
        }
        let mut rest =
            Buffer::new(self.data.len().max(if self.ended || self.is_done() { 0 } else { CHUNK_BYTES }));
        rest.range = 0..self.data.len();
        rest.copy_from_slice(&self.data);
        self.data.range = taken;
        Ok(std::mem::replace(&mut self.data, rest))
    }

    /// From here until [`stop_keeping`](Self::stop_keeping), bytes that leave can be read again.
    pub fn keep(&mut self) -> Result<Backing> {
        if let Stream::Plain { file, offset, .. } = &self.stream {
            return Ok(Backing { file: file.clone(), start: offset - self.data.len() as u64 });
        }
        let file = Arc::new(tempfile::tempfile().map_err(Error::spooling)?);
        Ok(Backing { file: self.spool.insert(file).clone(), start: 0 })
    }

    pub fn is_spooling(&self) -> bool {
        self.spool.is_some()
    }

    pub fn stop_keeping(&mut self) {
        self.spool = None;
    }

    /// Passes over bytes until `find` gives an offset in the bytes at hand, and stops there. `false`
    /// if the stream ends first, or more than `limit` bytes pass.
    pub fn skip_until(&mut self, limit: u64, mut find: impl FnMut(&[u8]) -> Option<usize>) -> Result<bool> {
        let start = self.position;
        loop {
            let found = find(&self.data);
            self.skip(found.unwrap_or(self.data.len()))?;
            if found.is_some() || self.ended || self.position - start > limit {
                return Ok(found.is_some());
            }
            self.fill(CHUNK_BYTES)?;
        }
    }

    /// Passes over JSON's white space, and gives the number of line breaks in it.
    pub fn skip_blank(&mut self) -> Result<u64> {
        let mut lines = 0;
        self.skip_until(u64::MAX, |bytes| {
            let blank = blank_length(bytes);
            lines += count_lines(&bytes[..blank]);
            Some(blank).filter(|&blank| blank < bytes.len())
        })?;
        Ok(lines)
    }
}

#[inline]
pub fn blank_length(bytes: &[u8]) -> usize {
    bytes.iter().take_while(|byte| matches!(byte, b' ' | b'\t' | b'\n' | b'\r')).count()
}

pub fn count_lines(bytes: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', bytes).count() as u64
}
