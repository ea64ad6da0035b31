//! From the paths and globs of an input to its files.

use std::path::{Path, PathBuf};

use crate::job::file::{InputFormat, extension};
use crate::store::Inode;
use crate::{Error, Result};

#[derive(Clone)]
pub struct InputFile {
    /// As the job spells it.
    pub name: String,
    /// `None` is standard input.
    pub path: Option<PathBuf>,
    /// How it was when the job was planned, if it is a regular file.
    pub found: Option<Found>,
}

#[derive(Clone, Copy)]
pub struct Found {
    pub inode: Option<Inode>,
    pub bytes: u64,
}

impl InputFile {
    pub fn new(name: String, path: Option<PathBuf>) -> InputFile {
        let file = InputFile { name, path, found: None };
        InputFile { found: file.look(), ..file }
    }

    fn look(&self) -> Option<Found> {
        let metadata = self.path.as_deref().unwrap_or(Path::new("/dev/stdin")).metadata().ok()?;
        metadata.is_file().then(|| Found { inode: Inode::of(&metadata), bytes: metadata.len() })
    }

    /// A file may grow while it is read, or be moved away, but one that shrinks has lost rows.
    pub fn check_whole(&self) -> Result<()> {
        match (self.found, self.look()) {
            (Some(then), Some(now)) if now.inode == then.inode && now.bytes < then.bytes => {
                Err(Error::reading(
                    &self.name,
                    format!("it was truncated from {} to {} bytes during the run", then.bytes, now.bytes),
                ))
            }
            _ => Ok(()),
        }
    }
}

pub fn format_of(name: &str) -> InputFormat {
    match &*extension(name).0 {
        _ if name == "-" => InputFormat::Jsonl,
        "jsonl" | "ndjson" | "geojsonl" => InputFormat::Jsonl,
        "json5" | "jsonc" => InputFormat::Json5,
        "csv" => InputFormat::Csv,
        "tsv" => InputFormat::Tsv,
        "parquet" => InputFormat::Parquet,
        "arrow" | "arrows" | "feather" => InputFormat::Arrow,
        "txt" | "text" => InputFormat::Text,
        _ => InputFormat::Json,
    }
}

/// A path that exists is taken as it is, even if it looks like a glob.
pub fn resolve(spelled: &str, folder: &Path) -> Result<Vec<InputFile>> {
    let path = folder.join(spelled);
    let file = |path| Ok(vec![InputFile::new(spelled.to_owned(), path)]);
    match path.metadata() {
        _ if spelled == "-" => return file(None),
        Ok(found) if found.is_dir() => {
            return Err(Error::reading(
                spelled,
                format!("it is a folder; name its files, as in `{}/*.json`", spelled.trim_end_matches('/')),
            ));
        }
        Ok(_) => return file(Some(path)),
        Err(error) if !spelled.contains(['*', '?', '[']) => {
            return Err(Error::reading(path.display(), error));
        }
        Err(_) => {}
    }
    // The fixed start is kept apart, so that neither it nor the job's folder is read as a pattern.
    let start = spelled[..spelled.find(['*', '?', '[']).unwrap_or(0)]
        .rfind(std::path::is_separator)
        .map_or(0, |at| at + 1);
    let base = std::path::absolute(folder.join(&spelled[..start]).join("."))
        .map_err(|error| Error::reading(spelled, error))?;
    let pattern = Path::new(&glob::Pattern::escape(&base.to_string_lossy())).join(&spelled[start..]);
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let matches = glob::glob_with(&pattern.to_string_lossy(), options)
        .map_err(|error| Error::job(format!("invalid glob `{spelled}`: {}", error.msg)))?;
    let mut files = Vec::new();
    for path in matches {
        let path = path.map_err(|error| Error::reading(spelled, error))?;
        if !path.is_dir() {
            let name =
                format!("{}{}", &spelled[..start], path.strip_prefix(&base).unwrap_or(&path).display());
            files.push(InputFile::new(name, Some(path)));
        }
    }
    files.sort_by(|left, right| left.name.cmp(&right.name));
    if files.is_empty() { Err(Error::reading(spelled, "no file matches")) } else { Ok(files) }
}
