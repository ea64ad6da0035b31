//! Finds the files of this machine that a glob matches, each once.
//!
//! The glob crate's own walk gives a file once for every way to it, and goes round circles of links.

use std::collections::{HashSet, VecDeque};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{fs, io};

use glob::{Pattern, PatternError};

use super::identity;
use super::names::{GLOB_OPTIONS, is_unfinished};

/// What a glob has between two separators.
pub enum Part {
    Name(String),
    Wildcard(Pattern),
    /// `**`
    AnyFolders,
}

pub fn parts(glob: &str) -> Result<Vec<Part>, PatternError> {
    let part = |text: &str| match text {
        "**" => Ok(Part::AnyFolders),
        _ if text.contains(['*', '?', '[']) => Pattern::new(text).map(Part::Wildcard),
        _ => Ok(Part::Name(text.to_owned())),
    };
    glob.split(std::path::is_separator).map(part).collect()
}

/// The files' paths from `base`, in no useful order. Of a file's paths, it gives one with the fewest links.
pub fn files(base: &Path, parts: &[Part]) -> io::Result<Vec<PathBuf>> {
    let start = Visit { path: PathBuf::new(), identity: identity(base), matched: 0 };
    let mut walk = Walk { base, waiting: VecDeque::from([start]) };
    let mut visited = HashSet::new();
    let mut files = Vec::new();
    while let Some(visit) = walk.waiting.pop_front() {
        if !visited.insert((visit.identity.clone(), visit.matched)) {
            continue;
        }
        let path = base.join(&visit.path);
        let is_folder = path.is_dir();
        match parts.get(visit.matched) {
            None if !is_folder => files.push(visit.path),
            Some(part) if is_folder => walk
                .look_into(&visit, part)
                .map_err(|error| io::Error::other(format!("{}: {error}", path.display())))?,
            // A folder at the glob's end, or a file before it.
            _ => {}
        }
    }
    Ok(files)
}

#[derive(Clone)]
struct Visit {
    path: PathBuf,
    identity: PathBuf,
    /// How many of the glob's parts the path has used up.
    matched: usize,
}

struct Walk<'a> {
    base: &'a Path,
    /// Those behind fewer links come first.
    waiting: VecDeque<Visit>,
}

impl Walk<'_> {
    fn look_into(&mut self, folder: &Visit, part: &Part) -> io::Result<()> {
        let path = self.base.join(&folder.path);
        let next = folder.matched + 1;
        match part {
            Part::Name(name) => {
                if let Ok(found) = path.join(name).symlink_metadata() {
                    self.add(folder, name.as_ref(), found.is_symlink(), next);
                }
            }
            Part::Wildcard(pattern) => {
                for entry in entries(&path)? {
                    let name = entry.file_name();
                    let text = name.to_string_lossy();
                    if pattern.matches_with(&text, GLOB_OPTIONS) && !is_unfinished(&text, pattern.as_str()) {
                        self.add(folder, &name, entry.file_type()?.is_symlink(), next);
                    }
                }
            }
            Part::AnyFolders => {
                for entry in entries(&path)? {
                    let name = entry.file_name();
                    let text = name.to_string_lossy();
                    let kind = entry.file_type()?;
                    if !kind.is_file() && !text.starts_with('.') && !is_unfinished(&text, "**") {
                        self.add(folder, &name, kind.is_symlink(), folder.matched);
                    }
                }
                // `**` also stands for no folder at all.
                self.waiting.push_front(Visit { matched: next, ..folder.clone() });
            }
        }
        Ok(())
    }

    fn add(&mut self, folder: &Visit, name: &OsStr, is_link: bool, matched: usize) {
        let mut visit = Visit { path: folder.path.join(name), identity: folder.identity.join(name), matched };
        if is_link || name == ".." {
            visit.identity = identity(&visit.identity);
            self.waiting.push_back(visit);
        } else {
            self.waiting.push_front(visit);
        }
    }
}

/// Sorted, so that every run picks the same of a file's paths.
fn entries(folder: &Path) -> io::Result<Vec<fs::DirEntry>> {
    let mut entries = fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?;
    entries.sort_by_cached_key(fs::DirEntry::file_name);
    Ok(entries)
}
