//! The members of a zip archive.

use std::collections::HashSet;
use std::io::{self, BufReader, Read};
use std::sync::Arc;

use flate2::CrcReader;
use flate2::bufread::DeflateDecoder;
use zip::{CompressionMethod, ZipArchive};

use super::{Member, add, invalid, plain_name};
use crate::store::compressed::Bytes;
use crate::store::names::compare_names;
use crate::store::{Content, RangeReader, Ranges};

/// The zip library shows one member for each name, and only the last of several archives that were joined.
fn check_all_listed<R: Read + io::Seek>(archive: &ZipArchive<R>, file: &Arc<dyn Ranges>) -> io::Result<()> {
    /// The fixed part of an entry of the directory, and where that has the lengths of its three other parts.
    const ENTRY_BYTES: usize = 46;
    const LENGTHS_AT: [usize; 3] = [28, 30, 32];
    if archive.offset() > 0 {
        return Err(invalid(
            "other data stands before its files, as when archives are joined; read each by itself",
        ));
    }
    let mut directory =
        BufReader::new(RangeReader { ranges: file.clone(), offset: archive.central_directory_start() });
    let mut names = HashSet::new();
    let mut entry = [0; ENTRY_BYTES];
    // What ends the directory has another signature, and may be shorter than an entry.
    while directory.read_exact(&mut entry[..4]).is_ok() && entry.starts_with(b"PK\x01\x02") {
        directory.read_exact(&mut entry[4..])?;
        let [name_bytes, extra_bytes, comment_bytes] =
            LENGTHS_AT.map(|at| u64::from(u16::from_le_bytes([entry[at], entry[at + 1]])));
        let mut name = vec![0; name_bytes as usize];
        directory.read_exact(&mut name)?;
        io::copy(&mut directory.by_ref().take(extra_bytes + comment_bytes), &mut io::sink())?;
        if let Some(twice) = names.replace(name).filter(|name| !name.ends_with(b"/")) {
            let twice = String::from_utf8_lossy(&twice);
            return Err(invalid(format!(
                "it holds two files named {twice}; unpack it, and give each a name of its own"
            )));
        }
    }
    if names.len() != archive.len() {
        return Err(invalid("its directory is damaged: the count of its files is wrong"));
    }
    Ok(())
}

pub(super) fn members(file: Arc<dyn Ranges>, is_wanted: &dyn Fn(&str) -> bool) -> io::Result<Vec<Member>> {
    let mut archive = ZipArchive::new(BufReader::new(RangeReader { ranges: file.clone(), offset: 0 }))?;
    check_all_listed(&archive, &file)?;
    let mut members = Vec::new();
    let mut extents = Vec::new();
    for index in 0..archive.len() {
        let stored = archive.by_index_raw(index)?;
        let name = plain_name(&stored.name()?);
        if stored.is_dir() || !is_wanted(&name) {
            continue;
        }
        let start = stored.data_start().unwrap_or(0);
        let length = stored.compressed_size();
        let method = stored.compression();
        if stored.encrypted() {
            return Err(invalid(format!("{name} is encrypted")));
        } else if stored.is_symlink() {
            return Err(invalid(format!("{name} is a link; set `members` to leave it out")));
        } else if ![CompressionMethod::STORE, CompressionMethod::DEFLATE, CompressionMethod::ZSTD]
            .contains(&method)
        {
            return Err(invalid(format!("{name} is packed by another method than deflate or zstd")));
        }
        let file = file.clone();
        let bytes = stored.size();
        let checksum = stored.crc32();
        // The library's own reader borrows the archive, so two threads couldn't each read a member.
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
    members.sort_by(|left, right| compare_names(&left.name, &right.name));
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
        let damaged =
            |how: &dyn std::fmt::Display| invalid(format!("the compressed data is damaged ({how})"));
        let read = self.from.read(buffer).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof | io::ErrorKind::InvalidInput => damaged(&error),
            _ => error,
        })?;
        self.left = self
            .left
            .checked_sub(read as u64)
            .ok_or_else(|| damaged(&"it is larger than the archive says"))?;
        if read == 0 && !buffer.is_empty() && (self.left > 0 || self.from.crc().sum() != self.checksum) {
            return Err(damaged(&"its checksum is wrong"));
        }
        Ok(read)
    }
}
