//! The files of this machine.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::names::{compare_names, split_glob};
use super::streams::{MustBeRead, NamedPipe};
use super::{Address, Content, Draft, Listed, Ranges, Showing, Staged, Storage, descriptor, identity, walk};
use crate::{Error, Result, console};

pub struct Disk;

impl Address {
    /// A file that stands in for whatever `name` is.
    pub fn of_copy(name: String, path: PathBuf) -> Address {
        Address { name, path: Some(path), must_be_new: false, store: Arc::new(Disk), opener: None }
    }
}

fn path_of(address: &Address) -> &Path {
    address.path.as_deref().unwrap_or(Path::new(&address.name))
}

impl Storage for Disk {
    fn local_path(&self, name: &str, folder: &Path) -> Option<PathBuf> {
        Some(folder.join(name))
    }

    fn list(&self, pattern: &str, folder: &Path) -> Result<Vec<Listed>> {
        resolve(pattern, folder)
    }

    fn has(&self, address: &Address) -> Result<bool> {
        Ok(path_of(address).exists())
    }

    fn open(&self, address: &Address) -> io::Result<Content> {
        let path = path_of(address);
        if path.is_file() {
            return Ok(Content::Ranges(Arc::new(File::open(path)?)));
        }
        Ok(Content::Pipe(Box::new(NamedPipe { path: path.to_owned(), file: None })))
    }

    fn put(&self, address: &Address, showing: Showing) -> Result<Draft> {
        let path = path_of(address);
        // It would become a plain file on the current drive.
        if cfg!(windows) && address.name.starts_with("/dev/") {
            return Err(Error::writing(
                &address.name,
                "Windows has no /dev; the path `-` is standard output",
            ));
        }
        let failed = |error| Error::writing(&address.name, error);
        if showing != Showing::AtCommit || !is_replaceable(path) {
            return Ok(Draft {
                stream: open_in_place(path, showing).map_err(failed)?,
                room: None,
                transaction: None,
            });
        }
        let (mut staged, file) = Staged::create(&address.name, path)?;
        staged.must_be_new = address.must_be_new;
        let file = Arc::new(file);
        let room = std::cfg_select! { unix => Some(file.clone() as _), _ => None };
        Ok(Draft { stream: Box::new(file), room, transaction: Some(Box::new(staged)) })
    }
}

/// A rename would put a plain file in the place of a pipe, a device or an open stream.
fn is_replaceable(path: &Path) -> bool {
    let is_special = path.metadata().is_ok_and(|found| !found.is_file());
    descriptor(path).is_none() && !is_special
}

fn open_in_place(path: &Path, showing: Showing) -> io::Result<Box<dyn Write + Send>> {
    match descriptor(path) {
        Some(1) => return Ok(console::stdout()),
        Some(2) => return Ok(Box::new(MustBeRead(io::stderr()))),
        // A stream that the process was started with goes on where it is.
        Some(_) => return Ok(Box::new(MustBeRead(File::options().append(true).open(path)?))),
        None => {}
    }
    if let Some(folder) = identity(path).parent() {
        fs::create_dir_all(folder)?;
    }
    if showing != Showing::Appended {
        return Ok(Box::new(MustBeRead(File::create(path)?)));
    }
    let mut file = File::options().append(true).create(true).open(path)?;
    if ends_within_a_line(path)? {
        file.write_all(b"\n")?;
    }
    Ok(Box::new(MustBeRead(file)))
}

/// A crash can leave a file so, and the next line must not be glued to that.
fn ends_within_a_line(path: &Path) -> io::Result<bool> {
    let found = path.metadata()?;
    let mut last = [b'\n'];
    if found.is_file() && found.len() > 0 {
        File::open(path)?.read_exact_at(found.len() - 1, &mut last)?;
    }
    Ok(last != [b'\n'])
}

/// A path that exists is taken as it is, even if it looks like a glob.
fn resolve(spelled: &str, folder: &Path) -> Result<Vec<Listed>> {
    let path = folder.join(spelled);

    match path.metadata() {
        Ok(found) if found.is_dir() => {
            return Err(Error::reading(
                spelled,
                format!("it is a folder; name its files, as in `{}/*.json`", spelled.trim_end_matches('/')),
            ));
        }
        Ok(_) => return Ok(vec![Listed::look_at(Address::new(Arc::new(Disk), spelled, folder))]),
        Err(error) if !spelled.contains(['*', '?', '[']) => {
            return Err(Error::reading(path.display(), error));
        }
        Err(_) => {}
    }
    // The fixed start is kept apart, so that neither it nor the job's folder is read as a pattern.
    let (fixed, wild) = split_glob(spelled).unwrap_or(("", spelled));
    let base =
        std::path::absolute(folder.join(fixed).join(".")).map_err(|error| Error::reading(spelled, error))?;
    let parts =
        walk::parts(wild).map_err(|error| Error::job(format!("invalid glob `{spelled}`: {}", error.msg)))?;
    let mut files = Vec::new();
    for path in walk::files(&base, &parts).map_err(|error| Error::reading(spelled, error))? {
        // Names go into rows and the state, and are the same on every system.
        let name = format!("{fixed}{}", path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/"));
        files.push(Listed::look_at(Address::of_copy(name, base.join(path))));
    }
    files.sort_by(|left, right| compare_names(&left.address.name, &right.address.name));
    Ok(files)
}
