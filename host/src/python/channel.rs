//! Messages over the socket to a Python process. `Channel` in `start.py` is the other end.
//!
//! A message is [`MAGIC`], the number of its parts, and each part after its length.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;

use jsonmill_sdk::{Error, Result};

use crate::Control;

const MAGIC: [u8; 4] = *b"mill";

/// A length may be rubbish, so no more than this is reserved before the bytes have come.
const MOST_RESERVED_BYTES: u64 = 4 << 20;

pub type Message = Vec<Vec<u8>>;

/// The error for a message that breaks the protocol.
pub fn rubbish() -> Error {
    Error::fail(
        "its Python process has sent rubbish; something in it writes to a file descriptor that isn't its own",
    )
}

pub struct Channel {
    socket: BufReader<UnixStream>,
}

impl Channel {
    pub fn new(socket: UnixStream) -> io::Result<Channel> {
        socket.set_read_timeout(Some(Control::POLL))?;
        Ok(Channel { socket: BufReader::new(socket) })
    }

    /// For a thread that does all the receiving from now on.
    pub fn try_clone(&self) -> io::Result<Channel> {
        // It shares the time-out, which macOS would refuse to set once the other end has closed.
        Ok(Channel { socket: BufReader::new(self.socket.get_ref().try_clone()?) })
    }

    /// In one write, since each would wake the process.
    pub fn send(&self, parts: &[impl AsRef<[u8]>]) -> io::Result<()> {
        let part_bytes: usize = parts.iter().map(|part| size_of::<u64>() + part.as_ref().len()).sum();
        let mut bytes = Vec::with_capacity(MAGIC.len() + size_of::<u64>() + part_bytes);
        bytes.extend(MAGIC);
        bytes.extend((parts.len() as u64).to_le_bytes());
        for part in parts {
            bytes.extend((part.as_ref().len() as u64).to_le_bytes());
            bytes.extend_from_slice(part.as_ref());
        }
        self.socket.get_ref().write_all(&bytes)
    }

    /// Waits a moment, and says whether nothing has come: neither a message nor the socket's end.
    pub fn is_silent(&mut self) -> bool {
        self.socket
            .fill_buf()
            .is_err_and(|error| matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted))
    }

    /// `None` if the other end has closed. `while_waiting` is called now and then, and its error ends the wait.
    pub fn receive(&mut self, while_waiting: &mut dyn FnMut() -> Result<()>) -> Result<Option<Message>> {
        let Some(magic) = self.read(MAGIC.len() as u64, while_waiting)? else { return Ok(None) };
        if magic != MAGIC {
            return Err(rubbish());
        }
        let Some(count) = self.read_number(while_waiting)? else { return Ok(None) };
        let mut parts = Vec::new();
        for _ in 0..count {
            let Some(length) = self.read_number(while_waiting)? else { return Ok(None) };
            let Some(part) = self.read(length, while_waiting)? else { return Ok(None) };
            parts.push(part);
        }
        Ok(Some(parts))
    }

    fn read_number(&mut self, while_waiting: &mut dyn FnMut() -> Result<()>) -> Result<Option<u64>> {
        let bytes = self.read(size_of::<u64>() as u64, while_waiting)?;
        Ok(bytes.and_then(|bytes| bytes.try_into().ok()).map(u64::from_le_bytes))
    }

    fn read(
        &mut self,
        length: u64,
        while_waiting: &mut dyn FnMut() -> Result<()>,
    ) -> Result<Option<Vec<u8>>> {
        let mut bytes = Vec::with_capacity(length.min(MOST_RESERVED_BYTES) as usize);
        let mut rest = (&mut self.socket).take(length);
        loop {
            match rest.read_to_end(&mut bytes) {
                Ok(_) if rest.limit() == 0 => return Ok(Some(bytes)),
                Err(error) if error.kind() == ErrorKind::WouldBlock => while_waiting()?,
                _ => return Ok(None),
            }
        }
    }

    /// The process then reads the end of its requests, and what it sends fails. A receiving thread wakes.
    pub fn close(&self) {
        // It fails only if the other end has closed first.
        let _ = self.socket.get_ref().shutdown(Shutdown::Both);
    }
}
