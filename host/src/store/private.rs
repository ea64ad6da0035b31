//! Files that hold raw data, which a job may have been written to mask.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use super::{descriptor, identity};

/// Creates an empty file that only its owner can read, unless there is one. One that everybody can read is closed
/// to all but its owner. One that the owner has shared with just a group stays so.
pub fn make_private(path: &Path) -> io::Result<()> {
    if descriptor(path).is_some() {
        return Ok(());
    }
    let path = identity(path);
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    let mut options = File::options();
    options.write(true).create_new(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    match options.open(&path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => close_to_others(&path),
        created => created.map(drop),
    }
}

#[cfg(unix)]
fn close_to_others(path: &Path) -> io::Result<()> {
    use std::os::unix::fs::PermissionsExt;
    const READ_BY_OTHERS: u32 = 0o004;
    const OWNER: u32 = 0o700;
    let metadata = path.metadata()?;
    let mode = metadata.permissions().mode();
    if !metadata.is_file() || mode & READ_BY_OTHERS == 0 {
        return Ok(());
    }
    fs::set_permissions(path, fs::Permissions::from_mode(mode & OWNER)).map_err(|error| {
        io::Error::other(format!("everybody can read it, and that can't be changed: {error}"))
    })
}

#[cfg(not(unix))]
fn close_to_others(_path: &Path) -> io::Result<()> {
    Ok(())
}
