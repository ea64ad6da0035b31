//! A file being written. Its bytes come in order, and are compressed and stored on any threads.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use flate2::Crc;

use super::compress::{BLOCK_BYTES, Block};
use crate::job::extension::Compression;
use crate::parallel::{Line, Pool, lock};
use crate::store::{Address, Draft, Room, Showing, Transaction};
use crate::{Error, Result};

/// Fewer bytes than this aren't worth a write of their own.
const GATHERED_BYTES: usize = 16 << 10;
const MOST_EXPECTED_BYTES: usize = 6 << 20;

/// A failed write fails the pool, so the methods here have none to give, and libraries none to wrap.
pub struct OutFile {
    drain: Arc<Drain>,
    compression: Option<Compression>,
    transaction: Option<Box<dyn Transaction>>,
    gathered: Vec<u8>,
    /// How many more are to be gathered before a write.
    expected_bytes: usize,
    /// What waits to fill a block for compression.
    pending: VecDeque<Bytes>,
    pending_bytes: usize,
    /// How many plain bytes have been sent on.
    sent: u64,
}

/// What the chores of one file share.
struct Drain {
    address: Address,
    pool: Arc<Pool>,
    room: Option<Arc<dyn Room>>,
    stream: Mutex<Stream>,
    blocks: Line<Block>,
}

struct Stream {
    /// `None` once its reader has gone.
    writer: Option<Box<dyn Write + Send>>,
    checksum: Crc,
}

impl Drain {
    fn failure(&self, error: io::Error) -> Error {
        Error::writing(
            if self.address.path.is_none() { "(standard output)" } else { &self.address.name },
            error,
        )
    }

    fn write(&self, bytes: &[u8]) {
        let mut stream = lock(&self.stream);
        let Some(writer) = &mut stream.writer else { return };
        if let Err(error) = writer.write_all(bytes).and_then(|()| writer.flush()) {
            stream.writer = None;
            if error.kind() != io::ErrorKind::BrokenPipe {
                self.pool.fail(self.failure(error));
            }
        }
    }

    fn write_block(&self, block: Block) {
        lock(&self.stream).checksum.combine(&block.checksum);
        self.pool.alone(|| self.write(&block.bytes));
    }
}

impl OutFile {
    pub fn create(
        address: &Address,
        showing: Showing,
        compression: Option<Compression>,
        pool: &Arc<Pool>,
    ) -> Result<OutFile> {
        let Draft { stream, room, transaction } = address.put(showing)?;
        let stream = Mutex::new(Stream { writer: Some(stream), checksum: Crc::new() });
        let drain = Arc::new(Drain {
            address: address.clone(),
            pool: pool.clone(),
            room,
            stream,
            blocks: Line::default(),
        });
        Ok(OutFile {
            drain,
            compression,
            transaction,
            gathered: Default::default(),
            expected_bytes: 0,
            pending: Default::default(),
            pending_bytes: 0,
            sent: 0,
        })
    }

    pub fn address(&self) -> &Address {
        &self.drain.address
    }

    /// Whether its reader has gone, as that of standard output may.
    pub fn is_closed(&self) -> bool {
        lock(&self.drain.stream).writer.is_none()
    }

    /// Appends bytes, and doesn't copy them if they are many.
    pub fn push(&mut self, bytes: Bytes) {
        if bytes.len() < GATHERED_BYTES {
            self.copy(&bytes);
        } else {
            self.send_gathered();
            self.send(bytes);
        }
    }

    pub fn copy(&mut self, bytes: &[u8]) {
        self.gathered.extend_from_slice(bytes);
        self.expected_bytes = self.expected_bytes.saturating_sub(bytes.len());
        if self.gathered.len() >= 4 * GATHERED_BYTES && self.expected_bytes == 0 {
            self.send_gathered();
        }
    }

    /// So many bytes are about to be copied, and go into one write. Many small writes would be taken up by
    /// several threads at once, which then wait for each other at the system's lock on the file.
    pub fn expect(&mut self, bytes: usize) {
        self.expected_bytes = bytes.min(MOST_EXPECTED_BYTES);
        self.gathered.reserve(self.expected_bytes + GATHERED_BYTES);
    }

    /// After this, a plain stream has got all bytes so far.
    pub fn send_gathered(&mut self) {
        if !self.gathered.is_empty() {
            let gathered = std::mem::take(&mut self.gathered);
            self.send(gathered.into());
        }
    }

    fn send(&mut self, bytes: Bytes) {
        if let Some(compression) = self.compression {
            self.pending_bytes += bytes.len();
            self.pending.push_back(bytes);
            while self.pending_bytes > BLOCK_BYTES {
                self.compress(compression, false);
            }
        } else if let Some(room) = self.drain.room.clone() {
            let drain = self.drain.clone();
            let offset = self.sent;
            self.sent += bytes.len() as u64;
            self.drain.pool.defer(bytes.len(), move || {
                room.write_at(offset, &bytes).map_err(|error| drain.failure(error))
            });
        } else {
            self.drain.write(&bytes);
        }
    }

    fn compress(&mut self, compression: Compression, is_last: bool) {
        if self.sent == 0 {
            self.drain.write(compression.head());
        }
        let length = self.pending_bytes.min(BLOCK_BYTES);
        let mut parts = Vec::new();
        let mut lacking = length;
        while lacking > 0
            && let Some(first) = self.pending.front_mut()
        {
            let part = first.split_to(lacking.min(first.len()));
            lacking -= part.len();
            parts.push(part);
            self.pending.pop_front_if(|first| first.is_empty());
        }
        self.pending_bytes -= length;
        self.sent += length as u64;
        let drain = self.drain.clone();
        let ticket = self.drain.blocks.append();
        self.drain.pool.defer(length, move || {
            let block =
                compression.compress(&parts.concat(), is_last).map_err(|error| drain.failure(error))?;
            drop(parts);
            drain.blocks.hand_in(ticket, block, 0, |block| drain.write_block(block));
            Ok(())
        });
    }

    /// Waits until all is written, and gives what makes the file appear.
    pub fn finish(mut self) -> Result<Option<Box<dyn Transaction>>> {
        self.send_gathered();
        if let Some(compression) = self.compression {
            self.compress(compression, true);
            self.drain.pool.settle()?;
            let tail = compression.tail(&lock(&self.drain.stream).checksum);
            self.drain.write(&tail);
        }
        self.drain.pool.settle().map(|()| self.transaction)
    }
}

impl Write for OutFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.copy(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
