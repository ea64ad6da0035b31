//! The files that a format reads and writes. The host holds them, and the bytes cross the boundary in blocks.

use std::io::{self, BufRead, Read, Seek, SeekFrom, Write};
use std::sync::{Arc, Mutex};

use jsonmill_abi::Message;

use super::calls::FormatCall;
use crate::connector::calls::Call;
use crate::kept_peer::KeptPeer;
use crate::protocol::decode;
use crate::{Result, lock};

/// Large enough that a call for each block costs nothing.
const WRITTEN_BLOCK_BYTES: usize = 64 << 10;

/// The plugin's end of a file of the host's.
pub(crate) struct HostFile(KeptPeer);

impl HostFile {
    /// Keeps the file that the host has lent with this message.
    pub(crate) fn keep(message: &Message) -> Result<HostFile> {
        KeptPeer::keep(message).map(HostFile)
    }

    fn call(&self, request: FormatCall, bytes: Vec<u8>) -> io::Result<Message> {
        self.0.call(&Call::Format(request), bytes).map_err(io::Error::other)
    }
}

/// The bytes of one file, already decompressed.
///
/// An error from it fails the job with its own cause, whatever the reader makes of it. It can seek only under
/// [`SEEKS`](super::FormatReader::SEEKS).
pub struct InputFile {
    host: HostFile,
    may_seek: bool,
    block: Vec<u8>,
    /// Where in the file the block starts.
    block_offset: u64,
    /// How much of the block has been read.
    consumed: usize,
}

impl InputFile {
    pub(crate) fn new(host: HostFile, may_seek: bool) -> InputFile {
        InputFile { host, may_seek, block: Vec::new(), block_offset: 0, consumed: 0 }
    }

    /// The bytes that can be read without waiting. A reader that returns before it needs more lets the records of a
    /// slow pipe go on as they come.
    pub fn buffer(&self) -> &[u8] {
        &self.block[self.consumed..]
    }

    fn position(&self) -> u64 {
        self.block_offset + self.consumed as u64
    }

    fn length(&self) -> io::Result<u64> {
        let answer = self.host.call(FormatCall::Length, Vec::new())?;
        decode(&answer.json).map_err(io::Error::other)
    }

    #[cold]
    fn fetch_block(&mut self) -> io::Result<()> {
        let offset = self.position();
        self.block = self.host.call(FormatCall::BytesAt { offset }, Vec::new())?.bytes.into_vec();
        self.block_offset = offset;
        self.consumed = 0;
        Ok(())
    }
}

impl BufRead for InputFile {
    #[inline]
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.consumed == self.block.len() {
            self.fetch_block()?;
        }
        Ok(&self.block[self.consumed..])
    }

    #[inline]
    fn consume(&mut self, length: usize) {
        self.consumed = self.block.len().min(self.consumed + length);
    }
}

impl Read for InputFile {
    #[inline]
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.fill_buf()?.read(buffer)?;
        self.consume(read);
        Ok(read)
    }
}

impl Seek for InputFile {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        // On a plain file it would work anyway, and the mistake would show only on the first pipe.
        if !self.may_seek {
            return Err(io::Error::other("a reader that seeks must set `SEEKS`"));
        }
        let offset = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::Current(by) => self.position().checked_add_signed(by),
            SeekFrom::End(by) => self.length()?.checked_add_signed(by),
        };
        let offset = offset.ok_or(io::ErrorKind::InvalidInput)?;
        match offset.checked_sub(self.block_offset) {
            Some(within) if within <= self.block.len() as u64 => self.consumed = within as usize,
            _ => {
                self.block.clear();
                self.block_offset = offset;
                self.consumed = 0;
            }
        }
        Ok(offset)
    }
}

/// Takes the bytes of one file. It is buffered, and the host compresses and stores what it gets.
pub struct OutputFile(Arc<Mutex<Unsent>>);

struct Unsent {
    host: HostFile,
    bytes: Vec<u8>,
}

impl Unsent {
    fn send(&mut self) -> io::Result<()> {
        self.host.call(FormatCall::Append, std::mem::take(&mut self.bytes))?;
        Ok(())
    }
}

impl OutputFile {
    pub(crate) fn new(host: HostFile) -> OutputFile {
        OutputFile(Arc::new(Mutex::new(Unsent { host, bytes: Vec::new() })))
    }

    /// A second handle, by which the SDK flushes the file after the writer has finished.
    pub(crate) fn share(&self) -> OutputFile {
        OutputFile(self.0.clone())
    }
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut unsent = lock(&self.0);
        unsent.bytes.extend_from_slice(bytes);
        if unsent.bytes.len() >= WRITTEN_BLOCK_BYTES {
            unsent.send()?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        lock(&self.0).send()
    }
}
