//! The files in a zip or tar archive. They are read from where they lie, and never unpacked.

mod tar;
mod zip;

use std::io::{self, Read};

use super::compressed::is_compressed;
use super::names::{GLOB_OPTIONS, is_unfinished};
use super::{Listed, Opener, RangeReader, Stamp};
use crate::{Control, Error, Result};

/// Their names are held in memory.
const MOST_MEMBERS: usize = 1_000_000;

pub fn is_archive(name: &str) -> bool {
    let name = name.to_lowercase();
    [".zip", ".tar", ".tar.gz", ".tgz", ".tar.zst"].iter().any(|ending| name.ends_with(ending))
}

/// A file in an archive.
struct Member {
    name: String,
    bytes: u64,
    open: Opener,
}

fn invalid(problem: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem.into())
}

/// A pattern without a slash matches in any folder. Only one that spells them takes hidden files and folders.
fn is_chosen(name: &str, pattern: Option<&glob::Pattern>) -> bool {
    let spelled = pattern.map_or("", glob::Pattern::as_str);
    let has_mac_copies = |path: &str| path.split('/').any(|part| part == "__MACOSX");
    if is_unfinished(name, spelled) || (has_mac_copies(name) && !has_mac_copies(spelled)) {
        return false;
    }
    let is_hidden = |path: &str| path.split('/').any(|part| part.starts_with('.') && part != "..");
    let Some(pattern) = pattern else { return !is_hidden(name) };
    let options = glob::MatchOptions { require_literal_leading_dot: is_hidden(name), ..GLOB_OPTIONS };
    let (folder, own_name) = name.rsplit_once('/').unwrap_or(("", name));
    pattern.matches_with(name, options) || (!is_hidden(folder) && pattern.matches_with(own_name, options))
}

/// The files that `pattern` matches, in the order of reading.
pub fn members(archive: &Listed, pattern: Option<&glob::Pattern>, control: &Control) -> Result<Vec<Listed>> {
    let is_wanted = |name: &str| is_chosen(name, pattern);
    let list = || {
        let file = archive.address.open()?.into_ranges()?;
        let mut head = Vec::new();
        RangeReader { ranges: file.clone(), offset: 0 }.take(4).read_to_end(&mut head)?;
        // A zip starts with its first file or, if it has none, with the end of its directory.
        let members = match &head[..] {
            b"PK\x03\x04" | b"PK\x05\x06" => zip::members(file.clone(), &is_wanted),
            _ => tar::members(file.clone(), is_compressed(&head), &is_wanted, control),
        };
        file.failure().map_or(members, Err)
    };
    let members = list().map_err(|error| {
        control.check().err().unwrap_or_else(|| Error::reading(&archive.address.name, error))
    })?;
    let entry = |Member { name, bytes, open }| Listed {
        address: archive.address.of_member(&name, open),
        // It counts as changed whenever the archive has.
        stamp: Some(Stamp { bytes, ..archive.stamp.unwrap_or_default() }),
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

/// Without the parts that lead nowhere, as in `./a` and `a//b`. A folder's name keeps its last slash.
fn plain_name(name: &str) -> String {
    let parts = Vec::from_iter(name.split(['/', '\\']).filter(|part| !matches!(*part, "" | ".")));
    parts.join("/") + if name.ends_with(['/', '\\']) { "/" } else { "" }
}

/// A tar's first header, which is enough to tell either kind of archive.
pub const SIGNATURE_BYTES: usize = 512;

pub fn has_zip_signature(start: &[u8]) -> bool {
    start.starts_with(b"PK\x03\x04")
}

/// Text could have the word there by chance, but not the zeros that pad the member's name before it.
pub fn has_tar_signature(start: &[u8]) -> bool {
    const MAGIC_OFFSET: usize = 257;
    let Some((before, rest)) = start.split_at_checked(MAGIC_OFFSET) else { return false };
    (rest.starts_with(b"ustar\0") || rest.starts_with(b"ustar ")) && before.contains(&0)
}
