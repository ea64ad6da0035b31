//! Finds the files that an input's paths match, and the members of its archives.

use std::path::PathBuf;
use std::sync::Arc;

use jsonmill_sdk::Settings;

use super::files::InputFiles;
use super::fingerprint::FileEnd;
use super::format::InputFormats;
use crate::job::{Location, file};
use crate::store::{self, Address, Glob, Listed};
use crate::{Control, Error, ErrorKind, Result};

const ALLOW_EMPTY: &str = "if that is in order, set `allow_empty = true`";

/// What listing has found beside the files.
pub struct FoundPaths {
    /// The first path, as it is spelled.
    pub first: String,
    pub globs: Vec<Glob>,
    pub notes: Vec<String>,
}

/// Adds to `files` what the input's `path` matches, or else what the files `from_command_line` do.
pub fn list_files(
    files: &mut InputFiles,
    input: &file::Input,
    from_command_line: &[String],
    place: &Location,
    settings: &Settings,
    control: &Arc<Control>,
) -> Result<FoundPaths> {
    let mut paths = from_command_line;
    let mut folder = PathBuf::new();
    if paths.is_empty() {
        paths = input.paths();
        folder.clone_from(&settings.folder);
    }
    let Some(first) = paths.first() else {
        return Err(place.error("the input needs a `path`, or files on the command line"));
    };
    let may_be_empty = input.allow_empty == Some(true) || input.incremental == Some(true);
    let mut found = FoundPaths { first: first.clone(), globs: Vec::new(), notes: Vec::new() };
    for path in paths {
        found.globs.extend(Glob::of(path, &folder));
        let copies = shipped_copies(path, settings);
        let storage = store::with_patience(path, store::Patience::new(input.retries, control));
        let listed = if copies.is_empty() { storage.list(path, &folder) } else { Ok(copies) };
        match listed {
            Ok(entries) if entries.is_empty() => {
                let problem = format!("no file matches {}", folder.join(path).display());
                if may_be_empty {
                    found.notes.push(problem);
                } else {
                    files.missing.get_or_insert(Error::run(format!("{problem}; {ALLOW_EMPTY}")));
                }
            }
            Ok(entries) => files.entries.extend(entries),
            Err(error) if error.kind == ErrorKind::Job => return Err(place.at("path").error(error)),
            // The rest of the job is still checked, and a mistake in it is told first.
            Err(error) => {
                files.missing.get_or_insert(error);
            }
        }
    }
    Ok(found)
}

/// The copies that stand in for the files that `path` matches, as on a cluster.
fn shipped_copies(path: &str, settings: &Settings) -> Vec<Listed> {
    let pattern = glob::Pattern::new(path).ok();
    let options = glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
    let mut copies = Vec::new();
    for (name, copy) in &settings.shipped {
        if name == path || pattern.as_ref().is_some_and(|glob| glob.matches_with(name, options)) {
            copies.push(Listed::look_at(Address::of_copy(name.clone(), copy.clone())));
        }
    }
    copies
}

/// Puts the members of each archive in its place.
///
/// `ends` has the mark that follows each file, if the input is incremental. The result has those of the new list: an
/// archive's mark follows its last member.
pub fn unpack_archives(
    files: &mut InputFiles,
    ends: Vec<Option<FileEnd>>,
    input: &file::Input,
    formats: &InputFormats,
    place: &Location,
    control: &Control,
) -> Result<Vec<Option<FileEnd>>> {
    let pattern = input.members.as_deref().map(glob::Pattern::new).transpose();
    let pattern =
        pattern.map_err(|error| place.at("members").error(format!("invalid glob: {}", error.msg)))?;
    let mut ends = ends.into_iter();
    let mut new_ends = Vec::new();
    for file in std::mem::take(&mut files.entries) {
        let end = ends.next().flatten();
        let name = file.address.name.clone();
        let members = if formats.is_archive(&name, input) {
            store::archive::members(&file, pattern.as_ref(), control)?
        } else {
            vec![file]
        };
        if !members.is_empty() {
            files.entries.extend(members);
            new_ends.resize(files.entries.len() - 1, None);
            new_ends.push(end);
        } else if input.allow_empty != Some(true) {
            let wanted = match &input.members {
                Some(pattern) => format!(" that matches {pattern}"),
                None => String::new(),
            };
            files.missing.get_or_insert(Error::run(format!("{name} holds no file{wanted}; {ALLOW_EMPTY}")));
        }
    }
    Ok(new_ends)
}
