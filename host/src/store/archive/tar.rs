//! The members of a tar archive, plain or compressed.

use std::cell::Cell;
use std::collections::HashMap;
use std::io::{self, BufReader, Read};
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use super::{MOST_MEMBERS, Member, add, invalid, plain_name};
use crate::Control;
use crate::parallel::lock;
use crate::store::compressed::{Bytes, decompress, skip_zeros};
use crate::store::{Content, Opener, RangeReader, Ranges};

/// The most that may stand between two files of a tar archive. A long name is read whole.
const HEADER_BYTES: u64 = 64 << 10;
const TAR_BLOCK: u64 = 512;
/// Endless zeros pack into a small file, and would take any time to skip.
const MOST_PADDING_BYTES: u64 = 1 << 30;

/// Counts what the tar library reads, and keeps it within an allowance.
struct Metered<'a> {
    from: &'a mut BufReader<Bytes>,
    position: &'a Cell<u64>,
    limit: &'a Cell<u64>,
    control: &'a Control,
}

impl Read for Metered<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.control.check().map_err(io::Error::other)?;
        if self.position.get() > self.limit.get() {
            return Err(invalid(format!("a file's header is longer than {HEADER_BYTES} bytes")));
        }
        let read = self.from.read(buffer)?;
        self.position.set(self.position.get() + read as u64);
        Ok(read)
    }
}

pub(super) fn members(
    file: Arc<dyn Ranges>,
    is_packed: bool,
    is_wanted: &dyn Fn(&str) -> bool,
    control: &Control,
) -> io::Result<Vec<Member>> {
    let tape = Arc::new(Tape {
        file: file.clone(),
        head: Mutex::new(Some(Head::default())),
        returned: Condvar::new(),
    });
    let mut listing = TarListing { tape, is_packed, is_wanted, members: Vec::new(), extents: HashMap::new() };
    let mut bytes = BufReader::new(listing.tape.rewound()?);
    let mut offset = 0;
    loop {
        offset = listing.add_archive(&mut bytes, offset, control)?;
        // This also reaches the compression's checksum, which stands at the very end.
        let zeros = skip_zeros(&mut bytes.by_ref().take(MOST_PADDING_BYTES))?;
        if zeros.count == MOST_PADDING_BYTES {
            return Err(invalid(format!("more than {MOST_PADDING_BYTES} zeros follow its end")));
        } else if !zeros.has_more {
            return Ok(listing.members);
        }
        offset += zeros.count;
        // An archive ends in two blocks of zeros. Without a checksum, those may as well be files that were lost.
        if !is_packed || zeros.count < TAR_BLOCK || !offset.is_multiple_of(TAR_BLOCK) {
            return Err(invalid(format!(
                "data follows a block of zeros, at byte {offset}: a header is damaged, or archives were joined"
            )));
        }
    }
}

/// The files of tar archives that follow each other, as those of `cat a.tgz b.tgz` do.
struct TarListing<'a> {
    tape: Arc<Tape>,
    is_packed: bool,
    is_wanted: &'a dyn Fn(&str) -> bool,
    members: Vec<Member>,
    /// Where each file's bytes start and how many they are, for hard links to it.
    extents: HashMap<String, (u64, u64)>,
}

impl TarListing<'_> {
    /// Reads the archive that starts at `offset`, and gives the offset after its first block of zeros.
    fn add_archive(
        &mut self,
        from: &mut BufReader<Bytes>,
        offset: u64,
        control: &Control,
    ) -> io::Result<u64> {
        let position = &Cell::new(offset);
        let limit = &Cell::new(offset + HEADER_BYTES);
        let mut archive = tar::Archive::new(Metered { from, position, limit, control });
        let mut end = offset;
        for stored in archive.entries()? {
            let stored = stored
                .map_err(|error| invalid(format!("it is damaged, or no zip or tar archive ({error})")))?;
            let name = plain_name(&String::from_utf8_lossy(&stored.path_bytes()));
            let kind = stored.header().entry_type();
            let start = offset + stored.raw_file_position();
            // Its bytes are padded to whole blocks.
            end = start.saturating_add(stored.size()).saturating_add(TAR_BLOCK - 1) / TAR_BLOCK * TAR_BLOCK;
            limit.set(end.saturating_add(HEADER_BYTES));
            let extent = match stored.link_name_bytes() {
                _ if kind.is_dir() || kind.is_pax_global_extensions() || name.ends_with('/') => continue,
                Some(other) if kind.is_hard_link() => {
                    self.extents.get(&plain_name(&String::from_utf8_lossy(&other))).copied()
                }
                _ if kind.is_file() || kind.is_contiguous() => Some((start, stored.size())),
                _ => None,
            };
            self.add_file(name, extent)?;
        }
        if position.get() < end.saturating_add(TAR_BLOCK) {
            return Err(invalid("it is truncated"));
        }
        Ok(position.get())
    }

    /// Only a plain file has an extent.
    fn add_file(&mut self, name: String, extent: Option<(u64, u64)>) -> io::Result<()> {
        if let Some(extent) = extent
            && self.extents.len() < MOST_MEMBERS
        {
            self.extents.insert(name.clone(), extent);
        }
        if !(self.is_wanted)(&name) {
            return Ok(());
        }
        let (start, bytes) = extent.ok_or_else(|| {
            invalid(format!("{name} is a link or no plain file; set `members` to leave it out"))
        })?;
        let tape = self.tape.clone();
        let open: Opener = if self.is_packed {
            let end = start.saturating_add(bytes);
            Arc::new(move || {
                Ok(Content::Packed(Box::new(OnTape { tape: tape.clone(), head: None, start, end })))
            })
        } else {
            Arc::new(move || Ok(Content::Ranges(Arc::new(Slice { file: tape.file.clone(), start, bytes }))))
        };
        add(&mut self.members, Member { name, bytes, open })
    }
}

/// A member of a plain archive.
struct Slice {
    file: Arc<dyn Ranges>,
    start: u64,
    bytes: u64,
}

impl Ranges for Slice {
    fn length(&self) -> io::Result<u64> {
        Ok(self.bytes)
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.bytes.saturating_sub(offset).min(buffer.len() as u64) as usize;
        self.file
            .read_exact_at(self.start.saturating_add(offset), &mut buffer[..length])
            .map_err(shrunk)
            .map(|()| length)
    }
}

fn shrunk(error: io::Error) -> io::Error {
    if error.kind() == io::ErrorKind::UnexpectedEof {
        invalid("the archive has changed during the run")
    } else {
        error
    }
}

/// A compressed tar archive, which can only be read forwards. Its members take turns at the one decoder, so
/// reading them in order unpacks it once.
struct Tape {
    file: Arc<dyn Ranges>,
    /// `None` while a member has it.
    head: Mutex<Option<Head>>,
    returned: Condvar,
}

#[derive(Default)]
struct Head {
    decoder: Option<Bytes>,
    position: u64,
}

impl Tape {
    fn rewound(&self) -> io::Result<Bytes> {
        decompress(Box::new(RangeReader { ranges: self.file.clone(), offset: 0 }), false)
    }
}

/// A member of a compressed archive. It has the decoder from its first read until it is dropped.
struct OnTape {
    tape: Arc<Tape>,
    head: Option<Head>,
    start: u64,
    end: u64,
}

impl Read for OnTape {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let head = self.head.get_or_insert_with(|| {
            let free = self.tape.returned.wait_while(lock(&self.tape.head), |head| head.is_none());
            match free.unwrap_or_else(PoisonError::into_inner).take() {
                Some(head) if head.position <= self.start => head,
                // The decoder has passed this member, so a new one starts at the beginning.
                _ => Head::default(),
            }
        });
        let decoder = head.decoder.take().map_or_else(|| self.tape.rewound(), Ok)?;
        let decoder = head.decoder.insert(decoder);
        head.position +=
            io::copy(&mut decoder.take(self.start.saturating_sub(head.position)), &mut io::sink())?;
        let length = self.end.saturating_sub(head.position).min(buffer.len() as u64) as usize;
        decoder.read_exact(&mut buffer[..length]).map_err(shrunk)?;
        head.position += length as u64;
        Ok(length)
    }
}

impl Drop for OnTape {
    fn drop(&mut self) {
        if let Some(head) = self.head.take() {
            *lock(&self.tape.head) = Some(head);
            self.tape.returned.notify_one();
        }
    }
}
