//! The files in a zip or tar archive. They are read from where they lie, and never unpacked.

use std::cell::Cell;
use std::collections::HashMap;
use std::io::{self, BufReader, Read};
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use flate2::CrcReader;
use flate2::bufread::DeflateDecoder;
use zip::{CompressionMethod, ZipArchive};

use super::compressed::{Bytes, decompress, is_compressed};
use super::{Content, Entry, Found, Opener, RangeReader, Ranges};
use crate::parallel::lock;
use crate::{Control, Error, Result};

/// Their names are held in memory.
const MOST_MEMBERS: usize = 1_000_000;
/// The most that may stand between two files of a tar archive. A long name is read whole.
const HEADER_BYTES: u64 = 64 << 10;
const TAR_BLOCK: u64 = 512;

pub fn is_archive(name: &str) -> bool {
    let name = name.to_lowercase();
    [".zip", ".tar", ".tar.gz", ".tgz", ".tar.zst"].iter().any(|ending| name.ends_with(ending))
}

struct Member {
    name: String,
    bytes: u64,
    open: Opener,
}

fn invalid(problem: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem.into())
}

/// The files that `pattern` matches, in the order of reading. One without a slash matches in any folder.
pub fn members(archive: &Entry, pattern: Option<&glob::Pattern>, control: &Control) -> Result<Vec<Entry>> {
    let options = glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
    let is_wanted = |name: &str| {
        let is_hidden = |part: &str| part == "__MACOSX" || part.starts_with('.') && part != "..";
        let own_name = name.rsplit('/').next().unwrap_or(name);
        let matches = |pattern: &glob::Pattern| {
            pattern.matches_with(name, options) || pattern.matches_with(own_name, options)
        };
        !name.split('/').any(is_hidden) && pattern.is_none_or(matches)
    };
    let list = || {
        let (file, mut head) = (archive.address.open()?.into_ranges()?, Vec::new());
        RangeReader { ranges: file.clone(), offset: 0 }.take(4).read_to_end(&mut head)?;
        match &head[..] {
            b"PK\x03\x04" | b"PK\x05\x06" => zip_members(file, &is_wanted),
            _ => tar_members(file, is_compressed(&head), &is_wanted, control),
        }
    };
    let members = list().map_err(|error| {
        control.check().err().unwrap_or_else(|| Error::reading(&archive.address.name, error))
    })?;
    let entry = |Member { name, bytes, open }| Entry {
        address: archive.address.of_member(&name, open),
        found: Some(Found { bytes, ..archive.found.unwrap_or_default() }),
    };
    Ok(members.into_iter().map(entry).collect())
}

fn add(members: &mut Vec<Member>, member: Member) -> io::Result<()> {
    members.push(member);
    if members.len() > MOST_MEMBERS {
        Err(invalid(format!("it holds more than {MOST_MEMBERS} files; narrow `members`")))
    } else {
        Ok(())
    }
}

fn plain_name(name: &str) -> String {
    name.replace('\\', "/").trim_start_matches("./").trim_start_matches('/').to_owned()
}

fn zip_members(file: Arc<dyn Ranges>, is_wanted: &dyn Fn(&str) -> bool) -> io::Result<Vec<Member>> {
    let mut archive = ZipArchive::new(BufReader::new(RangeReader { ranges: file.clone(), offset: 0 }))?;
    let (mut members, mut extents) = (Vec::new(), Vec::new());
    for index in 0..archive.len() {
        let stored = archive.by_index_raw(index)?;
        let name = plain_name(&stored.name()?);
        if stored.is_dir() || !is_wanted(&name) {
            continue;
        }
        let (start, length, method) =
            (stored.data_start().unwrap_or(0), stored.compressed_size(), stored.compression());
        if stored.encrypted() {
            return Err(invalid(format!("{name} is encrypted")));
        } else if stored.is_symlink() {
            return Err(invalid(format!("{name} is a link; set `members` to leave it out")));
        } else if ![CompressionMethod::STORE, CompressionMethod::DEFLATE, CompressionMethod::ZSTD]
            .contains(&method)
        {
            return Err(invalid(format!("{name} is packed by another method than deflate or zstd")));
        }
        let (file, bytes, checksum) = (file.clone(), stored.size(), stored.crc32());
        let open = move || {
            let packed = BufReader::new(RangeReader { ranges: file.clone(), offset: start }.take(length));
            let unpacked: Bytes = match method {
                CompressionMethod::STORE => Box::new(packed),
                CompressionMethod::DEFLATE => Box::new(DeflateDecoder::new(packed)),
                _ => Box::new(zstd::Decoder::with_buffer(packed)?),
            };
            Ok(Content::Packed(Box::new(Verified { from: CrcReader::new(unpacked), left: bytes, checksum })))
        };
        extents.push(start..start.saturating_add(length));
        add(&mut members, Member { name, bytes, open: Arc::new(open) })?;
    }
    extents.sort_by_key(|extent| extent.start);
    if extents.windows(2).any(|pair| pair[0].end > pair[1].start) {
        return Err(invalid("its files overlap, as in an archive that is made to expand without bound"));
    }
    members.sort_by(|left, right| left.name.cmp(&right.name));
    Ok(members)
}

/// A zip member, which must have the size and the checksum that the directory states.
struct Verified {
    from: CrcReader<Bytes>,
    left: u64,
    checksum: u32,
}

impl Read for Verified {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // The directory has said where the member ends, so an early end is damage, and no mere cut.
        let read = self.from.read(buffer).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => invalid("it ends too early"),
            _ => error,
        })?;
        self.left = self
            .left
            .checked_sub(read as u64)
            .ok_or_else(|| invalid("it is larger than the archive says"))?;
        if read == 0 && !buffer.is_empty() && (self.left > 0 || self.from.crc().sum() != self.checksum) {
            return Err(invalid("its checksum is wrong"));
        }
        Ok(read)
    }
}

/// Counts what the tar library reads, and keeps it within an allowance.
struct Metered<'a> {
    from: Bytes,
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
        self.from.read(buffer).inspect(|&read| self.position.set(self.position.get() + read as u64))
    }
}

fn tar_members(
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
    let (position, limit) = (&Cell::new(0), &Cell::new(HEADER_BYTES));
    let mut archive = tar::Archive::new(Metered { from: tape.rewound()?, position, limit, control });
    let (mut members, mut places, mut end) = (Vec::new(), HashMap::new(), 0);
    for stored in archive.entries()? {
        let stored =
            stored.map_err(|error| invalid(format!("it is damaged, or no zip or tar archive ({error})")))?;
        let (name, kind) =
            (plain_name(&String::from_utf8_lossy(&stored.path_bytes())), stored.header().entry_type());
        end = stored.raw_file_position().saturating_add(stored.size()).saturating_add(TAR_BLOCK - 1)
            / TAR_BLOCK
            * TAR_BLOCK;
        limit.set(end.saturating_add(HEADER_BYTES));
        let place = match stored.link_name_bytes() {
            _ if kind.is_dir() || kind.is_pax_global_extensions() || name.ends_with('/') => continue,
            Some(other) if kind.is_hard_link() => {
                places.get(&plain_name(&String::from_utf8_lossy(&other))).copied()
            }
            _ => {
                (kind.is_file() || kind.is_contiguous()).then(|| (stored.raw_file_position(), stored.size()))
            }
        };
        places.extend(place.filter(|_| places.len() < MOST_MEMBERS).map(|place| (name.clone(), place)));
        if !is_wanted(&name) {
            continue;
        }
        let (start, bytes) = place.ok_or_else(|| {
            invalid(format!("{name} is a link or no plain file; set `members` to leave it out"))
        })?;
        let (tape, slice) = (tape.clone(), Arc::new(Slice { file: file.clone(), start, bytes }));
        let open = move || match is_packed {
            true => Ok(Content::Packed(Box::new(OnTape {
                tape: tape.clone(),
                head: None,
                start,
                end: start + bytes,
            }))),
            false => Ok(Content::Ranges(slice.clone())),
        };
        add(&mut members, Member { name, bytes, open: Arc::new(open) })?;
    }
    if position.get() < end + TAR_BLOCK {
        return Err(invalid("it is truncated"));
    }
    // The compression's checksum stands at the very end.
    io::copy(&mut archive.into_inner().from.take(1 << 30), &mut io::sink())?;
    Ok(members)
}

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
        decompress(Box::new(RangeReader { ranges: self.file.clone(), offset: 0 })).map(|(bytes, _)| bytes)
    }
}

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
            free.unwrap_or_else(PoisonError::into_inner)
                .take()
                .filter(|head| head.position <= self.start)
                .unwrap_or_default()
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
